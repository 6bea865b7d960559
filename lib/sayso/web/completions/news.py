"""What happened while the client was away: later replies, and the rest of a reply that waited.

These clients can't reload a thread, so each piece comes in a completion, and the thread notes that.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from sayso.conversation.calls import Call, calls_of
from sayso.conversation.remarks import remark
from sayso.messages import Message, Wait
from sayso.threads import guests
from sayso.threads.state import Thread

#: Begins the id of each prompt that came through /v1.
PREFIX = "v1-"

_ENDED_UNTOLD = "has ended, but the agent did not finish telling how. Ask it."


class Piece(NamedTuple):
    """One item of news: a step's text, or the server's own sentence."""

    #: The id of the step, call or later reply that it is about.
    id: str
    text: str
    is_aside: bool
    reply_id: str


class News:
    """A thread's news, as the request for one reply gets it."""

    def __init__(self, thread: Thread, reply_id: str | None, *, for_a_guest: bool = False) -> None:
        self._thread = thread
        self._reply_id = reply_id
        self._for_a_guest = for_a_guest
        #: The prompt of each reply that has not been cut, oldest first.
        self._prompts = {reply: prompt for prompt, reply in thread.replies.items()}
        #: The calls that each later reply tells of.
        self._reported: dict[str, list[str]] = defaultdict(list)
        for call_id, later in thread.reports.items():
            if thread.history.position_of(call_id) not in thread.history.cut:
                self._reported[later].append(call_id)
        #: The reply, the later ones that tell of its calls, and those that tell of theirs.
        self.chain = [reply_id] if reply_id else []
        for later, call_ids in self._reported.items():
            if any(thread.history.step_of(id).reply_id in self.chain for id in call_ids):
                self.chain.append(later)

    def before(self) -> list[Piece]:
        """Earlier replies' news that is still untold, back to the last prompt from outside /v1."""
        earlier = list(takewhile(lambda id: id != self._reply_id, self._prompts))
        ours = list(takewhile(self._came_through_v1, reversed(earlier)))[::-1]
        cut = [id for id in self._reported if id not in self._prompts]
        pieces = self._pieces([*cut, *ours]) if self._thread.ballots else []
        return [piece for piece in pieces if self.told_in(piece) in (None, self._reply_id)]

    def own(self) -> list[Piece]:
        """The news of this reply and of its later replies."""
        return self._pieces(self.chain)

    def after(self) -> list[Piece]:
        """Its own later replies, and any others that came before the next message."""
        adjacent = takewhile(lambda id: id in self._reported, self._replies_since())
        return self._pieces(dict.fromkeys([*adjacent, *self.chain[1:]]))

    def told_in(self, piece: Piece) -> str | None:
        """The reply whose completion delivered it. None if the client has since cut that reply."""
        reply_id = self._thread.delivered.get(piece.id)
        return reply_id if reply_id in self._prompts else None

    def waits(self) -> list[tuple[Message, Wait]]:
        """Its open waits and their steps. The last reply also gets any that ask the owner."""
        thread, is_last = self._thread, all(id in self._reported for id in self._replies_since())
        waits = ((thread.history.step_of(wait.hook_id), wait) for wait in thread.undecided())
        ours = (
            (step, wait)
            for step, wait in waits
            if step.reply_id in self.chain or (is_last and not wait.needs_others)
        )
        return sorted(ours, key=lambda each: each[0].reply_id != self._reply_id)

    def untold_ends(self) -> list[Call]:
        """Its calls that have ended, and whose later reply is still to come."""
        thread = self._thread
        ids = [*thread.unreported, *self._reported.get(self.unfinished or "", ())]
        return [call for call in map(thread.history.call, ids) if call.step.reply_id in self.chain]

    def never_told(self) -> Iterator[str]:
        """A sentence for each call that its reply stopped at, if the agent will never tell of them.

        That is so once the owner has withdrawn or stopped them, and the chat has gone on.
        """
        thread = self._thread
        steps = thread.history.model_steps(self._reply_id)
        calls = calls_of(steps[-1]) if steps and self._reply_id != thread.reply_id else []
        to_be_told = {*thread.history.open_calls, *thread.unreported, *thread.reports}
        for call in calls if to_be_told.isdisjoint(call.id for call in calls) else ():
            waits = self.waits_within(call)
            if waits and not ending_of(call, for_a_guest=self._for_a_guest):
                is_withdrawn = waits[-1].status == "cancelled"
                yield f"{self.name_of(call)} {'was withdrawn.' if is_withdrawn else _ENDED_UNTOLD}"

    def name_of(self, call: Call) -> str:
        return "Your request" if self._for_a_guest else call.part.name

    def waits_within(self, call: Call) -> list[Wait]:
        """Its own, and those of its sub-agent's calls."""
        tree = (call, *self._thread.history.calls_inside(call.id))
        return [wait for each in tree for wait in each.waits]

    @property
    def unfinished(self) -> str | None:
        """The last reply, if it is a later one that is not yet written."""
        thread = self._thread
        is_over = not thread.is_replying and thread.ending != "failed"
        return thread.reply_id if thread.is_reporting and not is_over else None

    def _replies_since(self) -> list[str]:
        return list(takewhile(lambda id: id != self._reply_id, reversed(self._prompts)))[::-1]

    def _came_through_v1(self, reply_id: str) -> bool:
        return reply_id in self._reported or self._prompts[reply_id].startswith(PREFIX)

    def _pieces(self, reply_ids: Iterable[str]) -> list[Piece]:
        finished = (id for id in reply_ids if id != self.unfinished or id == self._reply_id)
        return [piece for id in finished for piece in self._pieces_of(id)]

    def _pieces_of(self, reply_id: str) -> Iterator[Piece]:
        thread, history = self._thread, self._thread.history
        for id in self._reported.get(reply_id, ()):
            yield from self._endings([history.call(id), *history.calls_inside(id)], reply_id)
        is_news = reply_id in self._reported
        # Format 1 kept no note of what was delivered.
        for step in (step for step in history.reply(reply_id) if step.format > 1):
            if is_news and _is_part_of_the_answer(step):
                yield Piece(step.id, step.text, False, reply_id)
            if any(map(self._was_settled_elsewhere, step.hooks)):
                is_news = True
                roots = ((call, history.root_of(call.id)) for call in calls_of(step))
                yield from self._endings(
                    [call for call, root in roots if root not in thread.reports], reply_id
                )
        if reply_id in self._reported and self._was_given_up(reply_id):
            names = dict.fromkeys(self.name_of(history.call(id)) for id in self._reported[reply_id])
            text = " ".join(f"{name} {_ENDED_UNTOLD}" for name in names)
            yield Piece(reply_id, text, True, reply_id)

    def _was_given_up(self, later: str) -> bool:
        """Whether a later reply failed, was stopped or said nothing, and won't be tried again."""
        thread = self._thread
        steps = thread.history.model_steps(later)
        is_silent = not any(step.is_open or _is_part_of_the_answer(step) for step in steps)
        has_failed = later in thread.failures or later in thread.stopped
        return later != self.unfinished and (has_failed or is_silent)

    def _endings(self, calls: Iterable[Call], reply_id: str) -> Iterator[Piece]:
        for call in calls:
            text = ending_of(call, for_a_guest=self._for_a_guest)
            if text and any(map(self._was_settled_elsewhere, call.waits)):
                yield Piece(call.id, text, True, reply_id)

    def _was_settled_elsewhere(self, wait: Wait) -> bool:
        ballot = self._thread.ballot(wait)
        if ballot.verdict is None:
            return False
        is_by_vote = ballot.verdict.status not in ("expired", "superseded") and ballot.votes
        return not (is_by_vote and self._thread.is_owned_by(ballot.votes[-1].cast.by))


def ending_of(call: Call, *, for_a_guest: bool) -> str | None:
    """What the user must learn of a call, whatever the model says."""
    if for_a_guest:
        shown = guests.shown_result(call) if any(wait.role for wait in call.waits) else None
        return f"Your request to staff has ended. {shown.output}" if shown else None
    result = call.part.result
    return f"{call.part.name}: {result.output}" if result and result.status == "unknown" else None


def _is_part_of_the_answer(step: Message) -> bool:
    is_own = step.role == "assistant" and not step.parent_call_id
    is_asked_again = step.finish_reason == "interrupted" or remark("invalid_output") in step.parts
    return is_own and bool(step.text) and not is_asked_again
