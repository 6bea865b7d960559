"""What people are shown of a thread, as JSON data."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import to_json

from sayso.conversation.calls import Call, calls_of
from sayso.ids import iso
from sayso.messages import Message, Part, QuestionWait, ToolResult, Wait
from sayso.threads.state import Thread

#: Stock `useChat` posts its whole history back, and platforms cap a request near 4 MB.
PREVIEW_OVER_BYTES = 256 * 1024
_PREVIEW_CHARACTERS = 8_000

#: From a call's id to where its whole result can be fetched.
ResultLink = Callable[[str], str]


def shown(thread: Thread, messages: Sequence[Message], link: ResultLink | None) -> list[Message]:
    """The messages with decisions not yet acted on filled in and, given a link, results cut."""
    return [_shown_message(thread, m, link) for m in messages if m.role in ("user", "assistant")]


def leading_to(thread: Thread, wait: Wait) -> list[Message]:
    """The conversation that led to a wait, and the rest of that reply. Nothing later."""
    history = thread.history
    reply = history.positions_of(history.step_of(wait.hook_id).reply_id)
    if reply[0] in history.cut:
        return history.all[reply[0] - 1 : reply[-1] + 1]
    return history.up_to(reply[-1] + 1)


def approval_view(thread: Thread, wait: Wait) -> dict[str, Any]:
    current, result = thread.as_decided(wait), result_of(thread, wait)
    asked_in = thread.history.position_of(wait.hook_id)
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
        "thread_id": thread.id,
        "requested_by": thread.owner.id,
        "requested_at": iso(wait.asked_at),
        "role": wait.role,
        "count": wait.count,
        "expires_at": wait.expires_at and iso(wait.expires_at),
        "votes": [
            {
                "by": vote.by.id,
                "at": iso(at),
                "granted": vote.granted,
                "reason": vote.reason,
                "edited": vote.input is not None,
                "data": vote.data,
            }
            for vote, at in thread.ballot(wait).votes
        ],
        "outcome": result and result.status,
        "earlier_calls": [
            call_view(call)
            for at in sorted(thread.history.cut)
            for call in started_gated_calls(thread.history.all[at])
            if at <= asked_in and call.id != wait.tool_call_id
        ],
    }


def call_view(call: Call) -> dict[str, Any]:
    return {
        "tool": call.part.name,
        "input": call.input,
        "outcome": call.part.result and call.part.result.status,
        "at": iso(call.part.started_at or call.step.created_at),
    }


def reply_metadata(thread: Thread, steps: Sequence[Message]) -> dict[str, Any]:
    """What a client can't tell from the protocol's parts. Approvals are keyed by their call."""
    approvals = {
        wait.tool_call_id if wait.kind == "approval" else wait.hook_id: {
            **approval_view(thread, wait),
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


def result_of(thread: Thread, wait: Wait) -> ToolResult | None:
    return thread.history.call(wait.tool_call_id).part.result if wait.tool_call_id else None


def started_gated_calls(step: Message) -> list[Call]:
    return [call for call in calls_of(step) if call.approval and call.has_begun]


def previewed(call_id: str, result: ToolResult, link: ResultLink | None) -> ToolResult:
    if link is None or (result.size or 0) <= PREVIEW_OVER_BYTES:
        return result
    text = result.output if isinstance(result.output, str) else to_json(result.output).decode()
    preview = {
        "truncated": True,
        "bytes": result.size,
        "preview": text[:_PREVIEW_CHARACTERS],
        "url": link(call_id),
    }
    return ToolResult(status=result.status, output=preview)


def status_of(thread: Thread, wait: Wait) -> str:
    if verdict := thread.ballot(wait).verdict:
        return verdict.status
    return "pending" if wait.status == "pending" else "superseded"


def _shown_message(thread: Thread, message: Message, link: ResultLink | None) -> Message:
    parts = tuple([_shown_part(thread, part, link) for part in message.parts])
    is_same = all(new is old for new, old in zip(parts, message.parts, strict=True))
    return message if is_same else message.model_copy(update={"parts": parts})


def _shown_part(thread: Thread, part: Part, link: ResultLink | None) -> Part:
    if part.type == "tool-call" and part.result:
        result = previewed(part.id, part.result, link)
        return part if result is part.result else part.model_copy(update={"result": result})
    return thread.as_decided(part) if part.type == "hook" else part
