"""What one completion tells: the thread's news, the steps that the client lacks, and the waits."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sayso import events
from sayso.errors import SaysoError
from sayso.events import Event
from sayso.messages import Wait, total_usage
from sayso.protocols.openai import CompletionRequest
from sayso.protocols.openai.asides import Aside
from sayso.protocols.openai.hooks import is_asked_of_clients
from sayso.protocols.openai.retractions import Retractions
from sayso.threads import access, guests
from sayso.threads.keys import split_approval_id
from sayso.threads.plans import noting
from sayso.threads.records import Delivered
from sayso.threads.views import View
from sayso.threads.watch import Watch
from sayso.web.completions.news import News, Piece, ending_of


class Contents:
    """Picks and adds to a watch's events. With `is_typed`, the text must stay one JSON answer."""

    def __init__(self, watch: Watch, asked: CompletionRequest, *, is_typed: bool) -> None:
        self.watch = watch
        self.asked = asked
        self._is_typed = is_typed
        self._retractions = Retractions(whole_steps=is_typed)
        thread, history = watch.journal.state, watch.journal.state.history
        answered = [access.any_wait(thread, id) for id in asked.answers]
        had = {history.step_of(history.root_of(wait.hook_id)).id for wait in answered}
        steps = history.model_steps(watch.reply_id)
        #: Events are skipped until this many steps have begun, since the client has those.
        self._skips = 1 + max((n for n, step in enumerate(steps, 1) if step.id in had), default=0)
        #: The position of the first message whose tokens this request counts.
        self._since = min((access.seen_up_to(thread, w, thread.owner) for w in answered), default=0)
        #: The ids of the news and of the calls' results that it has told.
        self._told: set[str] = set()
        self._before = [] if asked.answers else self._news().before()
        self._delivered: tuple[str, ...] = ()

    @property
    def view(self) -> View:
        return View(self.watch.journal.state, self.watch.person)

    @property
    def withheld(self) -> set[str]:
        """The waits that the client has answered and can't settle. To ask again would loop."""
        thread = self.watch.journal.state
        waits = {wait.hook_id: wait for wait in thread.undecided()}
        named = ((id, waits.get(split_approval_id(id)[0])) for id in self.asked.call_ids)
        return {
            id for id, wait in named if wait and not access.may_vote(thread, thread.owner, wait)
        }

    def agents_of(self, wait: Wait) -> list[Any]:
        if wait.agent is None:
            return []
        view = self.view
        return view.approval(access.any_wait(view.thread, wait.hook_id))["agents"]

    def of(self, burst: Iterable[Event]) -> list[Event]:
        return self._retractions.without(self._of(burst))

    async def note_delivery(self) -> None:
        """If this fails, the next completion only tells the same news again."""
        delivered = Delivered(ids=self._delivered, reply_id=self.watch.reply_id)
        if delivered.ids:
            with suppress(SaysoError):
                await self.watch.journal.commit(lambda write: noting.delivered(write, delivered))

    def _of(self, burst: Iterable[Event]) -> Iterator[Event]:
        for event in burst:
            if type(event) is events.TextChunkEvent:
                yield from () if self._skips else (event,)
            elif type(event) is events.MessageStartEvent:
                yield from (event, *map(_notice, self.asked.notices))
                for piece in self._before:
                    yield from self._tell(piece, is_foreign=True)
            elif type(event) is events.MessageEndEvent:
                yield from self._end(event)
            else:
                self._skips -= bool(self._skips) and type(event) is events.StepStartEvent
                yield from self._other(event)

    def _other(self, event: Event) -> Iterator[Event]:
        """The client has the step that it is answering, and lacks only how its calls ended."""
        match event:
            case events.ToolOutputEvent() if self._skips <= 1:
                self._told.add(event.tool_call_id)
                yield event
            case events.DataEvent(data_type="request", data={"id": str(id)}) if self._skips <= 1:
                yield from self._request_to_staff(id)
            case events.DataEvent() | events.ToolOutputEvent() if self._skips:
                pass
            case _:
                yield event

    def _request_to_staff(self, wait_id: str) -> Iterator[Event]:
        view = self.view
        call_id = access.any_wait(view.thread, wait_id).tool_call_id if view.is_guests else None
        text = call_id and ending_of(view.thread.history.call(call_id), for_a_guest=True)
        if call_id and text and call_id not in self._told:
            self._told.add(call_id)
            yield Aside(text=text)

    def _end(self, end: events.MessageEndEvent) -> Iterator[Event]:
        history, reply_id = self.watch.journal.state.history, self.watch.reply_id
        news, reason = self._news(), end.finish_reason
        if reason == "interrupted" and news.untold_ends():
            reason = "stop"  # It is the later reply that is unfinished, and an aside says so.
        if reason not in ("error", "interrupted"):
            for piece in news.after():
                yield from self._tell(piece, is_foreign=piece.reply_id not in news.chain)
            yield from self._untold_ends(news)
            yield from self._waits(news)
            pieces = (*self._before, *news.own(), *news.after())
            self._delivered = tuple({piece.id: None for piece in pieces if not news.told_in(piece)})
        positions = (at for at in history.positions_of(reply_id) if at >= self._since)
        usage = total_usage(history.all[at] for at in positions)
        yield end.model_copy(update={"finish_reason": reason, "usage": usage})

    def _tell(self, piece: Piece, *, is_foreign: bool) -> Iterator[Event]:
        if piece.id in self._told:
            return
        self._told.add(piece.id)
        if self._is_typed and is_foreign:
            yield _notice(piece.text)
        elif piece.is_aside:
            yield Aside(text=piece.text)
        else:
            yield from (events.StepStartEvent(), events.TextChunkEvent(content=piece.text))

    def _untold_ends(self, news: News) -> Iterator[Event]:
        yield from (Aside(text=sentence) for sentence in news.never_told())
        for call in news.untold_ends():
            id = next((wait.hook_id for wait in news.waits_within(call)), call.id)
            text = f"{news.name_of(call)} has ended, and the agent has yet to tell how."
            yield Aside(text=text, waits_for=id)

    def _waits(self, news: News) -> Iterator[Event]:
        """The open waits that the reply's own events don't tell of."""
        view, withheld, asking = self.view, self.withheld, None
        for step, wait in news.waits():
            id = view.thread.as_decided(wait).hook_id
            if view.is_guests and not guests.is_theirs(wait):
                state = "waits for staff" if wait.role else "is under way"
                yield Aside(text=f"Your request {state}.", waits_for=id)
                continue
            # A request can continue only one reply, so ask about one reply's waits at a time.
            is_asked = is_asked_of_clients(wait) and id not in withheld
            asking = asking or (step.reply_id if is_asked else None)
            if step.reply_id != self.watch.reply_id and (not is_asked or step.reply_id == asking):
                shown = view.messages([step])[0].hooks
                yield from (events.HookEvent(hook=each) for each in shown if each.hook_id == id)

    def _news(self) -> News:
        view = self.view
        return News(view.thread, self.watch.reply_id, for_a_guest=view.is_guests)


def _notice(text: str) -> Event:
    return events.DataEvent(data_type="notice", data={"message": text})
