"""A thread's state: the pure fold of its journal. Every transition is in `Thread.apply_record`.

    idle ── prompt ──► running ── release ──► idle, or waiting for a decision
                        │   ▲                          │
    crash, hand-off or  ▼   │ claim                    │ last vote, or expiry
    passing error ──► unfinished ◄─────────────────────┘

Only the holder of the lease changes the messages. Anyone may vote, or ask for a stop, at any time.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple, Self

from sayso.conversation import changes
from sayso.data import present
from sayso.messages import Hook, Message, last_reply, pending_hooks
from sayso.principal import Principal
from sayso.stores.base import EMPTY, Head
from sayso.threads import records
from sayso.threads.records import Batch, Caller, Ending, Failure, Record, Voted

Status = Literal["idle", "running", "waiting", "unfinished"]
NoticeType = Literal[
    "approval.asked",
    "approval.decided",
    "approval.expired",
    "approval.withdrawn",
    "call.unknown",
    "turn.ended",
]


class Vote(NamedTuple):
    record: Voted
    at: float


class Verdict(NamedTuple):
    status: Literal["approved", "denied", "expired", "answered"]
    #: What the hook will hold, once a run has taken it in.
    resolution: Any


_EXPIRED = Verdict("expired", {"granted": False, "expired": True})


class Ballot(NamedTuple):
    """The votes on one hook."""

    #: Those that count: an edit voids the ones before it.
    votes: tuple[Vote, ...] = ()
    edited_input: dict[str, Any] | None = None
    revision: int = 0
    #: Once there is one, it never changes.
    verdict: Verdict | None = None

    def with_vote(self, hook: Hook, vote: Vote) -> "Ballot":
        cast = vote.record
        if hook.kind != "approval":
            return Ballot((vote,), verdict=Verdict("answered", cast.data))
        is_edit = cast.input is not None
        votes = (vote,) if is_edit else (*self.votes, vote)
        edited = cast.input if is_edit else self.edited_input
        if cast.granted and len(votes) < hook.count:
            return Ballot(votes, edited, self.revision + is_edit)
        resolution = present(granted=cast.granted, reason=cast.reason, input=edited)
        verdict = Verdict("approved" if cast.granted else "denied", resolution)
        return Ballot(votes, edited, self.revision, verdict)

    def vote_of(self, person: Principal) -> Voted | None:
        return next((cast for cast, _ in self.votes if cast.by.identity == person.identity), None)

    @property
    def answer(self) -> Any:
        """For `resolve_hook`. The run checks a grant against the rule once more."""
        assert self.verdict is not None
        if self.verdict.status != "approved":
            return self.verdict.resolution
        proof = {"approvers": [cast.by for cast, _ in self.votes], "decided_at": self.votes[-1].at}
        return {**self.verdict.resolution, **proof}


class OwedNotice(NamedTuple):
    type: NoticeType
    #: The id of a hook, call or reply.
    subject: str
    at: float


_NO_VOTES = Ballot()
_CONTAINERS = {list, dict}


class Thread:
    """Once a journal has published one, it never changes: the next is made from a copy."""

    def __init__(self) -> None:
        self.head = EMPTY
        #: None until the first prompt, and again once deleted.
        self.id: str | None = None
        self.caller: Caller | None = None
        self.messages: list[Message] = []
        #: What regenerating and editing have removed. Its approvals can still be looked up.
        self.cut: list[Message] = []
        #: The reply to each prompt, by the prompt's id.
        self.replies: dict[str, str] = {}
        self.reply_id: str | None = None
        self.ballots: dict[str, Ballot] = {}
        self.lease: records.Claimed | None = None
        #: How many changes the lease's holder has stored, which makes a repeated save harmless.
        self.changes_saved = 0
        self.stopping = False
        #: How the last turn ended. None from a claim until its release.
        self.ending: Ending | None = None
        #: No client of the owner's saw how it ended.
        self.unwatched = False
        #: By reply id.
        self.failures: dict[str | None, Failure] = {}
        self.ratings: dict[str, tuple[records.Rated, float]] = {}
        self.sweeps_without_progress = 0
        self.notices: dict[str, OwedNotice] = {}
        self.trace: str | None = None
        self.title = ""
        self.prompted_at = self.used_at = 0.0
        #: The journal ends in this, so what precedes it may not have been erased yet.
        self.tombstone: records.Deleted | None = None

    @property
    def owner(self) -> Principal:
        assert self.caller is not None
        return self.caller.principal

    @property
    def reply(self) -> list[Message]:
        return last_reply(self.messages)

    def ballot(self, hook: Hook) -> Ballot:
        return self.ballots.get(hook.hook_id, _NO_VOTES)

    def undecided(self) -> list[Hook]:
        return [hook for hook in pending_hooks(self.reply) if not self.ballot(hook).verdict]

    def decided(self, messages: Sequence[Message]) -> dict[str, Ballot]:
        """The decisions that these messages have not acted on, by hook id."""
        ballots = ((hook.hook_id, self.ballot(hook)) for hook in pending_hooks(messages))
        return {id: ballot for id, ballot in ballots if ballot.verdict}

    def current_input(self, hook: Hook) -> dict[str, Any] | None:
        edited = self.ballot(hook).edited_input
        return hook.input if edited is None else edited

    def index_of(self, prompt_id: str) -> int | None:
        if prompt_id not in self.replies:
            return None
        return next(n for n, m in enumerate(self.messages) if (m.id, m.role) == (prompt_id, "user"))

    def find(self, id: str, likely: Message | None = None) -> tuple[Message, Any] | None:
        """The hook or call with this id, and its step, in the history or cut from it."""
        for messages in ([likely] if likely else [], self.messages, self.cut):
            try:
                at, _, part = changes.locate(messages, id)
            except LookupError:
                continue
            return messages[at], part
        return None

    def steps_of(self, reply_id: str | None) -> list[Message]:
        if reply_id == self.reply_id:
            return self.reply
        return [m for m in chain(self.messages, self.cut) if m.reply_id == reply_id]

    def up_to_reply_of(self, hook: Hook) -> list[Message]:
        """The conversation that led to a hook, and the rest of that reply. Nothing later."""
        found = self.find(hook.hook_id)
        assert found is not None
        reply_id = found[0].reply_id
        is_cut = reply_id not in self.replies.values()
        messages = self.cut if is_cut else self.messages
        ours = [at for at, message in enumerate(messages) if message.reply_id == reply_id]
        return messages[max(ours[0] - 1, 0) if is_cut else 0 : ours[-1] + 1]

    def is_leased_by(self, holder: str) -> bool:
        """A lease that has run out still holds, until another takes it."""
        return self.lease is not None and self.lease.lease == holder

    @property
    def owes_work(self) -> bool:
        if self.lease or self.ending in ("handoff", "interrupted"):
            return True
        return bool(self.decided(self.reply))

    def status(self, now: float) -> Status:
        if self.lease and self.lease.until > now:
            return "running"
        if self.owes_work:
            return "unfinished"
        return "waiting" if self.ending == "waiting" else "idle"

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {
            name: value.copy() if type(value) in _CONTAINERS else value
            for name, value in vars(self).items()
        }
        return twin

    def apply(self, position: int, batch: Batch) -> None:
        self.tombstone = None
        for index, record in enumerate(batch.records):
            self.apply_record(record, batch.at)
            if batch.notify and (owed := self._notice_of(record, batch.at)):
                self.notices[f"ntc{batch.token}{index}"] = owed
        self.head = Head(position, batch.token)

    def apply_record(self, record: Record, at: float) -> None:
        match record.type:
            case "message" | "part" | "settled" | "started" | "held" | "kept" | "ended":
                self._change(record)
            case "claimed":
                self._claim(record)
            case "released":
                self._release(record, at)
            case "voted":
                hook = changes.locate(self.messages, record.hook_id)[2]
                assert isinstance(hook, Hook)
                self.ballots[hook.hook_id] = self.ballot(hook).with_vote(hook, Vote(record, at))
                self.sweeps_without_progress, self.used_at = 0, at
            case "expired":
                ballot = self.ballots.get(record.hook_id, _NO_VOTES)
                self.ballots[record.hook_id] = ballot._replace(verdict=_EXPIRED)
            case "prompted":
                self._prompt(record, at)
            case "opened":
                self.id = record.thread_id
            case "caller":
                self.caller = record
            case "cut":
                self._cut(record.message_id)
            case "stop":
                self.stopping = True
            case "rated":
                self.ratings[record.reply_id] = (record, at)
            case "notified":
                self.notices = {id: n for id, n in self.notices.items() if id not in record.ids}
            case "deleted":
                Thread.__init__(self)
                self.tombstone, self.used_at = record, at
            case "late" | "erased":
                pass

    def _change(self, change: changes.Change) -> None:
        change.apply(self.messages)
        self.changes_saved += 1
        if changes.is_progress(change):
            self.sweeps_without_progress = 0

    def _claim(self, record: records.Claimed) -> None:
        if not self.is_leased_by(record.lease):
            self.changes_saved = 0
        self.lease, self.ending = record, None
        self.sweeps_without_progress += bool(record.by_sweep)
        self.failures.pop(self.reply_id, None)

    def _release(self, record: records.Released, at: float) -> None:
        self.lease, self.stopping, self.ending = None, False, record.ending
        self.trace, self.used_at = record.trace or self.trace, at
        self.unwatched = bool(record.unwatched)
        if record.failure:
            self.failures[self.reply_id] = record.failure

    def _prompt(self, record: records.Prompted, at: float) -> None:
        if not self.replies:
            self.title = " ".join(record.message.text[:200].split())[:80]
        self.messages.append(record.message)
        self.reply_id = self.replies[record.message.id] = record.reply_id
        # Nobody drives the new reply yet. A lease that is still here has run out.
        self.lease, self.stopping, self.ending = None, False, "handoff"
        self.trace, self.sweeps_without_progress = None, 0
        self.prompted_at = self.used_at = at

    def _cut(self, prompt_id: str) -> None:
        at = self.index_of(prompt_id)
        assert at is not None
        removed = self.messages[at:]
        # Notes tell the model of gated calls that ran, and no cut may hide those.
        self.messages[at:] = [message for message in removed if message.role == "note"]
        self.cut += [message for message in removed if message.role != "note"]
        for message in removed:
            self.replies.pop(message.id, None)

    def _notice_of(self, record: Record, at: float) -> OwedNotice | None:
        match record:
            case changes.PartAdded(part=Hook(hook_id=id)):
                kind: NoticeType = "approval.asked"
            case records.Voted(hook_id=id) if self.ballots[id].verdict:
                kind = "approval.decided"
            case records.Expired(hook_id=id):
                kind = "approval.expired"
            case changes.HookSettled(hook_id=id, status="cancelled"):
                kind = "approval.withdrawn"
            case changes.CallEnded(call_id=id, result=result) if result.status == "unknown":
                return OwedNotice("call.unknown", id, at)
            case records.Released(unwatched=True, ending="done" | "failed") if self.reply_id:
                return OwedNotice("turn.ended", self.reply_id, at)
            case _:
                return None
        hook = changes.locate(self.messages, id)[2]
        is_for_people = isinstance(hook, Hook) and hook.kind != "client"
        return OwedNotice(kind, id, at) if is_for_people else None
