"""The scheduled round. It finds work whose wake-up was lost, and applies retention."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable

from sayso import invocation
from sayso.errors import SaysoError, StoreError, logger
from sayso.ids import now
from sayso.messages.seconds import DAY
from sayso.threads import format1
from sayso.threads.attending import Attendant
from sayso.threads.deleting import retire
from sayso.threads.journal import Journal
from sayso.threads.lists import every_entry, parse_sort_key
from sayso.threads.state import USE_SECONDS

#: A thread's key, and the time that its list has for it.
Listed = tuple[str, float]

_AT_ONCE = 16
#: No visit begins once this share of the invocation's time has gone.
_LAST_VISIT = 0.6
_COUNTS = ("expired", "resumed", "abandoned", "woken", "notices", "removed", "failed")


class Sweep:
    def __init__(self, attendant: Attendant, keep_days: float | None) -> None:
        self._attendant = attendant
        self._turns = attendant.turns
        self._keys = attendant.turns.journals.keys
        self._keep_days = keep_days
        self._counts = Counter(dict.fromkeys(_COUNTS, 0))
        self._more = False
        self._owing_notices: list[Listed] = []
        called = invocation.current()
        assert called is not None
        self._called = called

    async def run(self) -> dict[str, int]:
        """What was done, and whether there is `more` to do."""
        self._called.has_waited = True
        # Side by side, so that slow turns can't keep old threads from going.
        rounds = await asyncio.gather(self._work(), self._retention(), return_exceptions=True)
        for outcome in rounds:
            if isinstance(outcome, BaseException):
                raise outcome
        return {**self._counts, "more": self._more}

    async def set_timers(self, up_to: float) -> None:
        """For a server's own round: it only wakes threads."""
        await self._round(self._due(up_to), self._set_timer)
        await self._retention()

    async def _work(self) -> None:
        """Notices come last, so that a silent receiver keeps no call from running."""
        await self._round(self._due(now()), self._attend)
        await self._round(_each_of(self._owing_notices), self._deliver)

    async def _retention(self) -> None:
        if self._keep_days is None:
            return
        before = now() - self._keep_days * DAY
        lists = [
            (self._keys.used, 0.001, USE_SECONDS),
            (format1.used(self._keys), DAY, DAY),
        ]
        for name, unit, span in lists:

            async def visit(key: str, at: float, span: float = span) -> None:
                is_gone = await retire(await self._turns.open(key), before, last_use_by=at + span)
                self._counts["removed"] += is_gone

            await self._round(self._listed(name, before, unit), visit)

    async def _due(self, up_to: float) -> AsyncIterator[Listed]:
        for name in (self._keys.due, format1.due(self._keys)):
            async for listed in self._listed(name, up_to):
                yield listed

    async def _listed(self, name: str, up_to: float, unit: float = 0.001) -> AsyncIterator[Listed]:
        async for entry in every_entry(self._turns.journals.store, name):
            number, key = parse_sort_key(entry)
            if number * unit > up_to:
                return
            yield key, number * unit

    async def _round(
        self, threads: AsyncIterator[Listed], visit: Callable[[str, float], Awaitable[None]]
    ) -> None:
        places, visits = asyncio.Semaphore(_AT_ONCE), set[asyncio.Task[None]]()
        try:
            async for key, at in threads:
                await places.acquire()
                if self._called.share_used > _LAST_VISIT:
                    self._more = True
                    break
                visits.add(task := asyncio.create_task(self._counting_failure(key, visit(key, at))))
                task.add_done_callback(visits.discard)
                task.add_done_callback(lambda _: places.release())
        finally:
            await asyncio.gather(*visits)

    async def _counting_failure(self, key: str, visit: Awaitable[None]) -> None:
        try:
            await visit
        except SaysoError as error:
            level = logger.warning if isinstance(error, StoreError) else logger.error
            level("The sweep passed over the thread %s: %s", key, error.message)
            self._counts["failed"] += 1

    async def _set_timer(self, key: str, at: float) -> None:
        """A time that has passed says only that something is owed, which may have a back-off."""
        due = at if at > now() else await self._attendant.next_time(await self._turns.open(key))
        if due is not None:
            await self._attendant.ask(key, due)

    async def _attend(self, key: str, at: float) -> None:
        """A wake-up gives a turn a whole invocation. Only while this one is as good is it used."""
        if not self._called.is_fresh and await self._attendant.ask(key, at):
            self._counts["woken"] += 1
            return
        journal = await self._turns.open(key)
        await self._let_woken_turn_end(journal)
        done = await self._attendant.attend(journal, ignores_backoff=True)
        self._counts.update(done)
        self._more |= journal.state.ending == "handoff" and not journal.state.lease
        if journal.state.notices:
            self._owing_notices.append((key, at))

    async def _let_woken_turn_end(self, journal: Journal) -> None:
        """Whoever sweeps expects owed work to be done after it, also if a wake-up came first."""
        turn, deadline = self._turns.of(journal), self._called.deadline
        if turn and turn.is_driving and not turn.watchers:
            left = deadline and deadline - self._called.reserve - asyncio.get_running_loop().time()
            await asyncio.wait([turn.ended], timeout=left)

    async def _deliver(self, key: str, at: float) -> None:
        journal = await self._turns.open(key)
        await journal.refresh()
        delivered = await self._attendant.deliver(journal)
        self._counts["notices"] += delivered


async def _each_of(threads: list[Listed]) -> AsyncIterator[Listed]:
    for listed in threads:
        yield listed
