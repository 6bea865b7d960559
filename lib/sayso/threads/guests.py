"""What a guest sees of their thread: its words, sources and files, and what is asked of them."""

from collections.abc import Callable, Mapping
from typing import Any

from sayso.conversation.calls import Call, calls_of
from sayso.conversation.remarks import without_detail
from sayso.errors import SaysoError
from sayso.messages import DataPart, Message, Part, TextPart, ToolResult, Wait
from sayso.threads.state import SomeWait

#: It keeps a hidden part's place, since files are known by their index.
_NOTHING = TextPart(text="")
_ENDINGS = {
    "ok": "Done.",
    "denied": "This was not approved.",
    "expired": "Nobody decided in time.",
    "unknown": "It is not known whether this took effect.",
}


def is_theirs(wait: Wait) -> bool:
    return wait.role is None and (wait.asks_people or wait.kind == "client")


def shown_step(step: Message, request: Callable[[Wait], dict[str, Any]]) -> Message:
    """`request` says how a wait for staff stands."""
    calls = {call.id: call for call in calls_of(step)}

    def shown(part: Part) -> Part:
        if part.type in ("source", "file"):
            return part
        if part.type == "data" and not step.parent_call_id:
            return without_detail(part) or _NOTHING
        if part.type == "text":
            return _NOTHING if step.parent_call_id else TextPart(text=part.text)
        if part.type == "tool-call" and _was_put_to_them(call := calls[part.id]):
            hidden = {"args": call.input, "kept": None, "state": None}
            return part.model_copy(update={**hidden, "result": shown_result(call)})
        if part.type == "hook" and part.role:
            return DataPart(name="request", id=(stands := request(part))["id"], data=stands)
        if part.type == "hook" and is_theirs(part):
            is_gate = part.input is not None and part.tool_call_id in calls
            if not is_gate or _was_put_to_them(calls[part.tool_call_id or ""]):
                return shown_wait(part)
        return _NOTHING

    return step.model_copy(update={"parts": tuple(map(shown, step.parts)), "state": None})


def shown_approval(view: Mapping[str, Any], wait: Wait, by_them: list[bool]) -> dict[str, Any]:
    """`by_them` says which of its votes are the guest's own."""
    own = [vote for vote, is_own in zip(view["votes"], by_them, strict=True) if is_own]
    hidden: dict[str, Any] = {"votes": own, "voided_votes": [], "agents": [], "remember": None}
    hidden |= {"earlier_calls": [], "earlier_calls_omitted": 0}
    if not is_theirs(wait):
        hidden |= dict.fromkeys(("description", "input", "details", "schema", "refusal", "role"))
        hidden |= {"tool": "request", "count": 1}
    return {**view, **hidden}


def shown_wait(wait: SomeWait) -> SomeWait:
    update: dict[str, Any] = {"agent": None}
    if wait.kind == "approval" and wait.resolution:
        update["resolution"] = {k: v for k, v in wait.resolution.items() if k != "reason"}
    return wait.model_copy(update=update)


def shown_result(call: Call) -> ToolResult | None:
    """Only how it ended, unless their own client gave it."""
    result, gate = call.part.result, call.gate
    if result is None or (gate and gate.kind == "client"):
        return result
    return ToolResult(
        status=result.status, output=_ENDINGS.get(result.status, "This was not done.")
    )


def shown_error(error: SaysoError) -> SaysoError:
    """A turn's error may name tools, settings and providers."""
    kind = type(error) if error.retryable and error.code == "store_unavailable" else SaysoError
    told = "This chat is full. Start a new one." if error.code == "thread_full" else None
    return kind(told or "The assistant could not finish. Try again.", code=error.code)


def _was_put_to_them(call: Call) -> bool:
    return any(wait.input is not None and is_theirs(wait) for wait in call.waits)
