"""What people are shown of a thread. Each person sees only what is meant for them."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict, cast

from sayso.conversation.calls import Call, brief, calls_of
from sayso.conversation.grants import Grant, grants
from sayso.errors import SaysoError
from sayso.ids import iso
from sayso.messages import ApprovalWait, Message, Part, QuestionWait, ToolResult, Wait
from sayso.messages.parts import ResultStatus
from sayso.messages.remember import Remember
from sayso.principal import Principal
from sayso.threads import access, guests
from sayso.threads.ballots import Vote
from sayso.threads.like_calls import LikeCalls
from sayso.threads.records import Failure
from sayso.threads.state import SomeWait, Thread


class VoteView(TypedDict):
    by: str
    at: str
    granted: bool | None
    reason: str | None
    edited: bool
    remember: bool
    data: Any


class CallView(TypedDict):
    tool: str
    input: dict[str, Any]
    outcome: ResultStatus | None
    at: str
    #: Present on a call that still waits to start.
    open: NotRequired[bool]


class AgentView(TypedDict):
    name: str
    task: str


class ApprovalView(TypedDict):
    """An approval or a question. docs/http.md describes each field."""

    id: str
    kind: str
    status: str
    tool: str
    call_id: str | None
    description: str | None
    input: dict[str, Any] | None
    details: dict[str, Any] | None
    schema: dict[str, Any] | None
    thread_id: str
    requested_by: str
    requested_at: str
    role: str | None
    count: int
    expires_at: str | None
    votes: list[VoteView]
    voided_votes: list[VoteView]
    outcome: ResultStatus | None
    earlier_calls: list[CallView]
    earlier_calls_omitted: int
    agents: list[AgentView]
    remember: dict[str, Any] | None
    refusal: dict[str, Any] | None
    #: After a decision: False if it came once the others had settled the matter.
    counted: NotRequired[bool]


class GrantView(TypedDict):
    id: str
    call_id: str | None
    tool: str
    agents: list[str]
    #: The arguments that must stay as they were approved, and those that may differ.
    input: dict[str, Any]
    vary: list[str]
    uses_left: int
    #: What is left of each total.
    left: dict[str, float]
    by: list[str]
    expires_at: str


class View:
    """A thread as one person may see it. Whatever a route or a protocol shows comes from here.

    With no person it shows everything: for notices, and for inbox entries, which only those who
    may decide can read.
    """

    def __init__(self, thread: Thread, person: Principal | None) -> None:
        self.thread = thread
        self.person = person
        self.is_owners = person is not None and thread.is_owned_by(person)
        self.is_guests = self.is_owners and person is not None and person.is_guest
        self._like_calls = LikeCalls(thread.history)

    def messages(self, messages: Sequence[Message]) -> list[Message]:
        """With the decisions that no run has acted on yet filled in."""
        shown = (
            m for m in messages if m.role == "assistant" or (m.is_prompt and not m.parent_call_id)
        )
        return [self._message(message) for message in shown]

    def approval(self, wait: Wait) -> ApprovalView:
        whole = self._approval(wait)
        if not self.is_guests:
            return whole
        by_them = [self.thread.is_owned_by(vote.cast.by) for vote in self.thread.ballot(wait).votes]
        return cast(ApprovalView, guests.shown_approval(whole, wait, by_them))

    def result_of(self, wait: Wait) -> ToolResult | None:
        """That of the call which waits, once it has one."""
        if wait.tool_call_id is None:
            return None
        call = self.thread.history.call(wait.tool_call_id)
        return guests.shown_result(call) if self.is_guests else call.part.result

    def _approval(self, wait: Wait) -> ApprovalView:
        thread, current, result = self.thread, self._wait(wait), self.result_of(wait)
        ballot = thread.ballot(wait)
        earlier, omitted = self._like_calls.of(wait, access.seen_up_to(thread, wait, self.person))
        above = map(thread.history.call, thread.history.ancestors(wait.hook_id)[::-1])
        bounds = wait.remember if isinstance(wait, ApprovalWait) else None
        return {
            "id": current.hook_id,
            "kind": wait.kind,
            "status": status_of(thread, wait),
            "tool": wait.label,
            "call_id": wait.tool_call_id,
            "description": wait.description,
            "input": current.input,
            "details": current.metadata,
            "schema": wait.payload_schema if isinstance(wait, QuestionWait) else None,
            "thread_id": thread.id or "",
            "requested_by": thread.owner.id,
            "requested_at": iso(wait.asked_at),
            "role": wait.role,
            "count": wait.count,
            "expires_at": iso(wait.expires_at) if wait.expires_at else None,
            "votes": [_vote_view(vote) for vote in ballot.votes],
            "voided_votes": [_vote_view(vote) for vote in ballot.voided],
            "outcome": result.status if result else None,
            "earlier_calls": [call_view(call, brief=True) for call in earlier],
            "earlier_calls_omitted": omitted,
            "agents": [{"name": call.part.name, "task": call.input["task"]} for call in above],
            "remember": _bounds_view(bounds) if bounds else None,
            "refusal": wait.refusal if isinstance(wait, QuestionWait) else None,
        }

    def waits(self) -> list[dict[str, Any]]:
        """All that the thread waits for, in any of its replies."""
        return [
            {
                "id": self.thread.as_decided(wait).hook_id,
                "kind": wait.kind,
                "tool": None if self.is_guests and not guests.is_theirs(wait) else wait.label,
                "call_id": wait.tool_call_id,
                "message_id": self.thread.history.step_of(wait.hook_id).reply_id,
                "role": None if self.is_guests else wait.role,
                "expires_at": wait.expires_at and iso(wait.expires_at),
            }
            for wait in self.thread.undecided()
        ]

    def grants(self, now: float) -> list[GrantView]:
        """Those that are in force."""
        live = (each for each in grants(self.thread.history) if each.id not in self.thread.revoked)
        return [self.grant(each) for each in live if each.expires_at > now and not self.is_guests]

    def grant(self, grant: Grant) -> GrantView:
        return {
            "id": grant.id,
            "call_id": grant.wait.tool_call_id,
            "tool": grant.wait.label,
            "agents": self.thread.history.agents_of(grant.id),
            "input": brief(grant.fixed),
            "vary": list(grant.bounds.vary),
            "uses_left": grant.uses_left,
            "left": {name: float(grant.left(name)) for name in grant.bounds.total},
            "by": [vote.cast.by.id for vote in self.thread.ballot(grant.wait).votes],
            "expires_at": iso(grant.expires_at),
        }

    def reply_metadata(self, steps: Sequence[Message]) -> dict[str, Any]:
        """What a client can't tell from the protocol's parts. Approvals are keyed by their call."""
        thread = self.thread
        approvals = {
            wait.tool_call_id if wait.kind == "approval" else wait.hook_id: {
                **self.approval(wait),
                "input": None,  # The part has it.
                **self._powers(wait),
            }
            for step in steps
            for wait in step.hooks
            if wait.asks_people and not (self.is_guests and wait.role)
        }
        outcomes = {
            call.id: call.result.status
            for step in (self.messages(steps) if self.is_guests else steps)
            for call in step.calls
            if call.result and call.result.status != "ok"
        }
        calls = (call for step in steps for call in calls_of(step)) if thread.history.grants else ()
        reply_id = steps[0].reply_id if steps and self.is_owners else None
        facts = {
            "approvals": approvals,
            "outcomes": outcomes,
            "granted": {call.id: call.grant_id for call in calls if call.grant_id},
            "reports": [call_id for call_id, id in thread.reports.items() if id == reply_id],
        }
        return {name: value for name, value in facts.items() if value}

    def error(self, error: SaysoError) -> SaysoError:
        return guests.shown_error(error) if self.is_guests else error

    def failure(self, failure: Failure) -> dict[str, str]:
        error = self.error(SaysoError(failure.message, code=failure.code))
        return {"code": error.code, "message": error.message}

    def removed_calls(self) -> list[CallView]:
        """The gated calls that had started in turns which have since been cut."""
        return [
            call_view(call, brief=True)
            for call in ([] if self.is_guests else self._like_calls.removed())
        ]

    def _powers(self, wait: Wait) -> dict[str, bool]:
        thread, person = self.thread, self.person
        may_vote = person is not None and access.may_vote(thread, person, wait)
        may_edit = person is not None and may_vote and access.may_edit(thread, person, wait)
        return {"may_decide": may_vote, "may_edit": may_edit}

    def _message(self, message: Message) -> Message:
        message = message.with_parts([self._part(part) for part in message.parts])
        is_limited = self.is_guests and message.role == "assistant"
        return guests.shown_step(message, self._request) if is_limited else message

    def _request(self, shown: Wait) -> dict[str, Any]:
        wait = access.any_wait(self.thread, shown.hook_id)
        result = self.result_of(wait)
        return {
            "id": wait.hook_id,
            "status": status_of(self.thread, wait),
            "outcome": result and result.status,
        }

    def _part(self, part: Part) -> Part:
        if part.type == "tool-call" and part.secret and (part.expects_callback or not part.result):
            return part.model_copy(update={"secret": None})
        return self._wait(part) if part.type == "hook" else part

    def _wait(self, wait: SomeWait) -> SomeWait:
        current = self.thread.as_decided(wait)
        if wait.kind == "approval" and current.resolution and "approvers" in current.resolution:
            # The votes say who decided. These also have their roles.
            resolution = {k: v for k, v in current.resolution.items() if k != "approvers"}
            current = current.model_copy(update={"resolution": resolution})
        if self.person and not access.sees_details(self.thread, self.person, wait):
            current = current.model_copy(update={"metadata": None})
        return current


def call_view(call: Call, *, brief: bool = False) -> CallView:
    result = call.part.result
    view: CallView = {
        "tool": call.part.name,
        "input": call.brief_input if brief else call.input,
        "outcome": result.status if result else None,
        "at": iso(call.part.started_at or call.step.created_at),
    }
    return view if result or call.has_begun else {**view, "open": True}


def status_of(thread: Thread, wait: Wait) -> str:
    if verdict := thread.ballot(wait).verdict:
        return verdict.status
    return "pending" if wait.status == "pending" else "superseded"


def _bounds_view(bounds: Remember) -> dict[str, Any]:
    totals = {name: float(most) for name, most in bounds.total.items()}
    return {**dict(bounds), "vary": list(bounds.vary), "total": totals}


def _vote_view(vote: Vote) -> VoteView:
    cast = vote.cast
    return {
        "by": cast.by.id,
        "at": iso(vote.at),
        "granted": cast.granted,
        "reason": cast.reason,
        "edited": cast.input is not None,
        "remember": bool(cast.remember),
        "data": cast.data,
    }
