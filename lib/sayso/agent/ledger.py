"""A run's messages, the changes made to them, and how much of that has been saved."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from sayso.conversation.changes import Change, locate
from sayso.conversation.draft import Draft
from sayso.messages import Hook, Message, ToolCallPart, last_reply, open_calls, pending_hooks

Checkpoint = Callable[[list[Message]], Awaitable[object]]
#: `waiting` is for a deferred hook, and `handoff` for want of time. Both can be resumed.
Outcome = Literal["done", "waiting", "handoff", "stopped", "error"]

_EMIT_SECONDS = 0.2
_PRECEDENCE = ("error", "stopped", "handoff", "waiting")


class Halt(BaseException):
    """Unwinds a loop or a tool that can't go on in this run. `except Exception` lets it pass."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    @classmethod
    def of(cls, errors: Iterable[BaseException]) -> "Halt | None":
        """The one that stands for several, if they are all halts. Groups are looked into."""
        halts = [cls.of(e.exceptions) if isinstance(e, BaseExceptionGroup) else e for e in errors]
        outcomes = [halt.outcome for halt in halts if isinstance(halt, Halt)]
        if not outcomes or len(outcomes) < len(halts):
            return None
        return cls(min(outcomes, key=_PRECEDENCE.index))


class Ledger:
    def __init__(
        self,
        messages: Sequence[Message],
        checkpoint: Checkpoint | None,
        wake: Callable[[], None],
        *,
        caller_saves_the_end: bool,
    ) -> None:
        self.messages = list(messages)
        self.changes: list[Change] = []
        self.drafts: dict[str, Draft] = {}
        #: The reply as of the last checkpoint: what may be announced.
        self.saved_reply = last_reply(messages)
        #: The first error that ends the run. Nothing starts after it, or after a stop.
        self.failure: Exception | None = None
        self.stopped = False
        self._checkpoint = checkpoint
        self._wake = wake
        self._caller_saves_the_end = caller_saves_the_end
        self._saved = 0
        self._saving = asyncio.Lock()
        self._soon: asyncio.Task[None] | None = None

    @property
    def is_saving(self) -> bool:
        return self._saving.locked()

    def record(self, *changes: Change) -> None:
        for change in changes:
            change.apply(self.messages)
            self.changes.append(change)

    def fail(self, error: Exception) -> Halt:
        self.failure = self.failure or error
        return Halt("error")

    async def save(self, *, unless_pausing: bool = False) -> None:
        """Checkpoint what has changed. Calls that run side by side share one checkpoint.

        `unless_pausing` leaves it to a caller that saves the end, if the run is about to end.
        """
        needed = len(self.changes)
        if self._saved == needed:
            return
        await asyncio.sleep(0)
        if unless_pausing and self._caller_saves_the_end and _is_paused(last_reply(self.messages)):
            return
        async with self._saving:
            # What has changed since is for its own maker to save, along with others.
            if self._saved >= needed:
                return
            count, messages = len(self.changes), list(self.messages)
            try:
                if self._checkpoint:
                    await self._checkpoint(messages)
            except Exception as error:
                self.fail(error)
            else:
                self._saved, self.saved_reply = count, last_reply(messages)
                self._wake()

    async def save_before_acting(self) -> None:
        self.check()
        await self.save()
        self.check()

    def check(self) -> None:
        if self.failure or self.stopped:
            raise Halt("error" if self.failure else "stopped")

    def save_soon(self) -> None:
        """What a tool emits should show before the tool ends, without a write for each."""
        if self._soon is None or self._soon.done():
            self._soon = asyncio.create_task(self._save_while_changing())

    async def close(self) -> None:
        """Nothing starts after this, not even in a task that has outlived the loop."""
        self.stopped = True
        if self._soon:
            async with self._saving:
                self._soon.cancel()
        if not self._caller_saves_the_end:
            await self.save()

    async def _save_while_changing(self) -> None:
        while self._saved < len(self.changes) and not self.failure:
            await asyncio.sleep(_EMIT_SECONDS if self._checkpoint else 0)
            await self.save()


def _is_paused(reply: list[Message]) -> bool:
    waiting = {hook.tool_call_id for hook in pending_hooks(reply)}
    return bool(waiting) and all(c.id in waiting and not c.started_at for c in open_calls(reply))


class CallEntry(NamedTuple):
    """A call as the ledger has it now."""

    ledger: Ledger
    id: str

    @property
    def step(self) -> Message:
        messages = self.ledger.messages
        return messages[locate(messages, self.id)[0]]

    @property
    def call(self) -> ToolCallPart:
        part = locate(self.ledger.messages, self.id)[2]
        assert isinstance(part, ToolCallPart)
        return part

    @property
    def hooks(self) -> list[Hook]:
        return self.step.hooks_of(self.id)

    @property
    def gate(self) -> Hook | None:
        """Its approval or, for a client's tool, the hook that waits for the result."""
        return next((hook for hook in self.hooks if hook.kind != "question"), None)
