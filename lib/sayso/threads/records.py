"""What a journal holds. This is the stored format: see docs/format.md before changing it."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from sayso.conversation.changes import Change
from sayso.data import Data
from sayso.errors import NewerFormatError, UnreadableThreadError
from sayso.messages import Message, ToolResult
from sayso.messages.message import FORMAT as FORMAT
from sayso.principal import Principal

#: After `handoff` and `interrupted`, the turn is owed another try. `failed` would fail again.
Ending = Literal["done", "waiting", "handoff", "stopped", "interrupted", "failed"]


NoticeType = Literal[
    "approval.asked",
    "approval.decided",
    "approval.expired",
    "approval.withdrawn",
    "call.unknown",
    "grant.made",
    "grant.used",
    "grant.revoked",
    "turn.ended",
]


class Opened(Data):
    type: Literal["opened"] = "opened"
    thread_id: str


class Caller(Data):
    """The owner as of their last request. Turns run as this, whoever resumes them."""

    type: Literal["caller"] = "caller"
    principal: Principal
    context: dict[str, Any] | None = None
    #: They have a limit of tokens a day, so the thread lists what it uses.
    metered: bool | None = None


class Prompted(Data):
    """A reply begins: to a user's message, or to a note that calls have ended."""

    type: Literal["prompted"] = "prompted"
    message: Message
    reply_id: str


class Cut(Data):
    """The history now ends before this prompt."""

    type: Literal["cut"] = "cut"
    message_id: str


class Voted(Data):
    """`granted` on an approval, and `data` on any other wait."""

    type: Literal["voted"] = "voted"
    hook_id: str
    by: Principal
    granted: bool | None = None
    reason: str | None = None
    #: The arguments, if the voter edited them, and the rule's details for those.
    input: dict[str, Any] | None = None
    details: dict[str, Any] | None = None
    data: Any = None
    remember: bool | None = None


class CalledBack(Data):
    """A call's result has come. Its wait may not have begun yet."""

    type: Literal["callback"] = "callback"
    hook_id: str
    call_id: str
    result: ToolResult


class Withdrawn(Data):
    """The owner took one wait back."""

    type: Literal["withdrawn"] = "withdrawn"
    hook_id: str


class Revoked(Data):
    type: Literal["revoked"] = "revoked"
    grant_id: str
    by: Principal


class Expired(Data):
    type: Literal["expired"] = "expired"
    hook_id: str


class Claimed(Data):
    """Takes the lease, or renews it."""

    type: Literal["claimed"] = "claimed"
    lease: str
    until: float
    #: Nobody asked for this turn, so it counts as one of the few tries.
    by_sweep: bool | None = None
    #: The turn is for the calls of earlier replies, and not for the last reply.
    earlier: bool | None = None


class StopAsked(Data):
    type: Literal["stop"] = "stop"


class Failure(Data):
    code: str
    message: str


class Released(Data):
    type: Literal["released"] = "released"
    ending: Ending
    failure: Failure | None = None
    #: No client of the owner's was following the turn.
    unwatched: bool | None = None
    trace: str | None = None
    #: As in the claim.
    earlier: bool | None = None


class LateResult(Data):
    """From a fenced instance or a late callback. It reaches the audit trail, not the history."""

    type: Literal["late"] = "late"
    call_id: str
    tool: str
    gated: bool
    result: ToolResult


class Rated(Data):
    type: Literal["rated"] = "rated"
    reply_id: str
    rating: Literal["up", "down"]
    comment: str | None = None


class Notified(Data):
    type: Literal["notified"] = "notified"
    ids: tuple[str, ...]


class Delivered(Data):
    """A /v1 completion for this reply has told of these steps and waits."""

    type: Literal["delivered"] = "delivered"
    ids: tuple[str, ...]
    reply_id: str


class Read(Data):
    """Someone other than the owner read the conversation."""

    type: Literal["read"] = "read"
    by: Principal


class Listed(Data):
    """Changes nothing. Its write brings a thread of format 1 into today's lists."""

    type: Literal["listed"] = "listed"


class Mark(NamedTuple):
    """An entry that one batch has left in a list that reaches across threads."""

    kind: Literal["audit", "usage", "decided"]
    at: float
    position: int
    #: The voter's source and id.
    voter: tuple[str, str] | None = None
    #: Input, output and cached tokens, by model.
    usage: dict[str, list[int]] | None = None


class NoticeFacts(Data):
    tenant: str | None = None
    owner: str
    thread_id: str
    data: dict[str, Any]


class OwedNotice(Data):
    type: NoticeType
    #: The id of a wait, call or reply.
    subject: str
    at: float
    #: Once its thread is deleted. Until then they are read from the thread, at delivery.
    facts: NoticeFacts | None = None


class Deleted(Data):
    """The tombstone. It is a batch of its own, and nothing before it is read again."""

    type: Literal["deleted"] = "deleted"
    #: Format 1 kept neither of these two.
    owner: Principal | None = None
    thread_id: str | None = None
    audit: tuple[dict[str, Any], ...] = ()
    #: Those that the thread still owed, by id.
    notices: dict[str, OwedNotice] | None = None
    #: The thread's marks, how many of them are listed, and its day and tokens if it is metered.
    marks: tuple[Mark, ...] = ()
    marked: int = 0
    spent: tuple[int, int] | None = None
    #: Retention has run out or its owner is erased, so the tombstone goes too.
    whole: bool | None = None


class Erased(Data):
    """What came before the tombstone is gone from the store."""

    type: Literal["erased"] = "erased"


Record = (
    Change
    | Opened
    | Caller
    | Prompted
    | Cut
    | Voted
    | CalledBack
    | Withdrawn
    | Revoked
    | Expired
    | Claimed
    | StopAsked
    | Released
    | LateResult
    | Rated
    | Notified
    | Delivered
    | Read
    | Listed
    | Deleted
    | Erased
)


class Batch(Data):
    """The records of one append."""

    format: Literal[1, 2]
    #: Tells a writer its own batch, and chains each batch to the one before.
    token: str
    after: str
    at: float
    #: The writer's app sends notices, so these records owe theirs.
    notify: bool | None = None
    #: The size of the big values that were stored for these records.
    value_bytes: int | None = None
    records: list[Annotated[Record, Field(discriminator="type")]]

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)

    @classmethod
    def decode(cls, position: int, stored: bytes) -> "Batch":
        try:
            return cls.model_validate_json(stored)
        except ValidationError as error:
            if any(map(_is_from_a_later_release, error.errors())):
                raise NewerFormatError(
                    "A later release of Sayso has written to this thread, and this one reads up "
                    f"to format {FORMAT}. Upgrade the deployment."
                ) from None
            raise damaged(position) from None


def weight(stored: bytes) -> int:
    """Its size towards a thread's limit. In memory, a list or object far outweighs its text."""
    return len(stored) + 40 * (stored.count(b"{") + stored.count(b"["))


def _is_from_a_later_release(problem: ErrorDetails) -> bool:
    """A higher format, or a kind of record, part or wait that this release doesn't know."""
    is_higher = problem["loc"][-1:] == ("format",) and isinstance(problem["input"], int)
    return (is_higher and problem["input"] > FORMAT) or problem["type"] == "union_tag_invalid"


def damaged(position: int) -> UnreadableThreadError:
    return UnreadableThreadError(
        f"This thread is damaged in the store, at position {position}. Other threads are not "
        "affected. Restore it from a backup, or delete it."
    )
