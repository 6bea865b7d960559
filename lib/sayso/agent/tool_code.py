"""One pass through a tool's own code, and what that code may do meanwhile."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from pydantic_core import to_json

from sayso import events
from sayso.agent.clearing import approved
from sayso.agent.emitting import part_of
from sayso.agent.hooks import Question, asker
from sayso.agent.host import Setup
from sayso.agent.ledger import Ledger
from sayso.agent.outcomes import bounded, failure, success
from sayso.agent.waiting import Questions, inside_tool
from sayso.conversation.callbacks import hide, token_of
from sayso.conversation.calls import Call
from sayso.conversation.changes import CallbackShared, PartAdded, ValueKept
from sayso.data import plain
from sayso.errors import (
    HookError,
    HookExpiredError,
    OutcomeUnknownError,
    ToolError,
    UnexpectedError,
    logger,
)
from sayso.messages import Part, ToolResult, Wait
from sayso.messages.parts import unknown_outcome
from sayso.tools import Arguments, Tool, call_off_loop
from sayso.tools.context import Later
from sayso.tools.results import MAX_RESULT_BYTES
from sayso.tools.running import surrounded_by

MAX_EMITS_PER_CALL = 1_000
MAX_SLEEPS = 1_000


class _Suspend(BaseException):
    """Unwinds a reentrant tool that has a question, or sleeps."""


class Sleep(NamedTuple):
    seconds: float


class ToolCode:
    """Runs the tool once, and is what its `ctx` and `ai.hook` talk to meanwhile."""

    def __init__(self, call_id: str, tool: Tool, ledger: Ledger, setup: Setup) -> None:
        #: The tool has read its callback's token in this pass.
        self.has_shared_token = False
        self._id = call_id
        self._ledger = ledger
        self._tool = tool
        self._setup = setup
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._secret = self._call.part.secret or ""
        self._questions = Questions()
        #: What the tool has stopped at.
        self._pause: Question | Sleep | None = None
        self._once_tasks: dict[str, asyncio.Task[Any]] = {}
        self._emitted = self._slept = 0
        self._over = False

    @property
    def _call(self) -> Call:
        return self._ledger.history.call(self._id)

    async def run(self, arguments: Arguments) -> ToolResult | Later | Question | Sleep:
        """The tool's result, or what it must wait for first."""
        # The runner gives each call a task, so these are this call's alone.
        asker.set(self._ask)
        inside_tool.set(self._tool.name)
        with self._setup.tracer.call(self._call.part) as span:
            try:
                outcome = await self._run_in_time(arguments)
            finally:
                self._over = True
                for step in self._once_tasks.values():
                    step.cancel()
            if isinstance(outcome, ToolResult):
                span.call_ended(outcome)
        return outcome

    def emit(self, event: events.Emittable) -> None:
        part = part_of(event, self._id, self._without_token)
        self._on_the_loop(partial(self._add, part))

    def callback_token(self) -> str:
        if not self.has_shared_token:
            self.has_shared_token = True
            self._on_the_loop(self._note_sharing)
        return token_of(self._ledger.host.id_prefix, self._secret)

    async def sleep(self, seconds: float) -> None:
        """Each sleep is known by its order, so those that are over return at once."""
        self._check_reentrant("ctx.sleep")
        self._slept += 1
        if self._slept > MAX_SLEEPS:
            raise HookError(
                f"{self._tool.name} has slept {MAX_SLEEPS:,} times, which is the limit."
            )
        if self._slept > self._sleeps_over:
            self._pause = self._pause or Sleep(seconds)
            raise _Suspend

    @cached_property
    def _sleeps_over(self) -> int:
        return sum(wait.kind == "time" for wait in self._call.waits)

    async def once(self, name: str, step: Callable[[], Any]) -> Any:
        kept = self._call.part.kept or {}
        if name in kept:
            return plain(kept[name])
        if name not in self._once_tasks or self._once_tasks[name].done():
            if self._pause or self._over:
                raise _Suspend
            self._once_tasks[name] = asyncio.create_task(self._keep(name, step))
        # A question asked beside this step unwinds the tool, and the step must still be kept.
        return plain(await asyncio.shield(self._once_tasks[name]))

    async def _keep(self, name: str, step: Callable[[], Any]) -> Any:
        value = plain(await call_off_loop(step))
        if len(to_json(value)) > MAX_RESULT_BYTES:
            raise ToolError(
                f"The step {name!r} did run, but ctx.once keeps at most {MAX_RESULT_BYTES:,} bytes."
            )
        self._ledger.record(ValueKept(call_id=self._id, name=name, value=value))
        await self._ledger.save()
        return value

    async def _run_in_time(self, arguments: Arguments) -> ToolResult | Later | Question | Sleep:
        setup, approval = self._setup, approved(self._ledger.history, self._call)
        ctx = replace(setup.ctx, idempotency_key=self._id, _scope=self, approval=approval)
        seconds = min(self._tool.timeout, setup.budget.left)
        try:
            async with asyncio.timeout(seconds) as limit:
                try:
                    with surrounded_by(setup.around_tool and partial(setup.around_tool, ctx)):
                        value = await self._tool.run(arguments.values, ctx)
                finally:
                    if self._pause and self._once_tasks:
                        await asyncio.wait(self._once_tasks.values())
            if isinstance(value, Later):
                return value
            return success(self._tool.name, value, self._without_token)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # sys.exit too: a tool must not take its run down.
            if limit.expired():
                return unknown_outcome(f"it had not finished after {seconds:.3g} seconds")
            return self._pause or self._result_of(error)

    def _result_of(self, error: BaseException) -> ToolResult:
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if isinstance(error, asyncio.CancelledError):
            return unknown_outcome("it was cancelled")
        if not isinstance(error, ToolError):
            what, whose = f"{self._tool.name} failed", self._setup.whose
            secret = self._secret if self._may_hold_token else None
            return failure(UnexpectedError.logged(what, error, about=whose, hiding=secret).message)
        message = bounded(self._without_token(error.message))
        if isinstance(error, OutcomeUnknownError):
            return unknown_outcome(message.rstrip("."))
        is_expiry = isinstance(error, HookExpiredError)
        return ToolResult(status="expired" if is_expiry else "error", output=message)

    @property
    def _may_hold_token(self) -> bool:
        return self.has_shared_token or bool(self._call.part.expects_callback)

    def _without_token(self, value: Any) -> Any:
        return hide(self._secret, value) if self._may_hold_token else value

    def _note_sharing(self) -> None:
        if not (self._over or self._call.part.expects_callback):
            self._ledger.record(CallbackShared(call_id=self._id))
            self._ledger.save_soon(0)

    def _on_the_loop(self, work: Callable[[], None]) -> None:
        if threading.get_ident() == self._thread:
            work()
        else:
            self._loop.call_soon_threadsafe(work)

    async def _ask(self, question: Question) -> Any:
        self._check_reentrant("ai.hook")
        found = self._questions.recall(question, self._call.waits)
        if isinstance(found, Question | Wait):
            self._pause = found if isinstance(found, Question) else question
            raise _Suspend
        return found

    def _check_reentrant(self, what: str) -> None:
        if not self._tool.reentrant:
            raise HookError(
                f"{self._tool.name} called {what}, but a function can't be frozen between "
                "requests. Mark the tool reentrant=True, so that it may start again after the "
                "wait, and wrap its earlier steps in ctx.once."
            )

    def _add(self, part: Part) -> None:
        self._emitted += 1
        if self._emitted == MAX_EMITS_PER_CALL + 1:
            logger.warning("%s emitted too many events; the rest are dropped", self._tool.name)
        # A thread can outlive its timeout, and a reentrant tool emits again at each start.
        if self._over or self._emitted > MAX_EMITS_PER_CALL or self._is_repeat(part):
            return
        self._ledger.record(PartAdded(message_id=self._call.step.id, part=part))
        self._ledger.save_soon()

    def _is_repeat(self, part: Part) -> bool:
        return self._tool.reentrant and part in self._call.step.parts
