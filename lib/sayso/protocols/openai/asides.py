"""The server's own words, in brackets, where the user must learn what the model may not say."""

import re

from sayso.events import Event
from sayso.messages import Wait

_REFERENCE = re.compile(r"Reference: ([\w.-]{1,80})\]", re.ASCII)


class Aside(Event):
    text: str
    #: The id of a wait. The aside then comes last, and only if the client is asked for nothing.
    waits_for: str | None = None


def awaiting(wait: Wait) -> Aside:
    who = f"someone with the role {wait.role!r}" if wait.role else "someone else"
    if not wait.asks_people:
        text = f"{wait.label} has started, and is still at work."
    elif wait.kind == "question":
        text = f"The question {wait.label} waits for an answer from {who}."
    else:
        text = f"{wait.label} has not run. It waits for approval by {who}."
    return Aside(text=text, waits_for=wait.hook_id)


def with_reference(aside: Aside) -> str:
    """A chat UI posts back the text alone, so that is what must lead to the thread."""
    return f"{aside.text} Write again later for the outcome. Reference: {aside.waits_for}"


def references_in(text: str) -> list[str]:
    return _REFERENCE.findall(text)
