"""For testing your own agents and tools, offline."""

import asyncio
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import to_json

from sayso.conversation.draft import Draft
from sayso.data import plain
from sayso.events import Emittable
from sayso.ids import new_id
from sayso.messages import Usage
from sayso.models import Model, ModelRequest
from sayso.principal import Principal
from sayso.tools import ToolContext, awaited

if TYPE_CHECKING:
    from sayso.testing.store_contract import StoreContract as StoreContract
else:

    def __getattr__(name: str) -> object:
        """`StoreContract` needs pytest, which nothing else here does."""
        if name != "StoreContract":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import pytest

        pytest.register_assert_rewrite("sayso.testing.store_contract")
        from sayso.testing.store_contract import StoreContract

        return StoreContract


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


class RecordingScope:
    """Stands in for the running call behind a `ToolContext`."""

    def __init__(self, emitted: list[Emittable]) -> None:
        self._emitted = emitted
        self._kept: dict[str, Any] = {}

    def emit(self, event: Emittable) -> None:
        self._emitted.append(event)

    async def once(self, name: str, step: Callable[[], Any]) -> Any:
        if name not in self._kept:
            self._kept[name] = plain(await awaited(step()))
        return self._kept[name]

    async def sleep(self, seconds: float) -> None:
        pass

    def callback_token(self) -> str:
        return "test-token"


def tool_context(
    principal: Principal | None = None,
    *,
    context: Any = None,
    emitted: list[Emittable] | None = None,
) -> ToolContext:
    """A `ctx` for calling a tool directly. What the tool emits is appended to `emitted`."""
    scope = RecordingScope([] if emitted is None else emitted)
    return ToolContext(principal or Principal("tester"), "test", context, new_id("call"), scope)
