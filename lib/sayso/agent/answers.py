"""The answers that a run is given for its waits, before it starts or while it runs."""

import asyncio
from collections.abc import Mapping

from sayso.messages import Settlement, Wait


class Answers:
    """With `defer_all`, the run never waits for an answer that isn't here yet."""

    def __init__(self, given: Mapping[str, Settlement], *, defer_all: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._given = dict(given)
        self._defer_all = defer_all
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

    def take(self, wait: Wait) -> Settlement | None:
        # A tool's name must never do for an approval's id: it would approve unseen arguments.
        by_id = self._given.pop(wait.hook_id, None)
        return by_id or (self._given.pop(wait.label, None) if wait.kind == "question" else None)

    async def wait_for(self, wait: Wait) -> Settlement | None:
        """Its answer, or None once it is deferred."""
        while not (answer := self.take(wait)) and not self.is_deferred(wait.hook_id):
            self._waiters.add(waiter := asyncio.Event())
            await waiter.wait()
        return answer

    def _wake(self) -> None:
        """Answers may come from any thread."""
        if not self._defer_all or self._waiters:
            self._loop.call_soon_threadsafe(self._wake_on_loop)

    def _wake_on_loop(self) -> None:
        while self._waiters:
            self._waiters.pop().set()
