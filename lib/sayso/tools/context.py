"""What a tool knows of the call that it serves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, Protocol

from pydantic import ConfigDict
from typing_extensions import TypeVar

from sayso.data import Data
from sayso.errors import HookError
from sayso.events import Emittable
from sayso.messages.seconds import MAX_WAIT_SECONDS, Seconds, in_seconds
from sayso.messages.waits import CALLBACK_SECONDS
from sayso.principal import Principal

Deps = TypeVar("Deps", default=Any)


class Later(Data):
    """Return this from a tool whose result will come by callback."""

    model_config = ConfigDict(extra="forbid")

    #: Past this, the outcome is unknown.
    expires_in: Seconds = CALLBACK_SECONDS


class Approved(Data):
    """Why a gated call may run."""

    #: The approval's id, or that of the grant.
    id: str
    approvers: tuple[Principal, ...] = ()
    #: In seconds since the epoch.
    decided_at: float
    reason: str | None = None
    #: Set if nobody was asked about this call, because these people had made a grant.
    grant_id: str | None = None


class CallScope(Protocol):
    """The running call behind a `ToolContext`."""

    def emit(self, event: Emittable) -> None: ...

    async def once(self, name: str, step: Callable[[], Any]) -> Any: ...

    async def sleep(self, seconds: float) -> None: ...

    def callback_token(self) -> str: ...


class Callback:
    """Where a call's result can be sent, once. Whoever has the token can do that."""

    def __init__(self, scope: CallScope, public_url: Callable[[], str]) -> None:
        self._scope = scope
        self._public_url = public_url

    @property
    def token(self) -> str:
        return self._scope.callback_token()

    @property
    def url(self) -> str:
        if not (address := self._public_url()):
            raise HookError(
                "ctx.callback.url needs the app's public address, so the job was not started. "
                "Set SAYSO_PUBLIC_URL."
            )
        return f"{address}/api/callbacks/{self.token}"


@dataclass(frozen=True)
class ToolContext(Generic[Deps]):
    """Passed to a parameter of this type, which the model never sees."""

    principal: Principal | None = None
    thread_id: str | None = None
    #: The client's extra body fields, as `create_app(context=...)` validated them.
    context: Any = None
    #: The same for every attempt at this call and for no other. Empty outside a call.
    idempotency_key: str = ""
    _scope: CallScope | None = field(default=None, repr=False)
    #: What the app's `lifespan` yielded.
    deps: Deps = field(default=None, repr=False)  # type: ignore[assignment]
    #: None if nobody was asked.
    approval: Approved | None = None
    _public_url: Callable[[], str] = field(default=str, repr=False)

    @property
    def callback(self) -> Callback:
        """Give its `url` to a service, and return `ai.Later()`."""
        return Callback(self._call, self._public_url)

    def emit(self, event: Emittable) -> None:
        """Show the user a source, file, suggestion, progress or data, and keep it in the reply."""
        self._call.emit(event)

    async def once(self, name: str, step: Callable[[], Any]) -> Any:
        """Run `step` the first time, and return its saved JSON value whenever the tool restarts."""
        return await self._call.once(name, step)

    async def sleep(self, seconds: float | timedelta) -> None:
        """Wait without holding an instance. The tool must be `reentrant`: it starts again after."""
        span = in_seconds(seconds)
        if not (isinstance(span, int | float) and span <= MAX_WAIT_SECONDS):
            raise HookError("ctx.sleep takes a number of seconds, up to a hundred years.")
        await self._call.sleep(max(span, 0))

    @property
    def _call(self) -> CallScope:
        if self._scope is None:
            raise HookError(
                "ctx.emit, .once, .sleep and .callback work only inside a running tool."
            )
        return self._scope
