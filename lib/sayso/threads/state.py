"""A thread's state: the pure fold of its journal. Every transition is in `Thread.apply`.

    idle ── prompt ──► running ── release ──► idle, or waiting
                        │   ▲                          │
    crash, hand-off or  ▼   │ claim                    │ last vote, or expiry
    passing error ──► unfinished ◄─────────────────────┘

While there is a lease, only its holder changes the history. Anyone may vote, or ask for a stop,
at any time.
"""

from typing import Literal, Self, TypeVar

from sayso.conversation import changes
from sayso.conversation.history import History
from sayso.messages import Message, Settlement, Wait
from sayso.principal import Principal
from sayso.stores.base import EMPTY, Head
from sayso.threads import records
from sayso.threads.ballots import NO_VOTES, Ballot, Verdict, Vote
from sayso.threads.keys import approval_id
from sayso.threads.records import Batch, Caller, Ending, Failure, NoticeType, OwedNotice, Record

Status = Literal["idle", "running", "waiting", "unfinished"]

SomeWait = TypeVar("SomeWait", bound=Wait)

#: A thread moves on the list of last use at most this often.
USE_SECONDS = 3600


class Thread:
    """Once a journal has published one, it never changes: the next is made from a copy."""

    def __init__(self) -> None:
        self.head = EMPTY
        #: That of the last batch.
        self.format: int = records.FORMAT
        #: The token of the last tombstone. It keeps the values of a thread whose id is used again
        #: apart from those that are being erased.
        self.life = ""
        #: The stored bytes of its journal, and of its big values.
        self.size = self.value_bytes = 0
        #: None until the first prompt, and again once deleted.
        self.id: str | None = None
        self.caller: Caller | None = None
        self.history = History()
        #: The position of each of the user's messages, by its id.
        self.prompts: dict[str, int] = {}
        #: The reply to each prompt that has not been cut, by the prompt's id.
        self.replies: dict[str, str] = {}
        #: The last reply.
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
        #: The turns in a row that nobody asked for, and that got nothing done.
        self.vain_tries = 0
        self.notices: dict[str, OwedNotice] = {}
        self.trace: str | None = None
        self.title = ""
        self.prompted_at = self.used_at = 0.0
        #: At most `USE_SECONDS` before `used_at`.
        self.used_since = 0.0
        #: Its last deletion.
        self.deleted: records.Deleted | None = None
        #: The journal ends in this, so what precedes it may not have been erased yet.
        self.tombstone: records.Deleted | None = None

    @property
    def owner(self) -> Principal:
        assert self.caller is not None
        return self.caller.principal

    @property
    def last_owner(self) -> Principal | None:
        """Its owner, also once it is deleted."""
        if self.caller:
            return self.caller.principal
        return self.deleted.owner if self.deleted else None

    def is_owned_by(self, person: Principal) -> bool:
        return self.caller is not None and self.owner.identity == person.identity

    def ballot(self, wait: Wait) -> Ballot:
        return self.ballots.get(wait.hook_id, NO_VOTES)

    def undecided(self) -> list[Wait]:
        return [wait for wait in self.history.pending.values() if not self.ballot(wait).verdict]

    def verdicts(self) -> dict[str, Settlement]:
        """Those that no run has taken in yet, by the id of the wait."""
        found = ((id, self.ballots.get(id, NO_VOTES).verdict) for id in self.history.pending)
        return {id: verdict.settlement for id, verdict in found if verdict}

    def as_decided(self, wait: SomeWait) -> SomeWait:
        """A wait as people should see it, with its edits and its verdict."""
        ballot, update = self.ballot(wait), dict[str, object]()
        if ballot.edit:
            id = approval_id(wait.hook_id, ballot.revision)
            update.update(hook_id=id, input=ballot.edit.input)
            update.update({} if ballot.edit.details is None else {"metadata": ballot.edit.details})
        if ballot.verdict and wait.status == "pending":
            update.update(ballot.verdict.settlement._asdict())
        return wait.model_copy(update=update) if update else wait

    def is_leased_by(self, holder: str) -> bool:
        """A lease that has run out still holds, until another takes it."""
        return self.lease is not None and self.lease.lease == holder

    @property
    def owes_work(self) -> bool:
        return bool(self.lease or self.ending in ("handoff", "interrupted") or self.verdicts())

    def status(self, now: float) -> Status:
        if self.lease and self.lease.until > now:
            return "running"
        if self.owes_work:
            return "unfinished"
        return "waiting" if self.history.pending else "idle"

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {
            name: value.copy() if type(value) in (list, dict, History) else value
            for name, value in vars(self).items()
        }
        return twin

    def position_of(self, message: Message) -> int:
        """In `history.all`. An edit has the id of the prompt that it replaces, and not its time."""
        at = (
            self.prompts[message.id]
            if message.is_prompt
            else self.history.position_of_step(message)
        )
        while (self.history.all[at].id, self.history.all[at].created_at) != (
            message.id,
            message.created_at,
        ):
            at -= 1
        return at

    def fold(self, position: int, batch: Batch, size: int) -> None:
        self.begin(position, batch)
        for index, record in enumerate(batch.records):
            self.apply(record, batch, index)
        self.size += size
        self.value_bytes += batch.value_bytes or 0

    def begin(self, position: int, batch: Batch) -> None:
        self.head, self.format, self.tombstone = Head(position, batch.token), batch.format, None

    def apply(self, record: Record, batch: Batch, index: int) -> None:
        at = batch.at
        match record.type:
            case "message" | "part" | "settled" | "started" | "held" | "kept" | "ended":
                self._change(record)
            case "claimed":
                self._claim(record)
            case "released":
                self._release(record, at)
            case "voted":
                wait = self.history.wait(record.hook_id)
                self.ballots[wait.hook_id] = self.ballot(wait).with_vote(wait, Vote(record, at))
                self._use(at)
                self.vain_tries = 0
            case "expired":
                wait = self.history.wait(record.hook_id)
                verdict = Verdict("expired", wait.on_expiry())
                self.ballots[wait.hook_id] = self.ballot(wait)._replace(verdict=verdict)
            case "prompted":
                self._prompt(record, at)
            case "opened":
                self.id = record.thread_id
            case "caller":
                self.caller = record
            case "cut":
                self._cut(self.prompts[record.message_id])
            case "stop":
                self.stopping = True
            case "rated":
                self.ratings[record.reply_id] = (record, at)
            case "notified":
                self.notices = {id: n for id, n in self.notices.items() if id not in record.ids}
            case "deleted":
                self._delete(record, at)
            case "late" | "erased":
                pass
        if batch.notify and (owed := self._notice_of(record)):
            self.notices[f"ntc{batch.token}{index}"] = OwedNotice(
                type=owed[0], subject=owed[1], at=at
            )

    def _change(self, change: changes.Change) -> None:
        if change.type == "message":
            self._note_position(change.message)
        change.apply(self.history)
        self.changes_saved += 1
        if changes.is_progress(change):
            self.vain_tries = 0

    def _claim(self, record: records.Claimed) -> None:
        if not self.is_leased_by(record.lease):
            self.changes_saved = 0
        self.lease, self.ending = record, None
        self.vain_tries += bool(record.by_sweep)
        self.failures.pop(self.reply_id, None)

    def _release(self, record: records.Released, at: float) -> None:
        self.lease, self.stopping, self.ending = None, False, record.ending
        self.trace, self.unwatched = record.trace or self.trace, bool(record.unwatched)
        self._use(at)
        if record.failure:
            self.failures[self.reply_id] = record.failure

    def _prompt(self, record: records.Prompted, at: float) -> None:
        if not self.replies:
            self.title = " ".join(record.message.text[:200].split())[:80]
        self._note_position(record.message)
        self.history.add(record.message)
        self.reply_id = self.replies[record.message.id] = record.reply_id
        # Nobody drives the new reply yet. A lease that is still here has run out.
        self.lease, self.stopping, self.ending = None, False, "handoff"
        self.trace, self.vain_tries, self.prompted_at = None, 0, at
        self._use(at)

    def _note_position(self, message: Message) -> None:
        at = self.prompts.get(message.id)
        if message.is_prompt and (at is None or at in self.history.cut):
            self.prompts[message.id] = len(self.history.all)

    def _cut(self, start: int) -> None:
        self.history.cut |= frozenset(range(start, len(self.history.all)))
        for message in self.history.all[start:]:
            self.replies.pop(message.id, None)

    def _delete(self, record: records.Deleted, at: float) -> None:
        head, format = self.head, self.format
        Thread.__init__(self)
        self.head, self.format, self.tombstone, self.life = head, format, record, head.token
        self.deleted, self.notices = record, dict(record.notices or {})
        self._use(at)

    def _use(self, at: float) -> None:
        self.used_at = at
        if not 0 <= at - self.used_since <= USE_SECONDS:
            self.used_since = at

    def _notice_of(self, record: Record) -> tuple[NoticeType, str] | None:
        match record:
            case changes.PartAdded(part=Wait(hook_id=id)):
                kind: NoticeType = "approval.asked"
            case records.Voted(hook_id=id) if self.ballots[id].verdict:
                kind = "approval.decided"
            case records.Expired(hook_id=id):
                kind = "approval.expired"
            case changes.WaitSettled(hook_id=id, status="cancelled"):
                kind = "approval.withdrawn"
            case changes.CallEnded(call_id=id, result=result) if result.status == "unknown":
                return "call.unknown", id
            case records.Released(unwatched=True, ending="done" | "failed") if self.reply_id:
                return "turn.ended", self.reply_id
            case _:
                return None
        return (kind, id) if self.history.wait(id).asks_people else None
