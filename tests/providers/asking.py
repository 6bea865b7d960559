"""Ask a model once, by itself or through an agent."""

import traceback

import pytest

from sayso.conversation.draft import Draft
from sayso.errors import ModelError
from sayso.messages import Message, user_message
from sayso.models import ModelRequest
from tests.support.model_server import KEY


async def ask(model, *files, draft=None, **request):
    draft = draft or Draft()
    await model.generate(ModelRequest([user_message("Hi", *files)], **request), draft)
    return draft.message(model.id)


async def failure(model, *files, **request):
    with pytest.raises(ModelError) as caught:
        await ask(model, *files, **request)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return caught.value


async def turn(agent, model, messages):
    """One request: only JSON comes in."""
    loaded = [Message.model_validate_json(message.model_dump_json()) for message in messages]
    async with agent.run(model, loaded, defer=True) as run:
        async for _ in run:
            pass
    return run
