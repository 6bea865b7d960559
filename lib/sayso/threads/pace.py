"""When a watcher looks at a turn that this instance is driving."""

import asyncio

#: The longest that news is held.
GAP_SECONDS = 0.02
#: With no news, a look still comes this often, for heartbeats.
_IDLE_SECONDS = 1.0


class Pace:
    """Each look ends in a write to a socket, which costs far more than a token does.

    So news that follows other news closely waits, to go out with whatever else comes in that time.
    News after a lull doesn't, or tokens that were read on a socket's beat would be held twice.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._looked_at = self._news_at = self._loop.time()
        self._due = asyncio.Event()
        self._has_news = False
        self._timer: asyncio.TimerHandle | None = None

    def now(self) -> None:
        self._due.set()

    def soon(self) -> None:
        last, self._news_at = self._news_at, self._loop.time()
        if self._news_at - last >= GAP_SECONDS * 0.75:
            self._due.set()
        elif not self._has_news:
            self._set_timer(GAP_SECONDS)
        self._has_news = True

    async def wait(self, longest: float = _IDLE_SECONDS) -> None:
        if not self._has_news:
            self._set_timer(longest)
        await self._due.wait()
        self._due.clear()
        self.close()
        self._looked_at, self._has_news = self._loop.time(), False

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _set_timer(self, seconds: float) -> None:
        self.close()
        self._timer = self._loop.call_at(self._looked_at + seconds, self._due.set)
