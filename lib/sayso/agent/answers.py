"""The answers that a run is given for its waits, before it starts or while it runs."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from sayso.ids import now
from sayso.messages import Settlement, Wait


class Answers:
    """With `defer_all`, the run never waits for an answer that isn't here yet.

    With `by_the_clock`, the deadline of any wait but an approval answers it too. A store decides
    that for itself, since there an expiry races with votes.
    """

    def __init__(
        self, given: Mapping[str, Settlement], *, defer_all: bool, by_the_clock: bool = False
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._given = dict(given)
        self._defer_all = defer_all
        self._by_the_clock = by_the_clock
        self._deferred: set[str] = set()
        self._waiters: set[asyncio.Event] = set()

    def give(self, key: str, settlement: Settlement) -> None:
        """`key` is a wait's id, or a question's label. The first answer stands."""
        self._given.setdefault(key, settlement)
        self._wake()

    def defer(self, wait_id: str | None = None) -> None:
        """Stop waiting for one answer, or for all of them."""
        if wait_id is None:
            self._defer_all = True
        else:
            self._deferred.add(wait_id)
        self._wake()

    def is_deferred(self, wait_id: str) -> bool:
        return self._defer_all or wait_id in self._deferred

    def is_out_of_reach(self, wait: Wait) -> bool:
        """It is deferred, and the run has no answer left to take, nor a clock to give one."""
        return self.is_deferred(wait.hook_id) and not self._given and not self._by_the_clock

    def take(self, wait: Wait) -> Settlement | None:
        # A tool's name must never do for an approval's id: it would approve unseen arguments.
        answer = self._given.pop(wait.hook_id, None)
        if answer is None and wait.kind == "question":
            answer = self._given.pop(wait.label, None)
        if answer is None and self._seconds_left(wait) == 0:
            return wait.on_expiry()
        return answer

    async def wait_for(self, wait: Wait) -> Settlement | None:
        """Its answer, or None once it is deferred."""
        while not (answer := self.take(wait)) and not self.is_deferred(wait.hook_id):
            self._waiters.add(waiter := asyncio.Event())
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds_left(wait)):
                    await waiter.wait()
        return answer

    def _seconds_left(self, wait: Wait) -> float | None:
        # An approval's answer may come late, and show that it was decided in time.
        if not self._by_the_clock or wait.expires_at is None or wait.kind == "approval":
            return None
        return max(wait.expires_at - now(), 0)

    def _wake(self) -> None:
        """Answers may come from any thread."""
        if not self._defer_all or self._waiters:
            self._loop.call_soon_threadsafe(self._wake_on_loop)

    def _wake_on_loop(self) -> None:
        while self._waiters:
            self._waiters.pop().set()
