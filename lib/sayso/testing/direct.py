"""Calling a tool directly, with no agent around it."""

from collections.abc import Callable
from typing import Any

from sayso.data import plain
from sayso.events import Emittable
from sayso.ids import new_id
from sayso.principal import Principal
from sayso.tools import ToolContext, awaited
from sayso.tools.context import Approved

TESTER = Principal("tester")
#: A name that is reserved, so that a callback's address leads nowhere.
PUBLIC_URL = "https://sayso.test"


class _RecordingScope:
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
    deps: Any = None,
    approval: Approved | None = None,
    emitted: list[Emittable] | None = None,
) -> ToolContext:
    """A `ctx` for calling a tool directly. What the tool emits is appended to `emitted`."""
    return ToolContext(
        principal=principal or TESTER,
        thread_id="test",
        context=context,
        idempotency_key=new_id("call"),
        deps=deps,
        approval=approval,
        _scope=_RecordingScope([] if emitted is None else emitted),
        _public_url=lambda: PUBLIC_URL,
    )
