"""Waking threads in a server that stays up: timers of its own, and a sweep of its own.

Only what is due soon has a timer. The sweep sets the others in time, and after a restart, so a
thread that sleeps costs nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context

from sayso.errors import SaysoError, logger
from sayso.ids import now
from sayso.waking import Waker

SWEEP_SECONDS = 60.0
#: What is due within this has a timer.
HORIZON_SECONDS = 2 * SWEEP_SECONDS

#: The first sweep keeps out of the way of the first request.
_FIRST_SWEEP_SECONDS = 1.0
#: A caller that has only stored a vote may be about to drive the turn itself.
_SOONEST_SECONDS = 0.1
_AT_ONCE = 64


class Timers(Waker):
    def __init__(
        self, on_time: Callable[[str], Awaitable[None]], sweep: Callable[[], Awaitable[None]]
    ) -> None:
        self._on_time = on_time
        self._sweep = sweep
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._places = asyncio.Semaphore(_AT_ONCE)

    def start(self) -> asyncio.AbstractEventLoop:
        """Safe to repeat."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, self._timers, self._tasks = loop, {}, set()
            self._places = asyncio.Semaphore(_AT_ONCE)
            self._set("", _FIRST_SWEEP_SECONDS)
        return loop

    async def wake(self, key: str, at: float) -> None:
        self.start()
        if (seconds := at - now()) <= HORIZON_SECONDS:
            self._set(key, max(seconds, _SOONEST_SECONDS))

    async def aclose(self) -> None:
        """Work that has begun is left to finish. The rest is on the due list."""
        loop, self._loop = self._loop, None
        for timer in self._timers.values():
            timer.cancel()
        if self._tasks and loop is asyncio.get_running_loop():
            await asyncio.wait(self._tasks)
            await self.aclose()

    def _set(self, key: str, seconds: float) -> None:
        """The empty key is the sweep's. The earliest timer stands, and asks for later ones."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + seconds:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(seconds, self._ring, key, context=Context())

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self._tasks.add(task := asyncio.create_task(self._work(key)))
        task.add_done_callback(self._tasks.discard)

    async def _work(self, key: str) -> None:
        try:
            if key:
                async with self._places:
                    await self._on_time(key)
            else:
                await self._sweep()
        except SaysoError as error:
            logger.warning("Owed work waits for the next sweep: %s", error.message)
        except Exception:
            logger.exception("Owed work waits for the next sweep.")
        if not key and self._loop:
            self._set("", SWEEP_SECONDS)
