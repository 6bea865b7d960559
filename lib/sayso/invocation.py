"""One call of the function: how long it may last, and the work that it must wait for.

A platform freezes or kills the process once the handler returns, so no task may outlive it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar
from typing import Any, Self

_current: ContextVar["Invocation | None"] = ContextVar("sayso_invocation", default=None)
#: A platform's way to find the request's token, for calls that don't come through Sayso's routes.
find_oidc_token: Callable[[], str | None] = lambda: None  # noqa: E731


class Invocation:
    """`async with Invocation(seconds_left):` around a handler. It ends when its tasks have.

    One inside another keeps the earlier deadline, and the outer one's facts.
    """

    def __init__(
        self,
        seconds_left: float | None = None,
        *,
        oidc_token: str | None = None,
        needs_body: bool = False,
    ) -> None:
        outer = current()
        now = asyncio.get_running_loop().time()
        deadlines = [outer.deadline] if outer and outer.deadline is not None else []
        if seconds_left is not None:
            deadlines.append(now + seconds_left)
        self.began = now
        #: When the platform ends the call, on the event loop's clock.
        self.deadline: float | None = min(deadlines, default=None)
        #: The platform's proof of identity for this call, which a model gateway may accept.
        self.oidc_token: str | None = oidc_token or (
            outer.oidc_token if outer else find_oidc_token()
        )
        #: Whether the platform mishandles a response with an empty body.
        self.needs_body: bool = needs_body or bool(outer and outer.needs_body)
        #: Some of its time has gone on a turn, whether driven here or followed.
        self.has_waited = False
        #: The key of the thread that it was woken for. It asks for the next wake-up as it ends.
        self.woken_for: str | None = None
        self.ended = False
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def reserve(self) -> float:
        """The seconds before the deadline that are kept for saving."""
        return 0 if self.deadline is None else min(5, (self.deadline - self.began) * 0.15)

    @property
    def share_used(self) -> float:
        if self.deadline is None:
            return 0
        used = asyncio.get_running_loop().time() - self.began
        return used / max(self.deadline - self.began, 0.001)

    @property
    def is_fresh(self) -> bool:
        """No later invocation would have much more time for a turn than this one has now."""
        return not self.has_waited or self.share_used < 0.05

    def spawn(self, work: Coroutine[Any, Any, object], context: Context) -> None:
        """Run `work`, which handles its own errors, to its end, whatever becomes of the caller.

        It sees this invocation and the variables in `context`, and none of the caller's.
        """
        task = asyncio.create_task(work, context=added_to(context))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def __aenter__(self) -> Self:
        self._token = _current.set(self)
        return self

    async def __aexit__(self, *exception: object) -> None:
        _current.reset(self._token)
        cancelled = None
        while running := [task for task in self._tasks if not task.done()]:
            try:
                await asyncio.wait(running)
            except asyncio.CancelledError as error:
                # Some platforms cancel the handler when its client disconnects.
                cancelled = error
        self.ended = True
        if cancelled:
            raise cancelled


def added_to(context: Context) -> Context:
    """`context`, with the current invocation in it."""
    context.run(_current.set, _current.get())
    return context


def current() -> Invocation | None:
    invocation = _current.get()
    return None if invocation is None or invocation.ended else invocation
