"""Reading a model's request, for scripted models."""

from itertools import takewhile


def last_reply(messages):
    """The messages of the reply that `messages` ends in. Empty if it ends in a prompt."""
    reply_id = messages[-1].reply_id
    return list(takewhile(lambda m: reply_id and m.reply_id == reply_id, messages[::-1]))[::-1]
