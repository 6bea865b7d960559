"""What `agent.run` returns: the host of a run that has no store, and the stream of its events."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Generic, NoReturn, Self

from sayso.agent.answers import Answers
from sayso.agent.definition import Output
from sayso.agent.hooks import answerable
from sayso.agent.host import Host, Setup, Status
from sayso.agent.loop import Runnable
from sayso.agent.run import Run
from sayso.conversation.changes import Change
from sayso.conversation.closing import closing
from sayso.conversation.draft import Draft
from sayso.conversation.history import History
from sayso.conversation.replay import Replay
from sayso.errors import ConfigError
from sayso.events import Event, HookEvent, MessageEndEvent, MessageStartEvent, StreamEndEvent
from sayso.messages import Message, Settlement, Usage, Wait, finish_reason, total_usage

Checkpoint = Callable[[list[Message]], Awaitable[object]]


class Stream(Host, Generic[Output]):
    """`async with agent.run(...) as stream`, then `async for event in stream`.

    The loop runs in a task of its own, so a hook can wait while its event is being handled.
    """

    def __init__(
        self,
        agent: Runnable[Output],
        messages: Sequence[Message],
        answers: Mapping[str, Settlement],
        setup: Setup,
        *,
        defer: bool,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.reply_id = setup.reply_id
        #: How the run ended, once it has.
        self.outcome: Status | None = None
        *earlier, last = messages
        if last.reply_id is None and any(call.result is None for call in last.calls):
            last = last.model_copy(update={"reply_id": self.reply_id})
        self._history = History([*earlier, last])
        self._given = len(messages)
        self._agent = agent
        self._answers = Answers(answers, defer_all=defer, by_the_clock=True)
        self._setup = setup
        self._checkpoint = checkpoint
        #: The reply as of the last checkpoint, which is all that may be announced.
        self._saved_reply = self._history.reply(self.reply_id)
        self._is_saved = True
        self._drafts: dict[str, Draft] = {}
        self._changed = asyncio.Event()
        self._error: Exception | None = None
        self._block = ExitStack()
        self._run: Run | None = None
        self._task: asyncio.Task[None] | None = None
        self._events: AsyncIterator[Event] | None = None

    @property
    def messages(self) -> list[Message]:
        """The whole history, to save. It is true at any moment, after an error too."""
        return self._history.messages

    @property
    def pending(self) -> list[Wait]:
        return list(self._history.pending.values())

    @property
    def usage(self) -> Usage:
        """The tokens of this run alone."""
        return total_usage(self._history.all[self._given :])

    @property
    def text(self) -> str:
        """The text of the reply's last step."""
        return self._history.last_text(self.reply_id)

    @property
    def output(self) -> Output | None:
        """The final answer as the agent's `output` model, or None while there is none."""
        return self._agent.output_in(self.text) if self.outcome == "done" else None

    def stop(self) -> None:
        """Start nothing more. The model is cut off, and running calls are left to finish."""
        if self._run:
            self._run.stop()

    async def save(self, changes: list[Change]) -> None:
        reply, self._is_saved = self._history.reply(self.reply_id), False
        if self._checkpoint:
            await self._checkpoint(self.messages)
        self._saved_reply, self._is_saved = reply, True
        self._changed.set()

    def hear(self, draft: Draft) -> None:
        self._drafts[draft.id] = draft
        self._changed.set()

    async def __aenter__(self) -> Self:
        self._block.enter_context(answerable(self._history, self._answers))
        self._run = Run(self._agent, self._history, self._answers, self, self._setup)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._block:
            if self._run and self._task and not self._task.done():
                self._run.stop(cancel_calls=isinstance(error, asyncio.CancelledError))
                await asyncio.wait([self._task])
                if self._error and error is None:
                    raise self._error

    def __aiter__(self) -> AsyncIterator[Event]:
        if self._run is None:
            raise _not_entered()
        self._events = self._events or self._stream(self._run)
        return self._events

    def __await__(self) -> NoReturn:
        raise _not_entered()

    def __enter__(self) -> NoReturn:
        raise _not_entered()

    __iter__ = __exit__ = __enter__

    async def _drive(self, run: Run) -> None:
        if not self._saved_reply:
            for change in closing(self._history, "the user sent a new message", lambda id: True):
                change.apply(self._history)
                self._is_saved = False
        status, self._error, unsaved = await run.drive()
        try:
            if unsaved or not self._is_saved:
                await self.save(unsaved)
        except Exception as error:
            self._error = self._error or error
        self.outcome = "error" if self._error else status

    async def _stream(self, run: Run) -> AsyncIterator[Event]:
        replay = Replay()
        for _ in (*replay.advance(self._saved_reply, {}), *replay.finish(resumes=True)):
            pass  # The caller has had these from an earlier run.
        saved_waits = set(self._history.pending)
        yield MessageStartEvent(message_id=self.reply_id)
        task = self._task = asyncio.create_task(self._drive(run))
        task.add_done_callback(lambda _: self._changed.set())
        await asyncio.sleep(0)
        for wait in self.pending:
            if wait.hook_id in saved_waits:
                # Still unanswered. The caller may answer it now; if not, it stays deferred.
                yield HookEvent(hook=wait)
                self._answers.defer(wait.hook_id)
        while True:
            has_ended = task.done()
            self._changed.clear()
            for event in list(replay.advance(self._saved_reply, self._drafts)):
                yield event
            if has_ended:
                break
            await self._changed.wait()
        await task
        if self._error:
            raise self._error
        for event in replay.finish(resumes=self.outcome == "handoff"):
            yield event
        yield MessageEndEvent(finish_reason=finish_reason(self._saved_reply), usage=self.usage)
        yield StreamEndEvent()


def _not_entered() -> ConfigError:
    return ConfigError(
        "Use `async with agent.run(...) as stream:`, and then `async for event in stream:`."
    )
