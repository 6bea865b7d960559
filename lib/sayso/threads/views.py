"""What people are shown of a thread. Each person sees only what is meant for them."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from sayso.conversation.calls import Call
from sayso.ids import iso
from sayso.messages import Message, QuestionWait, ToolResult, Wait
from sayso.messages.parts import ResultStatus
from sayso.principal import Principal
from sayso.threads import access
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
    data: Any


class CallView(TypedDict):
    tool: str
    input: dict[str, Any]
    outcome: ResultStatus | None
    at: str
    #: Present on a call that still waits to start.
    open: NotRequired[bool]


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


class View:
    """A thread as one person may see it. Whatever a route or a protocol shows comes from here.

    With no person it shows everything: for notices, and for inbox entries, which only those who
    may decide can read.
    """

    def __init__(self, thread: Thread, person: Principal | None) -> None:
        self.thread = thread
        self.person = person
        self.is_owners = person is not None and thread.is_owned_by(person)
        self._like_calls = LikeCalls(thread.history)

    def messages(self, messages: Sequence[Message]) -> list[Message]:
        """With the decisions that no run has acted on yet filled in."""
        return [self._message(each) for each in messages if each.role in ("user", "assistant")]

    def approval(self, wait: Wait) -> ApprovalView:
        thread, current, result = self.thread, self._wait(wait), result_of(self.thread, wait)
        ballot = thread.ballot(wait)
        earlier, omitted = self._like_calls.of(wait, thread.history.position_of(wait.hook_id))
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
        }

    def reply_metadata(self, steps: Sequence[Message]) -> dict[str, Any]:
        """What a client can't tell from the protocol's parts. Approvals are keyed by their call."""
        approvals = {
            wait.tool_call_id if wait.kind == "approval" else wait.hook_id: {
                **self.approval(wait),
                "input": None,  # The part has it.
            }
            for step in steps
            for wait in step.hooks
            if wait.asks_people
        }
        outcomes = {
            call.id: call.result.status
            for step in steps
            for call in step.calls
            if call.result and call.result.status != "ok"
        }
        return {k: v for k, v in (("approvals", approvals), ("outcomes", outcomes)) if v}

    def failure(self, failure: Failure) -> dict[str, str]:
        return {"code": failure.code, "message": failure.message}

    def removed_calls(self) -> list[CallView]:
        """The gated calls that had started in turns which have since been cut."""
        return [call_view(call, brief=True) for call in self._like_calls.removed()]

    def _message(self, message: Message) -> Message:
        return message.with_parts([self._wait(p) if p.type == "hook" else p for p in message.parts])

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


def result_of(thread: Thread, wait: Wait) -> ToolResult | None:
    return thread.history.call(wait.tool_call_id).part.result if wait.tool_call_id else None


def status_of(thread: Thread, wait: Wait) -> str:
    if verdict := thread.ballot(wait).verdict:
        return verdict.status
    return "pending" if wait.status == "pending" else "superseded"


def _vote_view(vote: Vote) -> VoteView:
    cast = vote.cast
    return {
        "by": cast.by.id,
        "at": iso(vote.at),
        "granted": cast.granted,
        "reason": cast.reason,
        "edited": cast.input is not None,
        "data": cast.data,
    }
