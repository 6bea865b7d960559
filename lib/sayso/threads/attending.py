"""Doing what a thread is owed with nobody watching, and asking to be woken for it."""

import asyncio
from collections import Counter

from sayso import invocation
from sayso.errors import UnavailableError, logger
from sayso.ids import now
from sayso.threads import owing
from sayso.threads.deleting import finish_deleting
from sayso.threads.journal import Journal
from sayso.threads.notices import Courier
from sayso.threads.plans import closing, leasing
from sayso.threads.turns import Turns
from sayso.threads.write import Write
from sayso.waking import EARLY_SECONDS, Waker

#: However many people look at a thread that is overdue, an instance asks this often at most.
_ASK_AGAIN_SECONDS = 10


class Attendant:
    def __init__(self, turns: Turns, courier: Courier | None, waker: Waker | None) -> None:
        self.turns = turns
        self.courier = courier
        self.waker = waker

    def on_commit(self, journal: Journal, write: Write) -> None:
        """Send what a write has made owed, beside the request that made it."""
        if (called := invocation.current()) is None:
            return
        context = self.turns.config.tracer.context
        if self.courier and write.thread.notices and not self.courier.is_busy(journal):
            called.spawn(self.deliver(journal), context())
        need = owing.wake_time(write.thread) if self.waker else None
        if need is not None and called.woken_for != journal.key:
            before = owing.wake_time(write.before)
            # A wake-up that is already on its way for an earlier time will ask for this one.
            if before is None or need < before or (before <= write.now and need != before):
                journal.woken = (need, now())
                called.spawn(self.ask(journal.key, need), context())

    async def on_look(self, journal: Journal) -> None:
        """Someone has read the thread. If work is overdue, its wake-up or its instance was lost."""
        need, (asked_for, asked_at) = _next_need(journal), journal.woken
        is_asked = need == asked_for and now() - asked_at < _ASK_AGAIN_SECONDS
        if need is not None and need <= now() and not is_asked:
            journal.woken = (need, now())
            await self.ask(journal.key, need)

    async def on_wake(self, journal: Journal) -> None:
        """Raises if the next wake-up can't be arranged, so that this one is delivered again."""
        called = invocation.current()
        assert called is not None
        due = await self.next_time(journal)
        if due is not None and 0 < (early := due - now()) <= EARLY_SECONDS:
            await asyncio.sleep(early + 0.002)
        called.has_waited, called.woken_for = False, journal.key
        try:
            await self.attend(journal, ignores_backoff=False)
            await self.deliver(journal)
        finally:
            called.woken_for = None
        if self.waker and (need := _next_need(journal)) is not None:
            journal.woken = (need, now())
            if not await self.ask(journal.key, need):
                raise UnavailableError("The thread's next wake-up could not be arranged.")

    async def next_time(self, journal: Journal) -> float | None:
        """When there is next anything to do for the thread, as the store now has it."""
        thread = await journal.refresh()
        if thread.tombstone:
            return now()
        return _earliest(_next_need(journal), owing.retry_time(thread, now()))

    async def attend(self, journal: Journal, *, ignores_backoff: bool) -> Counter[str]:
        """Record expiries, and carry the thread on for as long as this invocation is fresh."""
        done = Counter(expired=await journal.commit(closing.expire))
        if journal.state.tombstone:
            await finish_deleting(journal)
        called = invocation.current()
        assert called is not None
        while journal.state.status(now()) == "unfinished":
            if not ignores_backoff and (_next_need(journal) or 0) > now():
                break
            if journal.state.vain_tries >= owing.MAX_VAIN_TRIES:
                done["abandoned"] += await journal.commit(leasing.give_up)
                ignores_backoff = False
                continue
            # A try counts only if it had the time that any try would have.
            turn = await self.turns.carry_on(journal, is_a_try=called.is_fresh)
            if turn is None:
                break
            done["resumed"], called.has_waited = 1, True
            if await asyncio.shield(turn.ended) != "handoff" or not called.is_fresh:
                break
        return done

    async def deliver(self, journal: Journal) -> int:
        """Try the thread's notices, and ask for a wake-up if some are still owed."""
        if self.courier is None or self.courier.is_busy(journal):
            return 0
        delivered = await self.courier.deliver(journal)
        if (again := owing.retry_time(journal.state, now())) is not None:
            await self.ask(journal.key, again)
        return delivered

    async def ask(self, key: str, at: float) -> bool:
        """Whether a wake-up is arranged. If not, the sweep will find the same need."""
        if self.waker is None:
            return False
        try:
            await self.waker.wake(key, at)
        except Exception as error:
            logger.error("The thread %s waits for the sweep, since waking failed: %s", key, error)
            return False
        return True


def _next_need(journal: Journal) -> float | None:
    """A turn that is running elsewhere is looked at again when its lease would run out."""
    thread = journal.state
    return _earliest(owing.wake_time(thread), thread.lease.until if thread.lease else None)


def _earliest(*times: float | None) -> float | None:
    return min((at for at in times if at is not None), default=None)
