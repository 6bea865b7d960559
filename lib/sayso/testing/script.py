"""A model that says what a test has written for it."""

import asyncio
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pydantic_core import to_json

from sayso.conversation.draft import Draft
from sayso.messages import Usage
from sayso.models import Model, ModelRequest
from sayso.tools import awaited


class ScriptedCall(NamedTuple):
    name: str
    args: dict[str, Any]


def call(name: str, /, **args: Any) -> ScriptedCall:
    return ScriptedCall(name, args)


#: Text, a call, a list of them, or an error to raise.
Step = str | ScriptedCall | Exception | list[str | ScriptedCall | Exception]


class ScriptedModel(Model):
    """Answers each request with the next step, or with what a function of the request returns."""

    id = "scripted:test"

    def __init__(self, steps: Iterable[Step] | Callable[[ModelRequest], Any]) -> None:
        self._script = steps if callable(steps) else iter(steps)
        #: Every request so far.
        self.requests: list[ModelRequest] = []

    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        self.requests.append(request)
        script = self._script
        step = await awaited(script(request)) if callable(script) else next(script, None)
        if step is None:
            raise AssertionError(f"The script has no step for request {len(self.requests)}.")
        for item in step if isinstance(step, list) else [step]:
            if isinstance(item, Exception):
                raise item
            if isinstance(item, str):
                for word in re.findall(r"\S+\s*|\s+", item):
                    draft.text(word)
            else:
                draft.arguments(draft.call(item.name), to_json(item.args).decode())
            await asyncio.sleep(0)
        draft.usage = Usage(input_tokens=len(request.messages), output_tokens=len(draft.events))
        draft.finish_reason = "stop"
