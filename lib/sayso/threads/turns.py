"""The turns of this instance: starting them, and rescuing those that could not be saved."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sayso import invocation
from sayso.agent.budget import Budget
from sayso.errors import SaysoError, StoreError
from sayso.threads.config import Config
from sayso.threads.journal import Journal, Journals
from sayso.threads.plans import leasing
from sayso.threads.plans.leasing import FencedError, Lease
from sayso.threads.state import Thread
from sayso.threads.turn import Turn
from sayso.threads.write import Value, Write

#: A plan that may claim the thread, under the lease that it is given.
Claiming = Callable[[Write, Lease], Value]

#: How long a deciding vote may wait, unstored, to share a write with the start of its call.
MERGE_SECONDS = 0.25
_MAX_STRANDED = 1_000


class Turns:
    def __init__(self, config: Config, journals: Journals) -> None:
        self.config = config
        self.journals = journals
        self._driving: dict[str, Turn] = {}
        self._stranded: dict[str, list[Turn]] = {}

    def of(self, journal: Journal) -> Turn | None:
        return self._driving.get(journal.key) or self._stranded.get(journal.key, [None])[-1]

    async def open(self, key: str) -> Journal:
        """A thread's journal, with anything that this instance still holds for it stored."""
        while held := self._stranded.get(key):
            await (turn := held[0]).rescue()
            held[:] = [other for other in held if other is not turn]
            if not self._stranded.get(key):
                self._stranded.pop(key, None)
        return self.journals.open(key)

    async def start(self, journal: Journal, plan: Claiming[Value]) -> Value:
        """Commit a plan, and drive the thread if the plan claimed it."""
        return await self._start(Turn(self.config, journal), plan)

    async def carry_on(self, journal: Journal, *, is_a_try: bool = False) -> Turn | None:
        """The turn that now does what the thread owes. None if nothing is left for it to do."""
        turn = Turn(self.config, journal)
        await self._start(turn, lambda w, lease: leasing.carry_on(w, lease, is_a_try=is_a_try))
        return turn if turn.has_claimed else None

    async def start_with_votes(self, journal: Journal, plan: Claiming[Value]) -> Value:
        """As `start`, but a yes is stored only if this deployment can run the call.

        The run begins on the state that the plan would leave, and its first save carries the
        plan. Nothing starts before that save, so if another writer comes first, no harm is done.
        """
        turn = Turn(self.config, journal)
        write, value = await self._checked(journal, lambda write: plan(write, turn.lease))
        if not write.records:
            return value
        is_to_run = write.thread.is_leased_by(turn.lease.id) and write.thread.decided
        if is_to_run and await self._merge(turn, write):
            return value
        return await self.start(journal, plan)

    async def _start(self, turn: Turn, plan: Claiming[Value]) -> Value:
        journal = turn.journal
        try:
            value = await journal.commit(lambda write: plan(write, turn.lease))
        except (StoreError, asyncio.CancelledError):
            # The claim may have been stored, and must not hold the thread for nobody.
            turn.unsaved_because = StoreError("The turn could not be started. Try again.")
            self._strand(turn)
            raise
        if journal.state.is_leased_by(turn.lease.id):
            turn.has_claimed, self._driving[journal.key] = True, turn
            self._spawn(turn, journal.state)
        return value

    async def _checked(
        self, journal: Journal, plan: Callable[[Write], Value]
    ) -> tuple[Write, Value]:
        while True:
            write, value = await journal.preview(plan)
            votes = [record for record in write.records if record.type == "voted"]
            waits = [write.thread.history.wait(vote.hook_id) for vote in votes if vote.granted]
            try:
                for wait in {write.thread.history.path_of(wait): wait for wait in waits}.values():
                    await self.config.tool_for(write.thread, wait)
                return write, value
            except SaysoError:
                # On a newer state the vote may be a repeat, which always works.
                if (await journal.refresh()).head == write.before.head:
                    raise

    async def _merge(self, turn: Turn, opening: Write) -> bool:
        turn.opening = opening
        self._spawn(turn, opening.thread)
        with suppress(TimeoutError):
            async with asyncio.timeout(MERGE_SECONDS):
                await turn.opened.wait()
        if turn.has_tried:
            await turn.opened.wait()
        elif not turn.opened.is_set():
            with suppress(FencedError):
                await turn.save([])
        if turn.unsaved_because and not turn.has_claimed:
            raise turn.unsaved_because
        if turn.is_driving:
            self._driving[turn.journal.key] = turn
        return turn.has_claimed

    def _spawn(self, turn: Turn, thread: Thread) -> None:
        called = invocation.current()
        assert called is not None
        deadline = called.deadline and called.deadline - called.reserve
        turn.aim_at(thread)
        budget = Budget(deadline, fresh=called.is_fresh)
        called.spawn(self._drive(turn, thread, budget), self.config.tracer.context())

    async def _drive(self, first: Turn, thread: Thread, budget: Budget) -> None:
        """Drive a turn, and each that its release hands the thread on to."""
        turn, journal, ending = first, first.journal, "unsaved"
        try:
            while True:
                ending = await turn.drive(thread, budget)
                if not (thread := journal.state).is_leased_by(turn.next_lease.id):
                    break
                turn, budget.fresh = Turn(self.config, journal, turn.next_lease), False
                turn.has_claimed, turn.ended, self._driving[journal.key] = True, first.ended, turn
                turn.aim_at(thread)
        finally:
            if self._driving.get(journal.key) is turn:
                del self._driving[journal.key]
            if turn.unsaved_because:
                self._strand(turn)
            first.ended.set_result(ending)
        await self.config.tracer.flush()

    def _strand(self, turn: Turn) -> None:
        """No tool starts while the store is away, so the turns that hold results are few.

        The others hold only a claim, which may have been stored. If it is lost, its lease runs out.
        """
        if turn.has_claimed or len(self._stranded) < _MAX_STRANDED:
            self._stranded.setdefault(turn.journal.key, []).append(turn)
