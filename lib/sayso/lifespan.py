"""`create_app(lifespan=)`: what tools share, entered once for each instance."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import Context
from typing import Any

from sayso.errors import ConfigError, UnavailableError, UnexpectedError, logger

_PATIENCE_SECONDS = 2


class Lifespan:
    """It is entered on first use, since a mounted app or a function gets no word of its start."""

    def __init__(self, enter: Callable[[], AbstractAsyncContextManager[Any]] | None = None) -> None:
        self._enter = enter
        #: One task enters and leaves, as libraries that use task groups need.
        self._holder: asyncio.Task[None] | None = None
        self._entered: asyncio.Future[Any]
        #: Why the last try failed, for health.
        self.problem: str | None = None

    async def deps(self) -> Any:
        """What it yielded. Raises UnavailableError if it fails, and the next use tries again."""
        if self._enter is None:
            return None
        loop = asyncio.get_running_loop()
        if self._holder is asyncio.current_task() and not self._entered.done():
            raise ConfigError(
                "The lifespan started a turn, which would wait for the lifespan for ever. "
                "Start it in a task of its own."
            )
        if self._holder is None or self._holder.done() or self._holder.get_loop() is not loop:
            self._entered = loop.create_future()
            self._holder = loop.create_task(self._hold(self._entered), context=Context())
        deps, problem = await asyncio.shield(self._entered)
        if problem:
            raise UnavailableError(problem, code="lifespan_failed")
        return deps

    async def try_again(self) -> None:
        """If the last try failed. One that takes long goes on after this returns."""
        if self.problem:
            with suppress(UnavailableError, TimeoutError):
                await asyncio.wait_for(self.deps(), _PATIENCE_SECONDS)

    async def aclose(self) -> None:
        if self._holder and self._holder.get_loop() is asyncio.get_running_loop():
            self._holder.cancel()
            await asyncio.wait([self._holder])

    async def _hold(self, entered: asyncio.Future[Any]) -> None:
        assert self._enter is not None
        try:
            async with self._enter() as deps:
                self.problem = None
                entered.set_result((deps, None))
                # A shutdown is its ordinary end, so the code after its `yield` runs.
                with suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
        except Exception as error:
            if entered.done():
                logger.exception("The app's lifespan failed as it ended.")
            else:
                self.problem = UnexpectedError.logged("The app's lifespan failed", error).message
        finally:
            if not entered.done():
                entered.set_result((None, self.problem or "The app is shutting down."))
