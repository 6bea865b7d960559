"""Following a reply: the one path to a client, whichever instance is driving the turn."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence

from sayso import events, invocation
from sayso.conversation.draft import Draft
from sayso.conversation.replay import KnownStep, Replay
from sayso.errors import SaysoError, StoreError
from sayso.events import Event
from sayso.ids import now
from sayso.messages import Message, finish_reason, total_usage
from sayso.threads.journal import Journal
from sayso.threads.pace import Pace
from sayso.threads.plans.requests import Taken
from sayso.threads.previews import Link, Previewer
from sayso.threads.records import Failure
from sayso.threads.state import Thread
from sayso.threads.turn import Turn
from sayso.threads.turns import Turns
from sayso.threads.views import View

HEARTBEAT_SECONDS = 5.0

#: Each look at the store is billed, so they begin close together and spread out.
_FIRST_POLL, _LAST_POLL = 0.05, 1.0


#: What a step's draft holds besides its words. A stored step goes through `View`.
_INNER_WORKINGS = (
    events.ReasoningChunkEvent,
    events.ToolCallStartEvent,
    events.ToolInputDeltaEvent,
)


class Watch:
    """Made right after a commit or a refresh, and used within the same invocation."""

    def __init__(
        self,
        turns: Turns,
        journal: Journal,
        taken: Taken,
        known: Sequence[KnownStep] = (),
    ) -> None:
        self.journal = journal
        self.reply_id = taken.reply_id
        #: Once it has ended: whether to ask again, and what went wrong.
        self.continues = False
        self.error: SaysoError | None = None
        self.is_owners = False
        #: Why some of the request's decisions were not recorded.
        self.refusals = taken.refusals
        self.follows_all = taken.follows_all
        self._turns = turns
        self._known = known
        self.person = taken.person
        self._is_for_a_guest = self._view(journal.state).is_guests
        self._turn: Turn | None = None
        self._drafts: dict[str, Draft] = {}
        self._pace = Pace()
        self._has_left = False
        self._poll = _FIRST_POLL
        self._called = invocation.current()
        self._find_turn()

    @property
    def steps(self) -> list[Message]:
        """The reply as it is stored now."""
        thread = self.journal.state
        return self._view(thread).messages(thread.history.reply(self.reply_id))

    def wake(self) -> None:
        if self._is_driven_here():
            self._pace.soon()
        else:
            self._pace.now()

    def leave(self) -> None:
        """The reader has gone. The turn goes on."""
        self._has_left = True
        self._pace.now()

    async def wait(self) -> None:
        """Until the reply has come to a stop, or this invocation is nearly over."""
        async for _ in self._changes():
            pass

    async def events(
        self, link: Link | None = None, refusal: SaysoError | None = None
    ) -> AsyncGenerator[list[Event], None]:
        """The reply's events, in bursts. An empty burst is a heartbeat.

        If the turn has no error of its own, the events end in `refusal`.
        """
        replay, thread, steps = Replay(self._known), Thread(), list[Message]()
        burst: list[Event] = [events.MessageStartEvent(message_id=self.reply_id)]
        previewer = Previewer(self.journal, link) if link else None
        clock = asyncio.get_running_loop().time
        last_sent = clock()
        changes, self.is_owners = self._changes(), True
        try:
            async for is_over in changes:
                if is_new := thread is not self.journal.state:
                    thread = self.journal.state
                    steps = await previewer.show(thread, self.steps) if previewer else self.steps
                burst += replay.advance(steps, self._drafts)
                if is_over:
                    burst += replay.finish(resumes=self.continues or self.error is not None)
                    burst += self._ending(thread, refusal)
                elif is_new and any(map(_needs_metadata, burst)):
                    burst.append(events.MetadataEvent(metadata=self._metadata(thread)))
                if self._is_for_a_guest:
                    burst = [event for event in burst if not isinstance(event, _INNER_WORKINGS)]
                if burst or clock() - last_sent >= HEARTBEAT_SECONDS:
                    yield burst
                    burst, last_sent = [], clock()
        finally:
            await changes.aclose()

    async def _changes(self) -> AsyncGenerator[bool, None]:
        """Yields whenever there may be news, and True at the last."""
        self.journal.listeners.append(self.wake)
        if self._called:
            self._called.has_waited = True
        try:
            if self._is_driven_here():
                self._pace.soon()
                await self._pace.wait()
            while not self._has_left:
                self._find_turn()
                # Both are decided now, since the turn may end while the reader is busy.
                is_over, is_driven_here = self._conclude(), self._is_driven_here()
                yield is_over
                if is_over:
                    return
                await (self._pace.wait() if is_driven_here else self._look_elsewhere())
        finally:
            self.journal.listeners.remove(self.wake)
            if self._turn:
                self._turn.watchers.remove(self)
            self._pace.close()

    def _find_turn(self) -> None:
        """The turn that writes this reply here. It is kept once it has ended, for its drafts."""
        turn = self._turns.of(self.journal)
        if turn and turn is not self._turn and (self.follows_all or turn.reply_id == self.reply_id):
            if self._turn:
                self._turn.watchers.remove(self)
            self._turn = turn
            turn.watchers.append(self)
        if self._turn:
            self._drafts.update(self._turn.drafts if self._turn.reply_id == self.reply_id else ())
            self.error = self.error or self._turn.unsaved_because

    def _conclude(self) -> bool:
        """If there is no more to wait for, note how things stand, and return True."""
        thread = self.journal.state
        if self.error:
            return True
        is_last = thread.reply_id == self.reply_id
        if thread.lease and (self.follows_all or (is_last and thread.owes_reply)):
            self.continues = not self._is_driven_here() and self._is_out_of_time()
            return self.continues
        if failure := thread.failures.get(None if self.follows_all else self.reply_id):
            self.error = _error_of(failure)
        is_owed = thread.owes_work if self.follows_all else is_last and thread.owes_reply
        self.continues = is_owed and not self.error
        return True

    def _is_driven_here(self) -> bool:
        return self._turn is not None and self._turn.is_driving

    def _is_out_of_time(self) -> bool:
        called = self._called
        if called is None or called.deadline is None:
            return False
        left = called.deadline - asyncio.get_running_loop().time()
        return left <= called.reserve + self._poll

    async def _look_elsewhere(self) -> None:
        """Another instance has the lease. Follow the store, and take over if that instance dies."""
        pause, self._poll = self._poll, min(self._poll * 1.5, _LAST_POLL)
        await self._pace.wait(pause)
        try:
            thread = await self.journal.poll(pause)  # The thread's watchers here share one look.
            if thread.lease and thread.status(now()) == "unfinished":
                await self._turns.carry_on(self.journal)
        except SaysoError as error:
            self.error = error

    def _view(self, thread: Thread) -> View:
        """Only the owner's clients are streamed to, with the roles that they have now."""
        return View(thread, self.person or (thread.caller.principal if thread.caller else None))

    def _metadata(self, thread: Thread) -> dict[str, object]:
        return self._view(thread).reply_metadata(thread.history.reply(self.reply_id))

    def _ending(self, thread: Thread, refusal: SaysoError | None) -> Iterator[Event]:
        steps = thread.history.reply(self.reply_id)
        metadata = {**self._view(thread).reply_metadata(steps), "continue": self.continues}
        reason: str | None = finish_reason(steps)
        own_error = self.error and self._view(thread).error(self.error)
        if error := own_error or (None if self.continues else refusal):
            # A client reads nothing after an error.
            yield events.MetadataEvent(metadata=metadata)
            yield events.ErrorEvent(error_message=error.message, error_code=error.code)
            reason = "error"
        elif self.continues:
            reason = "interrupted"
        elif thread.reply_id == self.reply_id and thread.ending == "stopped":
            reason = "stopped"
            yield events.AbortEvent()
        usage = total_usage(steps)
        yield events.MessageEndEvent(finish_reason=reason, usage=usage, metadata=metadata)
        yield events.StreamEndEvent()


def _needs_metadata(event: Event) -> bool:
    if type(event) is events.ToolOutputEvent:
        return event.status != "ok"
    return type(event) is events.HookEvent


def _error_of(failure: Failure) -> SaysoError:
    kind = StoreError if failure.code == StoreError.code else SaysoError
    return kind(failure.message, code=failure.code)
