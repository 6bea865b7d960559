"""One run of an agent's loop, and the stream of its events."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from sayso.agent.asking import Asking
from sayso.agent.budget import step_too_long
from sayso.agent.call import Workbench
from sayso.agent.context import Context
from sayso.agent.ledger import Halt, Ledger, Outcome
from sayso.agent.setup import Setup
from sayso.conversation.changes import closing
from sayso.conversation.replay import Replay
from sayso.data import invalid
from sayso.errors import ConfigError, ModelError, UnexpectedError
from sayso.events import Event, HookEvent, MessageEndEvent, MessageStartEvent, StreamEndEvent
from sayso.hooks import asker
from sayso.ids import new_id
from sayso.messages import (
    Hook,
    Message,
    Usage,
    finish_reason,
    last_reply,
    open_calls,
    pending_hooks,
    total_usage,
)

if TYPE_CHECKING:
    from sayso.agent.agent import Agent


class _OutOfTime(Halt):
    """The deadline came in the middle of something."""


class Run:
    """`async with agent.run(...) as stream`, then `async for event in stream`.

    The loop runs in a task of its own, so a hook can wait while its event is being handled.
    """

    def __init__(self, agent: "Agent", messages: Sequence[Message], setup: Setup) -> None:
        if not messages:
            raise ConfigError("agent.run needs at least one message, such as ai.user_message(...).")
        self.reply_id = messages[-1].reply_id or setup.reply_id or new_id("msg")
        #: How the run ended, once it has.
        self.outcome: Outcome | None = None
        self._changed = asyncio.Event()
        self.ledger = Ledger(
            messages, setup.checkpoint, self._changed.set, caller_saves_the_end=setup.saves_the_end
        )
        self._agent = agent
        self._setup = setup
        self._given = len(messages)
        self._calls: dict[str, asyncio.Task[Halt | None]] = {}
        #: Around the loop, while it runs. Its end is the deadline, or a stop.
        self._limit: asyncio.Timeout | None = None
        self._task: asyncio.Task[Outcome] | None = None
        self._events: AsyncIterator[Event] | None = None

    @property
    def messages(self) -> list[Message]:
        """The whole history, to save. It is true at any moment, after an error too."""
        return list(self.ledger.messages)

    @property
    def pending(self) -> list[Hook]:
        return pending_hooks(last_reply(self.ledger.messages))

    @property
    def usage(self) -> Usage:
        """The tokens of this run alone."""
        return total_usage(self.ledger.messages[self._given :])

    @property
    def text(self) -> str:
        """The text of the reply's last step."""
        steps = [m for m in last_reply(self.ledger.messages) if m.role == "assistant"]
        return steps[-1].text if steps else ""

    @property
    def output(self) -> Any:
        """The final answer as the agent's `output` model, or None while there is none."""
        return self._parsed() if self.outcome == "done" else None

    def _parsed(self) -> Any:
        if self._agent.output is None:
            return None
        try:
            return self._agent.output.model_validate_json(self.text)
        except ValidationError as error:
            problem = invalid(f"The answer doesn't fit {self._agent.output.__name__}", error)
            raise ModelError(problem.message, code="invalid_output") from None

    def stop(self) -> None:
        """Start nothing more. The model is cut off, and running calls are left to finish."""
        self.ledger.stopped = True
        self._asking.answers.defer()
        # A checkpoint is not cut off. The loop sees the stop when that returns.
        if self._limit and not self._limit.expired() and not self.ledger.is_saving:
            self._limit.reschedule(0)

    async def __aenter__(self) -> Self:
        self._asking = Asking(self.ledger, self._setup)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if self._task and not self._task.done():
                self.stop()
                if isinstance(error, asyncio.CancelledError):
                    for call in self._calls.values():
                        call.cancel()
                await asyncio.wait([self._task])
                if self.ledger.failure and error is None:
                    raise self.ledger.failure
        finally:
            self._asking.answers.close()

    def __aiter__(self) -> AsyncIterator[Event]:
        self._events = self._events or self._stream()
        return self._events

    async def drive(self) -> Outcome:
        """Run the loop to its next stop, for a caller that wants no events. Errors are kept."""
        ledger = self.ledger
        try:
            await self._loop()
            halt = None
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            halt = self._halt_for(error)
        self._asking.answers.defer()
        while running := [call for call in self._calls.values() if not call.done()]:
            await asyncio.wait(running)
        outcome = self._conclude(halt)
        await ledger.close()
        self.outcome = "error" if ledger.failure else outcome
        return self.outcome

    async def _loop(self) -> None:
        setup, token = self._setup, asker.set(None)
        limit = asyncio.timeout_at(setup.budget.deadline)
        try:
            async with limit:
                self._limit = limit
                self._take_up()
                self.ledger.check()
                tools, instructions = await self._agent.offer(setup.ctx)
                bench = Workbench(tools, setup, self.ledger, self._asking, self._calls)
                on_output = setup.on_output or self._changed.set
                context = Context(self._agent, bench, instructions, self.reply_id, on_output)
                asker.set(context.ask)
                await self._agent.loop(context)
        except (TimeoutError, asyncio.CancelledError):
            if limit.expired():
                raise _OutOfTime("handoff") from None
            raise
        finally:
            self._limit = None
            asker.reset(token)

    def _halt_for(self, error: BaseException) -> Halt:
        if halt := error if isinstance(error, Halt) else Halt.of([error]):
            return halt
        if not isinstance(error, Exception):
            error = UnexpectedError.logged("The agent's loop was cut short", error)
        return self.ledger.fail(error)

    def _conclude(self, halt: Halt | None) -> Outcome:
        ledger = self.ledger
        if halt is None:
            ledger.record(*closing(last_reply(ledger.messages), "the agent's loop ended"))
            try:
                self._parsed()
            except ModelError as error:
                ledger.fail(error)
            return "done"
        if ledger.stopped:
            return "stopped"
        if isinstance(halt, _OutOfTime) and self._setup.budget.fresh:
            ledger.fail(step_too_long())
        return halt.outcome

    def _take_up(self) -> None:
        """Apply the answers registered for saved hooks, and close what a new prompt passed over."""
        messages = self.ledger.messages
        if messages[-1].reply_id is None and self._setup.reply_id is None:
            if open_calls(messages[-1:]):
                messages[-1] = messages[-1].model_copy(update={"reply_id": self.reply_id})
            else:
                self.ledger.record(*closing(messages, "the user sent a new message"))
        for hook in self.pending:
            self._asking.resume(hook)

    async def _stream(self) -> AsyncIterator[Event]:
        ledger, replay = self.ledger, Replay()
        for _ in replay.advance(ledger.saved_reply, {}):
            pass  # The caller has had these from an earlier run.
        deferred = {hook.hook_id for hook in self.pending}
        yield MessageStartEvent(message_id=self.reply_id)
        task = self._task = asyncio.create_task(self.drive())
        task.add_done_callback(lambda _: self._changed.set())
        await asyncio.sleep(0)
        for hook in self.pending:
            if hook.hook_id in deferred:
                # Still unanswered. The caller may answer it now; if not, it stays deferred.
                yield HookEvent(hook=hook)
                self._asking.answers.defer(hook.hook_id)
        while True:
            ended = task.done()
            self._changed.clear()
            for event in list(replay.advance(ledger.saved_reply, ledger.drafts)):
                yield event
            if ended:
                break
            await self._changed.wait()
        await task
        if ledger.failure:
            raise ledger.failure
        for event in replay.finish(resumes=self.outcome == "handoff"):
            yield event
        reason = finish_reason(ledger.saved_reply)
        yield MessageEndEvent(finish_reason=reason, usage=self.usage)
        yield StreamEndEvent()
