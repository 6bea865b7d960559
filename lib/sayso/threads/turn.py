"""A turn: one instance's hold on a thread, from its claim to its release.

It hosts the agent's run, and saves what the run changes. It is a task of its own, which responses
only watch. Each of its writes first checks the lease, so an instance that wakes up late can change
nothing.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from sayso.agent.answers import Answers
from sayso.agent.budget import Budget
from sayso.agent.host import Host, Setup, Status
from sayso.agent.run import Run
from sayso.conversation.changes import Change, is_progress
from sayso.conversation.draft import Draft
from sayso.conversation.history import History
from sayso.errors import LimitError, SaysoError, StoreError, UnexpectedError, logger
from sayso.ids import new_id, now
from sayso.messages import Message, Settlement, ToolResult, Wait, total_usage
from sayso.threads.config import Config
from sayso.threads.journal import Journal
from sayso.threads.keys import wait_prefix
from sayso.threads.plans import leasing
from sayso.threads.plans.leasing import FencedError, Lease, RunResult
from sayso.threads.plans.prompting import MAX_THREAD_BYTES
from sayso.threads.records import Ending
from sayso.threads.state import Thread
from sayso.threads.write import Plan, Value, Write
from sayso.tracing import Span

#: One line a turn: ids, timings, usage and outcome, and never any text.
turn_log = logging.getLogger("sayso.turn")

_RETRY_SECONDS = (0.1, 0.4, 1.5)
#: How often a turn looks for a Stop from another instance.
_POLL_SECONDS = 1.0


class Watcher(Protocol):
    #: It streams to a client of the owner's.
    is_owners: bool

    def wake(self) -> None:
        """The model has written, or the turn has ended."""


class Turn(Host):
    retries = True

    def __init__(self, config: Config, journal: Journal, lease: Lease | None = None) -> None:
        self.journal = journal
        self.lease = lease or Lease(new_id(""), config.lease_seconds)
        self.id_prefix = wait_prefix(journal.key)
        #: None if it works on the calls of earlier replies.
        self.reply_id: str | None = None
        #: Takes the thread over in this turn's release, if other work is owed.
        self.next_lease = Lease(new_id(""), config.lease_seconds)
        self.drafts: dict[str, Draft] = {}
        self.watchers: list[Watcher] = []
        #: Why the turn could not be saved. It is then stranded, until it is rescued.
        self.unsaved_because: SaysoError | None = None
        #: The write that holds its claim, while that is still to be stored with its first save.
        self.opening: Write | None = None
        #: Set once that claim is stored, or never will be.
        self.opened = asyncio.Event()
        self.has_tried = self.has_claimed = False
        #: How it ended, or the last of the turns that it handed the thread on to.
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._config = config
        self._run: Run | None = None
        self._history = History()
        self._changes: list[Change] = []
        self._status: Status = "error"
        self._error: SaysoError | None = None
        self._began_fresh = False
        self._span = Span()
        self._keeper: asyncio.Task[None] | asyncio.TimerHandle

    @property
    def is_driving(self) -> bool:
        return self.unsaved_because is None and self.journal.state.is_leased_by(self.lease.id)

    async def save(self, changes: list[Change]) -> None:
        self._changes += changes
        await self._commit(self._save)

    @property
    def has_stored_values(self) -> bool:
        return self.journal.state.value_bytes > 0

    async def load(self, messages: list[Message]) -> list[Message]:
        return await self.journal.fill(self.journal.state, messages)

    def check_room(self) -> None:
        """A turn that began below the thread's limit may go some way past it."""
        if self.journal.state.size > MAX_THREAD_BYTES * 1.5:
            raise LimitError("This thread is full. Start a new one.", code="thread_full")

    @property
    def revoked_grants(self) -> frozenset[str]:
        return self.journal.state.revoked

    def edit_of(self, wait: Wait) -> dict[str, Any] | None:
        edit = self.journal.state.ballot(wait).edit
        return edit.input if edit else None

    def callback_for(self, call_id: str) -> ToolResult | None:
        return self.journal.state.callbacks.get(call_id)

    def hear(self, draft: Draft) -> None:
        self.drafts[draft.id] = draft
        for watcher in self.watchers:
            watcher.wake()

    def aim_at(self, thread: Thread) -> None:
        self.reply_id = None if thread.lease and thread.lease.earlier else thread.reply_id

    async def drive(self, thread: Thread, budget: Budget) -> str:
        """Run the agent on `thread`, which holds this turn's claim, release it, and say how."""
        config, began, self._began_fresh = self._config, now(), budget.fresh
        tick = min(_POLL_SECONDS, self.lease.seconds / 4)
        self._keeper = asyncio.get_running_loop().call_later(tick, self._start_keeping, tick)
        self.journal.listeners.append(self._stop_if_told)
        with config.tracer.turn(config.app, thread.id or "", thread.trace) as self._span:
            try:
                ending = await self._drive_to_release(thread, budget)
            finally:
                self._keeper.cancel()
                self.journal.listeners.remove(self._stop_if_told)
                self.opening = self._run = None
                self.opened.set()
                for watcher in self.watchers:
                    watcher.wake()
            line = self._log_line(thread, ending, now() - began)
            self._span.turn_ended(line)
        if self.has_claimed or self.unsaved_because:
            turn_log.info("%s", json.dumps(line))
        return ending

    async def rescue(self) -> None:
        """Store what a stranded turn could not. Raises StoreError while the store is still away."""
        try:
            await self.journal.commit(self._ending_with(leasing.release))
        except StoreError:
            raise
        except Exception as error:
            # Fenced, or never to be saved. Either way it is now as if this instance had died.
            _presentable(error)
            await self._record_late_results()

    async def _drive_to_release(self, thread: Thread, budget: Budget) -> str:
        def release(write: Write, run: RunResult) -> Ending | None:
            return leasing.release_and_go_on(write, run, self.lease, self.next_lease)

        try:
            while True:
                await self._run_agent(thread, budget)
                if ending := await self._commit(self._ending_with(release)):
                    return ending
                thread = self.journal.state
        except FencedError:
            await self._record_late_results()
            return "fenced"
        except Exception as error:
            self.unsaved_because = _presentable(error)
            return "unsaved"

    async def _run_agent(self, thread: Thread, budget: Budget) -> None:
        """The serverless recipe: load the messages, register the decisions, run, defer the rest."""
        config, self._history = self._config, thread.history.copy()
        try:
            ctx, around = await config.ctx(thread.caller, thread.id), config.agent.around_tool
            setup = Setup(config.model, ctx, budget, config.tracer, thread.reply_id or "", around)
            is_own = thread.scope(is_earlier=self.reply_id is None)
            verdicts = {id: _answer_to(thread, id) for id in thread.decided if is_own(id)}
            answers = Answers(verdicts, defer_all=True)
            self._run = Run(config.agent, self._history, answers, self, setup)
            if self.opening is None:
                self._stop_if_told()
            only_calls = None if self.reply_id else _earlier_calls(thread)
            self._status, error, unsaved = await self._run.drive(only_calls)
            self._changes += unsaved
        except Exception as raised:
            self._status, error = "error", raised
        self._error = _presentable(error) if error else None

    def _stop_if_told(self) -> None:
        thread = self.journal.state
        if self._run and (thread.stopping or not thread.is_leased_by(self.lease.id)):
            self._run.stop()

    def _save(self, write: Write) -> None:
        if self.opening and not write.thread.is_leased_by(self.lease.id):
            write.adopt(self.opening)
        leasing.save(write, self.lease, self._changes)

    def _ending_with(self, release: Callable[[Write, RunResult], Value]) -> Plan[Value]:
        run = RunResult(
            self._status,
            self._error or (self.unsaved_because if self._status == "error" else None),
            was_in_vain=self._began_fresh and not any(map(is_progress, self._changes)),
            is_watched=any(watcher.is_owners for watcher in self.watchers),
            trace=self._span.link(),
        )

        def plan(write: Write) -> Value:
            self._save(write)
            return release(write, run)

        return plan

    async def _commit(self, plan: Plan[Value]) -> Value:
        """A result that can't be saved becomes an unknown outcome, so it is worth a few tries.

        Before the claim is stored nothing has run, and the voter is better told at once.
        """
        if self.opening and self.unsaved_because:
            raise self.unsaved_because
        pauses, self.has_tried = iter(() if self.opening else _RETRY_SECONDS), True
        while True:
            try:
                value = await self.journal.commit(plan)
                break
            except StoreError as error:
                if (pause := next(pauses, None)) is None:
                    self.unsaved_because = error if self.opening else None
                    raise
                await asyncio.sleep(pause)
        self.opening, self.has_claimed = None, True
        self.opened.set()
        return value

    def _start_keeping(self, tick: float) -> None:
        """Renew the lease, and so keep the journal fresh. A quick turn ends before this begins."""

        async def keep() -> None:
            while True:
                with suppress(SaysoError):
                    await self._keep_lease(tick)
                await asyncio.sleep(tick)

        self._keeper = asyncio.create_task(keep())

    async def _keep_lease(self, tick: float) -> None:
        def renew(write: Write) -> bool:
            return leasing.renew(write, self.lease)

        if renew(Write(self.journal.state, now(), notify=False)):
            await self.journal.commit(renew)
        else:
            await self.journal.poll(tick)

    async def _record_late_results(self) -> None:
        changes, self._changes = self._changes if self.has_claimed else [], []
        ended = (self._history.call(each.call_id) for each in changes if each.type == "ended")
        try:
            if calls := [
                call for call in ended if call.part.started_at and not call.result_from_wait
            ]:
                await self._commit(lambda write: leasing.record_late_results(write, calls))
        except SaysoError as error:
            logger.error("A late result could not be added to the audit trail: %s", error.message)

    def _log_line(self, thread: Thread, ending: str, seconds: float) -> dict[str, Any]:
        added = [change.message for change in self._changes if change.type == "message"]
        steps, error = [m for m in added if m.model], self.unsaved_because or self._error
        usage = total_usage(steps)
        return {
            "event": "turn",
            "app": self._config.app,
            "tenant": thread.owner.tenant,
            "owner": thread.owner.id,
            "thread_id": thread.id,
            "message_id": self.reply_id,
            "model": self._config.model.id,
            "outcome": ending,
            "error": error and error.code,
            "steps": len(steps),
            "duration_ms": round(seconds * 1000),
            "model_ms": sum(step.duration_ms or 0 for step in steps),
            "usage": usage.model_dump(),
        }


def _answer_to(thread: Thread, wait_id: str) -> Settlement:
    """A callback's is given as a `ToolResult`, since a dict would be taken for its output."""
    verdict, wait = thread.decided[wait_id], thread.history.wait(wait_id)
    result = thread.callbacks.get(wait.tool_call_id or "") if wait.kind == "callback" else None
    return Settlement("resolved", result) if result else verdict


def _earlier_calls(thread: Thread) -> list[str]:
    earlier = filter(thread.is_earlier, thread.history.open_calls)
    return [id for id in earlier if not thread.history.step_of(id).parent_call_id]


def _presentable(error: Exception) -> SaysoError:
    if isinstance(error, SaysoError):
        return error
    return UnexpectedError.logged("The turn failed", error)
