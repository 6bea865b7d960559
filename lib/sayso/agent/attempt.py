"""One pass through a tool's own code, and what that code may do meanwhile."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from sayso.agent.asking import Questions, inside_tool
from sayso.agent.emitting import MAX_EMITS_PER_CALL, part_of
from sayso.agent.ledger import CallEntry
from sayso.agent.setup import Setup
from sayso.conversation.changes import PartAdded, ValueKept, unknown_outcome
from sayso.data import plain, well_formed
from sayso.errors import HookError, OutcomeUnknownError, ToolError, UnexpectedError, logger
from sayso.events import Emittable
from sayso.hooks import Question, asker
from sayso.messages import Hook, Part, ToolResult
from sayso.tools import Arguments, Tool, ToolContext, call_off_loop

MAX_RESULT_BYTES = 4_000_000
MAX_ERROR_CHARACTERS = 16_000


class _Suspend(BaseException):
    """Unwinds a reentrant tool that has a question."""


class Attempt:
    def __init__(self, entry: CallEntry, tool: Tool, setup: Setup) -> None:
        self._entry = entry
        self._tool = tool
        self._setup = setup
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._questions = Questions()
        self._question: Question | None = None
        self._steps: dict[str, asyncio.Task[Any]] = {}
        self._emitted = 0
        self._over = False

    async def run(self, arguments: Arguments) -> ToolResult | Question:
        """The tool's result, or the question that it must have answered first."""
        # The runner gives each call a task, so these are this call's alone.
        asker.set(self._ask)
        inside_tool.set(self._tool.name)
        with self._setup.tracer.call(self._entry.call) as span:
            try:
                outcome = await self._run_in_time(arguments)
            finally:
                self._over = True
                for step in self._steps.values():
                    step.cancel()
            if isinstance(outcome, ToolResult):
                span.call_ended(outcome)
        return outcome

    def emit(self, event: Emittable) -> None:
        part = part_of(event, self._entry.id)
        if threading.get_ident() == self._thread:
            self._add(part)
        else:
            self._loop.call_soon_threadsafe(self._add, part)

    async def once(self, name: str, step: Callable[[], Any]) -> Any:
        kept = self._entry.call.kept or {}
        if name in kept:
            return plain(kept[name])
        if name not in self._steps or self._steps[name].done():
            if self._question or self._over:
                raise _Suspend
            self._steps[name] = asyncio.create_task(self._keep(name, step))
        # A question asked beside this step unwinds the tool, and the step must still be kept.
        return plain(await asyncio.shield(self._steps[name]))

    async def _keep(self, name: str, step: Callable[[], Any]) -> Any:
        value = plain(await call_off_loop(step))
        self._entry.ledger.record(ValueKept(call_id=self._entry.id, name=name, value=value))
        await self._entry.ledger.save()
        return value

    async def _run_in_time(self, arguments: Arguments) -> ToolResult | Question:
        base, name = self._setup.ctx, self._tool.name
        ctx = ToolContext(base.principal, base.thread_id, base.context, self._entry.id, self)
        seconds = min(self._tool.timeout, self._setup.budget.left)
        try:
            async with asyncio.timeout(seconds) as limit:
                try:
                    return _success(name, await self._tool.run(arguments.values, ctx))
                finally:
                    if self._question and self._steps:
                        await asyncio.wait(self._steps.values())
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # sys.exit too: a tool must not take its run down.
            if limit.expired():
                return unknown_outcome(f"it had not finished after {seconds:.3g} seconds")
            return self._question or _result_of(name, error)

    async def _ask(self, question: Question) -> Any:
        if not self._tool.reentrant:
            raise HookError(
                f"{self._tool.name} called ai.hook, but a function can't be frozen between "
                "requests. Mark the tool reentrant=True, so that it may start again after the "
                "answer, and wrap its earlier steps in ctx.once."
            )
        found = self._questions.recall(question, self._entry.hooks)
        if found is None or isinstance(found, Hook):
            self._question = question
            raise _Suspend
        return found

    def _add(self, part: Part) -> None:
        self._emitted += 1
        if self._emitted == MAX_EMITS_PER_CALL + 1:
            logger.warning("%s emitted too many events; the rest are dropped", self._tool.name)
        # A thread can outlive its timeout, and a reentrant tool emits again at each start.
        if self._over or self._emitted > MAX_EMITS_PER_CALL or self._is_repeat(part):
            return
        self._entry.ledger.record(PartAdded(message_id=self._entry.step.id, part=part))
        self._entry.ledger.save_soon()

    def _is_repeat(self, part: Part) -> bool:
        return self._tool.reentrant and part in self._entry.step.parts


def failure(message: str) -> ToolResult:
    return ToolResult(status="error", output=_bounded(message))


def _bounded(message: str) -> str:
    cut = " [The rest is cut off.]" if len(message) > MAX_ERROR_CHARACTERS else ""
    return well_formed(message[:MAX_ERROR_CHARACTERS]) + cut


def _result_of(name: str, error: BaseException) -> ToolResult:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, asyncio.CancelledError):
        return unknown_outcome("it was cancelled")
    if isinstance(error, OutcomeUnknownError):
        return unknown_outcome(_bounded(error.message).rstrip("."))
    if isinstance(error, ToolError):
        return failure(error.message)
    return failure(UnexpectedError.logged(f"{name} failed", error).message)


def _success(name: str, value: Any) -> ToolResult:
    try:
        output = plain(value)
        size = len(to_json(output))
    except Exception as error:
        what = f"{name} did run, but its result could not be turned into JSON"
        return failure(UnexpectedError.logged(what, error).message)
    if size > MAX_RESULT_BYTES:
        return failure(
            f"{name} did run, but its result of {size:,} bytes is over the limit of "
            f"{MAX_RESULT_BYTES:,}, and was not kept."
        )
    return ToolResult(status="ok", output=output, size=size)
