"""A thread's state: the pure fold of its journal. Every transition is in `fold.py`.

    idle ── prompt ──► running ── release ──► idle, or waiting
                        │   ▲                          │
    crash, hand-off or  ▼   │ claim                    │ last vote, or expiry
    passing error ──► unfinished ◄─────────────────────┘

While there is a lease, only its holder changes the history. Anyone may vote, or ask for a stop,
at any time.

A turn works on the last reply, or else on the calls that earlier replies left waiting when the chat
went on. When such a call ends, a later reply reports it. `next_work` says which of these is owed.
"""

from collections.abc import Callable
from typing import Literal, Self, TypeVar

from sayso.conversation.history import History
from sayso.messages import Message, Settlement, ToolResult, Wait
from sayso.principal import Principal
from sayso.stores.base import EMPTY
from sayso.threads import records
from sayso.threads.ballots import NO_VOTES, Ballot
from sayso.threads.keys import approval_id
from sayso.threads.marks import Spent
from sayso.threads.records import Caller, Ending, Failure, Mark, OwedNotice

Status = Literal["idle", "running", "waiting", "unfinished"]

Work = Literal["reply", "earlier", "report"]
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
        #: The weight of its journal, and the bytes of its big values.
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
        #: The verdicts that no run has taken in yet, by the id of the wait.
        self.decided: dict[str, Settlement] = {}
        #: The first result that came by callback, by the id of its call.
        self.callbacks: dict[str, ToolResult] = {}
        #: The calls that have a late result in the audit trail.
        self.late: frozenset[str] = frozenset()
        #: The ids of grants that have been ended.
        self.revoked: frozenset[str] = frozenset()
        #: The calls of earlier replies have work to do that no verdict shows, as after a hand-off.
        self.owes_earlier = False
        #: The calls of earlier replies that have ended, and that the model has not been told of.
        self.unreported: list[str] = []
        #: The later reply that told of each such call, by the call's id.
        self.reports: dict[str, str] = {}
        #: The last reply is a later reply.
        self.is_reporting = False
        self.lease: records.Claimed | None = None
        #: How many changes the lease's holder has stored, which makes a repeated save harmless.
        self.changes_saved = 0
        self.stopping = False
        #: How the last turn ended. None from a claim until its release.
        self.ending: Ending | None = None
        #: The replies that were stopped.
        self.stopped: frozenset[str] = frozenset()
        #: No client of the owner's saw how it ended.
        self.unwatched = False
        #: By reply id. Under None is that of the last turn for earlier replies.
        self.failures: dict[str | None, Failure] = {}
        self.ratings: dict[str, tuple[records.Rated, float]] = {}
        #: The turns in a row that nobody asked for, and that got nothing done.
        self.vain_tries = 0
        self.notices: dict[str, OwedNotice] = {}
        #: By a step's or wait's id, the reply in which /v1 told of it afterwards.
        self.delivered: dict[str, str] = {}
        self.trace: str | None = None
        self.title = ""
        self.prompted_at = self.used_at = 0.0
        #: At most `USE_SECONDS` before `used_at`.
        self.used_since = 0.0
        #: What it has left in the lists across threads, and how many of those are stored there.
        self.marks: list[Mark] = []
        self.marked = 0
        self.spent = Spent()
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

    @property
    def last_id(self) -> str | None:
        return self.id or (self.deleted.thread_id if self.deleted else None)

    @property
    def is_metered(self) -> bool:
        return bool(self.caller.metered if self.caller else self.deleted and self.deleted.spent)

    def carried_into(self, tombstone: records.Deleted) -> records.Deleted:
        """With what must outlast the thread, so that its entries and values can still be found."""
        owner = self.last_owner
        carried = {
            "owner": owner.bare if owner else tombstone.owner,
            "thread_id": None if tombstone.whole else self.last_id,
            "marks": tuple(self.marks),
            "marked": self.marked,
            "spent": tuple(self.spent) if self.is_metered and not tombstone.whole else None,
        }
        return tombstone.model_copy(update=carried)

    def is_owned_by(self, person: Principal) -> bool:
        return self.caller is not None and self.owner.identity == person.identity

    def ballot(self, wait: Wait) -> Ballot:
        return self.ballots.get(wait.hook_id, NO_VOTES)

    def undecided(self) -> list[Wait]:
        return [wait for id, wait in self.history.pending.items() if id not in self.decided]

    @property
    def open_ids(self) -> list[str]:
        """Those of every open call and pending wait."""
        return [*self.history.open_calls, *self.history.pending]

    def is_in_last_reply(self, id: str) -> bool:
        return self.history.step_of(id).reply_id == self.reply_id

    def is_being_stopped(self, wait: Wait) -> bool:
        """A turn has been asked to stop, and will withdraw this."""
        is_for_earlier = bool(self.lease and self.lease.earlier)
        return self.stopping and self.is_earlier(wait.hook_id) == is_for_earlier

    def scope(self, *, is_earlier: bool) -> Callable[[str], bool]:
        """Picks the calls and waits of a turn: those of earlier replies, or of the last."""
        return self.is_earlier if is_earlier else self.is_in_last_reply

    def is_earlier(self, id: str) -> bool:
        return not self.is_in_last_reply(id)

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
    def next_work(self) -> Work | None:
        """What the next turn is to do. A call that has just been decided comes first."""
        if any(map(self.is_earlier, self.decided)):
            return "earlier"
        if self.owes_reply:
            return "reply"
        if self.owes_earlier and any(map(self.is_earlier, self.history.open_calls)):
            return "earlier"
        return "report" if self.unreported and not self._waits_for_its_owner else None

    @property
    def is_replying(self) -> bool:
        """The last reply is under way, whether or not an instance is at work on it."""
        return self.ending in ("handoff", "interrupted") or bool(self.lease and not self.ending)

    @property
    def owes_reply(self) -> bool:
        return self.is_replying or any(map(self.is_in_last_reply, self.decided))

    @property
    def owes_work(self) -> bool:
        return self.lease is not None or self.next_work is not None

    @property
    def _waits_for_its_owner(self) -> bool:
        """A later reply would push the last one, and what it asks of the owner, out of reach."""
        last = (wait for id, wait in self.history.pending.items() if self.is_in_last_reply(id))
        return any(not wait.needs_others or wait.tool_call_id is None for wait in last)

    def status(self, now: float) -> Status:
        if self.lease and self.lease.until > now:
            return "running"
        if self.owes_work:
            return "unfinished"
        return "waiting" if self.history.pending else "idle"

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = fields = vars(self).copy()
        for name in _CHANGED_IN_PLACE:
            fields[name] = fields[name].copy()
        return twin

    def position_of(self, message: Message) -> int:
        """In `history.all`. An edit has the id of the prompt that it replaces, and a later time."""
        if not message.is_prompt:
            return self.history.position_of_step(message)
        messages, at = self.history.all, self.prompts[message.id]
        while messages[at].id != message.id or messages[at].created_at != message.created_at:
            at -= 1
        return at


_CHANGED_IN_PLACE = [
    name for name, value in vars(Thread()).items() if isinstance(value, list | dict | History)
]
