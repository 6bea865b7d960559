"""What a tool knows of the call that it serves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from sayso.errors import HookError
from sayso.events import Emittable
from sayso.principal import Principal


class CallScope(Protocol):
    """The running call behind a `ToolContext`."""

    def emit(self, event: Emittable) -> None: ...

    async def once(self, name: str, step: Callable[[], Any]) -> Any: ...


@dataclass(frozen=True)
class ToolContext:
    """Passed to a parameter of this type, which the model never sees."""

    principal: Principal | None = None
    thread_id: str | None = None
    #: The client's extra body fields, as `create_app(context=...)` validated them.
    context: Any = None
    #: The same for every attempt at this call and for no other. Empty outside a call.
    idempotency_key: str = ""
    _scope: CallScope | None = field(default=None, repr=False)

    def emit(self, event: Emittable) -> None:
        """Show the user a source, file, suggestion, progress or data, and keep it in the reply."""
        self._call.emit(event)

    async def once(self, name: str, step: Callable[[], Any]) -> Any:
        """Run `step` the first time, and return its saved JSON value whenever the tool restarts."""
        return await self._call.once(name, step)

    @property
    def _call(self) -> CallScope:
        if self._scope is None:
            raise HookError("ctx.emit and ctx.once work only inside a running tool.")
        return self._scope
