"""The scheduled round: expire approvals, carry turns on, send owed notices, apply retention."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from sayso import invocation
from sayso.errors import SaysoError, StoreError, logger
from sayso.ids import now
from sayso.threads import format1
from sayso.threads.deleting import finish_deleting, retire
from sayso.threads.journal import Journal
from sayso.threads.lists import every_entry, parse_sort_key
from sayso.threads.notices import Courier
from sayso.threads.plans import closing, leasing
from sayso.threads.state import USE_SECONDS
from sayso.threads.turns import Turns
from sayso.threads.watch import Watch

#: Given a journal, and the time that its list has for it.
Visit = Callable[[Journal, float], Awaitable[None]]

_AT_ONCE = 16
_COUNTS = ("expired", "resumed", "abandoned", "notices", "removed", "failed")


class Sweep:
    def __init__(self, turns: Turns, courier: Courier | None, keep_days: float | None) -> None:
        self._turns = turns
        self._courier = courier
        self._keep_days = keep_days
        self._counts = Counter(dict.fromkeys(_COUNTS, 0))
        self._more = False

    async def run(self) -> dict[str, int]:
        """What was done, and whether time ran out with `more` to do."""
        keys = self._turns.journals.keys
        # Each list has a round of its own, so that slow turns can't keep old threads from going.
        rounds = [self._round(name, now(), self._attend) for name in (keys.due, format1.due(keys))]
        if self._keep_days is not None:
            before = now() - self._keep_days * format1.DAY
            rounds.append(
                self._round(keys.used, before, partial(self._retire, before, USE_SECONDS))
            )
            retire_old = partial(self._retire, before, format1.DAY)
            rounds.append(self._round(format1.used(keys), before, retire_old, unit=format1.DAY))
        for outcome in await asyncio.gather(*rounds, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        return {**self._counts, "more": self._more}

    async def _round(self, list_name: str, up_to: float, visit: Visit, unit: float = 0.001) -> None:
        places, called = asyncio.Semaphore(_AT_ONCE), invocation.current()
        visits: set[asyncio.Task[None]] = set()
        try:
            async for entry in every_entry(self._turns.journals.store, list_name):
                number, key = parse_sort_key(entry)
                if number * unit > up_to:
                    break
                await places.acquire()
                if called and called.share_used > 0.6:
                    self._more = True
                    break
                visits.add(task := asyncio.create_task(self._visit(key, number * unit, visit)))
                task.add_done_callback(visits.discard)
                task.add_done_callback(lambda _: places.release())
        finally:
            await asyncio.gather(*visits)

    async def _visit(self, key: str, listed_at: float, visit: Visit) -> None:
        try:
            await visit(await self._turns.open(key), listed_at)
        except SaysoError as error:
            level = logger.warning if isinstance(error, StoreError) else logger.error
            level("The sweep passed over the thread %s: %s", key, error.message)
            self._counts["failed"] += 1

    async def _attend(self, journal: Journal, due: float) -> None:
        expired = await journal.commit(closing.expire)
        self._counts["expired"] += expired
        thread = journal.state
        if thread.tombstone:
            await finish_deleting(journal)
        elif thread.status(now()) == "unfinished":
            await self._carry_on(journal)
        if self._courier:
            delivered = await self._courier.deliver(journal)
            self._counts["notices"] += delivered

    async def _carry_on(self, journal: Journal) -> None:
        if journal.state.vain_tries >= leasing.MAX_VAIN_TRIES:
            abandoned = await journal.commit(leasing.give_up)
            self._counts["abandoned"] += abandoned
            return
        # A try counts only if it had the time that any try would have.
        called = invocation.current()
        await self._turns.carry_on(journal, is_a_try=called is None or called.is_fresh)
        if (turn := self._turns.of(journal)) and turn.reply_id:
            self._counts["resumed"] += 1
            await Watch(self._turns, journal, turn.reply_id).wait()

    async def _retire(self, before: float, span: float, journal: Journal, listed_at: float) -> None:
        is_gone = await retire(journal, before, last_use_by=listed_at + span)
        self._counts["removed"] += is_gone
