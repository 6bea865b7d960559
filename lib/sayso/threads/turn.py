"""A turn: claim the thread, drive the agent, save at each checkpoint, and let go.

It is a task of its own, which responses only watch. Every write that it makes is a plan that first
checks the lease, so an instance that wakes up late can change nothing.
"""

import asyncio
import json
from collections.abc import Sequence

from sayso import invocation
from sayso.agent import Run
from sayso.agent.asking import inside_tool
from sayso.agent.budget import Budget, step_too_long
from sayso.agent.ledger import Outcome
from sayso.agent.setup import Setup
from sayso.conversation.changes import Change, is_progress
from sayso.conversation.draft import Draft
from sayso.errors import SaysoError, StoreError, UnexpectedError, logger
from sayso.hooks import resolve_hook
from sayso.ids import now
from sayso.messages import Message, last_reply
from sayso.threads import audit, prompting
from sayso.threads.engine import Engine
from sayso.threads.journal import Journal, Plan
from sayso.threads.keys import hook_prefix
from sayso.threads.lease import FencedError, Lease
from sayso.threads.records import Ending, Failure, Record, Released
from sayso.threads.state import Thread
from sayso.threads.turn_log import summary, turn_log
from sayso.tracing import Span

_RETRY_SECONDS = (0.1, 0.4, 1.5)


class Turn:
    def __init__(self, engine: Engine, journal: Journal) -> None:
        self.lease = Lease(journal, engine.lease_seconds)
        self.drafts: dict[str, Draft] = {}
        self.reply_id: str | None = None
        #: Why the turn could not be saved. Its changes wait here for the thread's next request.
        self.unsaved_because: SaysoError | None = None
        self._engine = engine
        self._journal = journal
        #: More than one if a decision comes in before the turn has let go.
        self._runs: list[Run] = []
        self._outcome: Outcome = "error"
        self._error: SaysoError | None = None
        self._began_fresh = False
        self._span = Span()

    @property
    def is_stranded(self) -> bool:
        return self.unsaved_because is not None

    @property
    def is_driving(self) -> bool:
        is_current = self._journal.turn is self and not self.is_stranded
        return is_current and self.lease.holds(self._journal.state)

    async def begin(self, plan: Plan) -> None:
        """Commit a plan that may hold this turn's claim, and drive the thread if it does."""
        journal, called = self._journal, invocation.current()
        assert called is not None
        try:
            await journal.commit(plan)
        except (StoreError, asyncio.CancelledError):
            # The claim may have been stored, and must not hold the thread for nobody.
            self._strand(StoreError("The turn could not be started. Try again."))
            raise
        if self.lease.holds(journal.state):
            journal.turn, self.reply_id = self, journal.state.reply_id
            self._began_fresh = called.is_fresh
            deadline = called.deadline and called.deadline - called.reserve
            called.spawn(self._drive(Budget(deadline, fresh=self._began_fresh)))

    def on_journal_changed(self) -> None:
        thread = self._journal.state
        if self._runs and (thread.stopping or not self.lease.holds(thread)):
            self._runs[-1].stop()

    async def rescue(self) -> None:
        """Store what a stranded turn could not. Raises StoreError while the store is still away."""
        try:
            await self._journal.commit(self._release)
        except StoreError:
            raise
        except Exception as error:
            # Fenced, or never to be saved. Either way it is now as if this instance had died.
            _presentable(error)
        if self._journal.turn is self:
            self._journal.turn = None
            await self._record_late_results()

    async def _drive(self, budget: Budget) -> None:
        engine, journal, began = self._engine, self._journal, now()
        thread = journal.state
        inside_tool.set(None)  # A tool may start a turn in another thread, and that one can pause.
        with engine.tracer.turn(engine.app, thread.id or "", thread.trace) as self._span:
            try:
                with self.lease:
                    ending = await self._drive_to_release(budget)
            finally:
                if journal.turn is self and not self.is_stranded:
                    journal.turn = None
                journal.wake()
            error = self.unsaved_because or self._error
            line = summary(engine, thread, self._changes, ending, error, now() - began)
            self._span.turn_ended(line)
        if not self.is_stranded:
            # A run refers back to its turn, and would keep the messages until a full collection.
            self._runs.clear()
        turn_log.info("%s", json.dumps(line))
        await engine.tracer.flush()

    async def _drive_to_release(self, budget: Budget) -> str:
        try:
            while True:
                await self._run_agent(budget)
                last = (await self._commit(self._release_unless_decided))[-1]
                if last.type == "released":
                    return last.ending
        except FencedError:
            await self._record_late_results()
            return "fenced"
        except Exception as error:
            self._strand(_presentable(error))
            return "unsaved"

    async def _run_agent(self, budget: Budget) -> None:
        """The serverless recipe: load the messages, register the decisions, run, defer the rest."""
        engine, journal = self._engine, self._journal
        thread = journal.state
        try:
            setup = Setup(
                model=engine.model,
                ctx=engine.ctx(thread.caller, thread.id),
                defer=True,
                checkpoint=lambda _: self._commit(self._unsaved),
                budget=budget,
                tracer=engine.tracer,
                reply_id=thread.reply_id,
                hook_prefix=hook_prefix(journal.key),
                saves_the_end=True,
                on_output=journal.wake,
            )
            for hook_id, ballot in thread.decided(thread.reply).items():
                resolve_hook(hook_id, ballot.answer)
            async with Run(engine.agent, thread.messages, setup) as run:
                run.ledger.drafts = self.drafts
                self._runs.append(run)
                self.on_journal_changed()
                self._outcome = await run.drive()
            if run.ledger.failure:
                raise run.ledger.failure
        except Exception as error:
            self._outcome, self._error = "error", _presentable(error)

    @property
    def _changes(self) -> list[Change]:
        return [change for run in self._runs for change in run.ledger.changes]

    @property
    def _reply(self) -> list[Message]:
        return last_reply(self._runs[-1].ledger.messages) if self._runs else []

    def _unsaved(self, thread: Thread, now: float) -> list[Record]:
        if not self.lease.holds(thread):
            raise FencedError
        return [*self._changes[thread.changes_saved :]]

    def _release_unless_decided(self, thread: Thread, now: float) -> list[Record]:
        if self._outcome == "waiting" and not thread.stopping and thread.decided(self._reply):
            return [*self._unsaved(thread, now), self.lease.claim(now)]
        return self._release(thread, now)

    def _release(self, thread: Thread, now: float) -> list[Record]:
        records = self._unsaved(thread, now)
        ending, error = self._ending(thread)
        if ending in ("stopped", "failed"):
            cause = "the user stopped the turn" if ending == "stopped" else "the turn failed"
            records += prompting.close(thread, self._reply or thread.reply, cause)
        released = Released(
            ending=ending,
            failure=Failure(code=error.code, message=error.message) if error else None,
            unwatched=not any(watcher.is_owners for watcher in self._journal.watchers) or None,
            trace=self._span.link(),
        )
        return [*records, released]

    def _ending(self, thread: Thread) -> tuple[Ending, SaysoError | None]:
        if thread.stopping and self._outcome != "done":
            return "stopped", None
        if self._outcome == "error":
            error = self._error or self.unsaved_because
            return "failed" if error and not error.retryable else "interrupted", error
        is_in_vain = self._began_fresh and not any(map(is_progress, self._changes))
        if self._outcome == "handoff" and is_in_vain:
            return "interrupted", step_too_long()  # A client would hand off again, for ever.
        return self._outcome, None

    async def _commit(self, plan: Plan) -> Sequence[Record]:
        """A result that can't be saved becomes an unknown outcome, so it is worth a few tries."""
        for pause in _RETRY_SECONDS:
            try:
                return await self._journal.commit(plan)
            except StoreError:
                await asyncio.sleep(pause)
        return await self._journal.commit(plan)

    async def _record_late_results(self) -> None:
        ended = {change.call_id for change in self._changes if change.type == "ended"}
        try:
            if ended:
                await self._commit(lambda thread, _: audit.late_results(thread, self._reply, ended))
        except SaysoError as error:
            logger.error("A late result could not be added to the audit trail: %s", error.message)

    def _strand(self, error: SaysoError) -> None:
        self.unsaved_because = error
        self._journal.strand(self)


def _presentable(error: Exception) -> SaysoError:
    if isinstance(error, SaysoError):
        return error
    return UnexpectedError.logged("The turn failed", error)
