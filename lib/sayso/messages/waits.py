"""What a call can wait for. The public API and the stored format call a wait a "hook".

Each kind says here who may settle it, with what, and what its expiry means. The rest of Sayso
asks the wait, so lists, notices, expiry, Stop and the audit trail are written once for all kinds.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field, StrictBool

from sayso.data import Data
from sayso.errors import HookError
from sayso.ids import now
from sayso.messages.parts import ToolResult, unknown_outcome
from sayso.messages.remember import Remember
from sayso.messages.seconds import DAY
from sayso.principal import Principal
from sayso.schemas import check_schema

WaitStatus = Literal["pending", "resolved", "expired", "cancelled"]

#: How long a call waits for its callback, unless it says otherwise.
CALLBACK_SECONDS = DAY


class Settlement(NamedTuple):
    """How a wait ends: with a resolution, or without one."""

    status: WaitStatus
    resolution: Any = None


class Wait(Data):
    type: Literal["hook"] = "hook"
    hook_id: str
    kind: str
    #: The tool's name, or the question's label.
    label: str
    status: WaitStatus = "pending"
    asked_at: float
    #: None for a question that a loop asks.
    tool_call_id: str | None = None
    #: The name of the sub-agent that asks, if one does.
    agent: str | None = None
    description: str | None = None
    #: The validated arguments, if the call can't start without this wait.
    input: dict[str, Any] | None = None
    #: An approval's details, or a question's metadata.
    metadata: dict[str, Any] | None = None
    role: str | None = None
    count: int = 1
    expires_at: float | None = None
    resolution: Any = None

    #: People settle it, so it is in their inboxes, in notices and in the audit trail.
    asks_people: ClassVar[bool] = True

    #: What the model is told of a call that still waits for this, when the chat has gone on.
    waits_for: ClassVar[str] = "for someone's answer"

    @property
    def needs_others(self) -> bool:
        """The owner alone can't settle it, so the chat goes on meanwhile."""
        return self.role is not None or self.count > 1

    def has_expired(self, at: float) -> bool:
        return self.expires_at is not None and self.expires_at <= at

    def may_settle(self, person: Principal, owner: Principal | None) -> bool:
        """`owner` is the person whose conversation this is."""
        is_owner = owner is not None and person.identity == owner.identity
        if owner is not None and person.tenant != owner.tenant:
            return False
        if self.role:
            # One id under two sign-ins may well be one person.
            return person.holds(self.role) and (owner is None or person.id != owner.id)
        return is_owner or person.holds("reviewer")

    @abstractmethod
    def accept(self, answer: Any, owner: Principal | None) -> Any:
        """The resolution to keep for this answer. Raises if it can't settle this wait."""

    def on_expiry(self) -> Settlement:
        return Settlement("expired")

    def call_result(self) -> ToolResult | None:
        """The result that its resolution or expiry gives the call. None if the call goes on."""
        return None

    @abstractmethod
    def result_if_closed(self, cause: str) -> ToolResult:
        """The result of a call that is closed here, and goes no further."""


class ToolApproval(Data):
    """The answer to an approval."""

    granted: StrictBool
    reason: str | None = None
    #: Arguments to run with, in place of those that were shown.
    input: dict[str, Any] | None = None
    #: Who decided. A rule with a role or a count is checked against them.
    approvers: tuple[Principal, ...] = ()
    #: When, in seconds since the epoch, if not just now. An expiry is checked against it.
    decided_at: float | None = None
    expired: bool = False
    #: Also allow more calls like this one, if the rule offers that.
    remember: StrictBool = False


class ApprovalWait(Wait, defer_build=False):
    """A person must agree before the call starts. Its resolution is a `ToolApproval`, as JSON."""

    kind: Literal["approval"] = "approval"
    tool_version: str | None = None
    #: The bounds of a grant, if its voters may make one, and the tool as that grant would cover it.
    remember: Remember | None = None
    fingerprint: str | None = None
    waits_for = "for approval, and has not run"

    @property
    def granted(self) -> bool:
        return self.status == "resolved" and self.resolution["granted"]

    @property
    def edited_input(self) -> dict[str, Any] | None:
        return self.resolution.get("input") if self.granted else None

    def accept(self, answer: Any, owner: Principal | None) -> Any:
        approval = ToolApproval.model_validate(answer)
        if approval.granted and self.has_expired(approval.decided_at or now()):
            return self.on_expiry().resolution
        if approval.granted and not self.is_met_by(approval.approvers, owner):
            who = f"with the role {self.role!r}, other than the one who asked" if self.role else ""
            raise HookError(
                f"{self.label} needs approval by {self.count} {who or 'distinct people'}, and "
                "this resolution shows fewer. Pass them as ToolApproval(approvers=...)."
            )
        if approval.remember and not (self.remember and approval.granted):
            raise HookError(f"{self.label} offers no grant, and only a yes could make one.")
        if approval.remember and approval.decided_at is None:
            approval = approval.model_copy(update={"decided_at": now()})
        return approval.model_dump(mode="json", exclude_defaults=True)

    def is_met_by(self, approvers: Sequence[Principal], owner: Principal | None) -> bool:
        counted = {each.identity for each in approvers if self.may_settle(each, owner)}
        return not self.needs_others or len(counted) >= self.count

    def on_expiry(self) -> Settlement:
        return Settlement("resolved", {"granted": False, "expired": True})

    def call_result(self) -> ToolResult | None:
        if self.granted:
            return None
        if self.resolution.get("expired"):
            expired = "The approval for this call expired, so it was not run."
            return ToolResult(status="expired", output=expired)
        reason = self.resolution.get("reason")
        because = f" Their reason: {reason}" if reason else ""
        denied = f"The approver denied this call, so it was not run.{because}"
        return ToolResult(status="denied", output=denied)

    def result_if_closed(self, cause: str) -> ToolResult:
        if self.granted:
            told = f"This call was approved but was not run, because {cause}."
            return ToolResult(status="not-run", output=told)
        told = f"Superseded before a decision, and not run: {cause}."
        return ToolResult(status="superseded", output=told)


class QuestionWait(Wait, defer_build=False):
    """A tool or a loop has asked for typed data, with `ai.hook`."""

    kind: Literal["question"] = "question"
    #: The JSON schema of the answer.
    payload_schema: dict[str, Any] | None = None
    #: The module and name of its pydantic model, whose own validators may refuse more.
    payload_name: str | None = None
    #: If it is asked again because they did: the `data` that they refused, and why, in `fields`.
    refusal: dict[str, Any] | None = None

    def accept(self, answer: Any, owner: Principal | None) -> Any:
        check_schema(f"Invalid answer to {self.label}", answer, self.payload_schema or {})
        return answer

    def result_if_closed(self, cause: str) -> ToolResult:
        told = f"This call ran as far as its question {self.label!r}, and then {cause}."
        return ToolResult(status="error", output=told)


class ClientWait(Wait, defer_build=False):
    """The owner's client runs the tool. Its resolution is a `ToolResult`, as JSON."""

    kind: Literal["client"] = "client"
    asks_people = False

    def may_settle(self, person: Principal, owner: Principal | None) -> bool:
        return owner is not None and person.identity == owner.identity

    def accept(self, answer: Any, owner: Principal | None) -> Any:
        return ToolResult.model_validate(answer).model_dump(exclude_none=True)

    def call_result(self) -> ToolResult:
        return ToolResult.model_validate(self.resolution)

    def result_if_closed(self, cause: str) -> ToolResult:
        told = f"The client had not returned this call's result when {cause}."
        return ToolResult(status="error", output=told)


class _WaitForNobody(Wait):
    """No person settles it, and the call has started."""

    asks_people = False

    @property
    def needs_others(self) -> bool:
        return True

    def may_settle(self, person: Principal, owner: Principal | None) -> bool:
        return False

    def result_if_closed(self, cause: str) -> ToolResult:
        return unknown_outcome(f"while it waited, {cause}")


class CallbackWait(_WaitForNobody, defer_build=False):
    """The tool has returned `Later`. Its resolution is a `ToolResult`, as JSON."""

    kind: Literal["callback"] = "callback"
    waits_for = "for the result of the job that it has started"

    def accept(self, answer: Any, owner: Principal | None) -> Any:
        """The answer is a `ToolResult`, or else the output itself."""
        is_result = isinstance(answer, ToolResult)
        result = answer if is_result else ToolResult(status="ok", output=answer)
        return result.model_dump(exclude_none=True)

    def call_result(self) -> ToolResult:
        if self.status == "expired":
            return unknown_outcome("its result did not come in time")
        return ToolResult.model_validate(self.resolution)


class TimeWait(_WaitForNobody, defer_build=False):
    """The tool has called `ctx.sleep`. It ends by expiring, and the call goes on."""

    kind: Literal["time"] = "time"
    waits_for = "for a time, in the middle of its work"

    def accept(self, answer: Any, owner: Principal | None) -> Any:
        return None

    def on_expiry(self) -> Settlement:
        return Settlement("resolved")


AnyWait = Annotated[
    ApprovalWait | QuestionWait | ClientWait | CallbackWait | TimeWait, Field(discriminator="kind")
]
