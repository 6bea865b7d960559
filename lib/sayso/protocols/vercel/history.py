"""Stored messages in the client's format: what a client would hold, had it read their stream."""

from collections.abc import Sequence
from typing import Any

from sayso.conversation.replay import Replay
from sayso.events import HookEvent
from sayso.ids import iso
from sayso.messages import ApprovalWait, Message, Wait, finish_reason, total_usage
from sayso.protocols.handler import Wire
from sayso.protocols.vercel.handler import VercelProtocolHandler
from sayso.protocols.vercel.javascript import readable

UIMessage = dict[str, Any]

_CALL_FIELDS = ("input", "output", "errorText")


def from_chat_messages(messages: Sequence[Message]) -> list[UIMessage]:
    """One for each prompt and each reply. System messages and notes are the server's own."""
    return [shown for group in groups(messages) if (shown := ui_message(group))["parts"]]


def groups(messages: Sequence[Message]) -> list[list[Message]]:
    """Each prompt alone, and the steps of each reply together."""
    found: dict[object, list[Message]] = {}
    for at, message in enumerate(messages):
        if message.role == "assistant" or (message.is_prompt and not message.parent_call_id):
            found.setdefault(message.reply_id or at, []).append(message)
    return list(found.values())


def ui_message(steps: list[Message]) -> UIMessage:
    first, own = steps[0], [step for step in steps if not step.parent_call_id]
    calls = [call for step in own for call in step.calls]
    is_reply = first.role == "assistant"
    return {
        "id": first.reply_id or first.id,
        "role": first.role,
        "parts": _reply_parts(steps) if is_reply else _prompt_parts(first),
        "finish_reason": finish_reason(steps),
        "tool_calls": [
            {"id": call.id, "name": call.name, "arguments": readable(call.args)} for call in calls
        ],
        "processing_time_ms": sum(step.duration_ms or 0 for step in steps) if is_reply else None,
        "has_errors": any(c.result and c.result.status in ("error", "unknown") for c in calls),
        "feedbacks": [],
        "created_at": iso(first.created_at),
        **({"usage": total_usage(steps).model_dump()} if is_reply else {}),
    }


def _prompt_parts(prompt: Message) -> list[Wire]:
    parts: list[Wire] = []
    for part in prompt.parts:
        if part.type == "text":
            parts.append({"type": "text", "text": part.text})
        elif part.type == "file":
            named = {"filename": part.filename} if part.filename else {}
            parts.append({"type": "file", "url": part.url, "mediaType": part.media_type, **named})
        elif part.type == "data":
            parts.append({"type": f"data-{part.name}", "data": readable(part.data)})
    return parts


def _reply_parts(steps: list[Message]) -> list[Wire]:
    replay, handler, copy = Replay(shows_decisions=True), VercelProtocolHandler(), _ClientCopy()
    for event in (*replay.advance(steps, {}), *replay.finish(resumes=True)):
        for wire in handler.wires(event):
            copy.take(wire)
        if type(event) is HookEvent:
            copy.decide(event.hook)
    return copy.parts


class _ClientCopy:
    """Folds parts as `useChat` does."""

    def __init__(self) -> None:
        self.parts: list[Wire] = []
        self._by_id: dict[object, Wire] = {}

    def take(self, wire: Wire) -> None:
        kind: str = wire["type"]
        if "toolCallId" in wire:
            self._take_call(kind, wire)
        elif kind == "start-step":
            self.parts.append({"type": "step-start"})
        elif kind in ("text-start", "reasoning-start"):
            self.parts.append({"type": kind.removesuffix("-start"), "text": "", "state": "done"})
        elif kind in ("text-delta", "reasoning-delta"):
            self.parts[-1]["text"] += wire["delta"]
        elif kind.startswith("data-") and "id" in wire:
            self._part((kind, wire["id"]), {}).update(wire)
        elif kind.startswith(("data-", "source-")) or kind == "file":
            self.parts.append(wire)

    def decide(self, hook: Wait) -> None:
        """The stream has no part for this, since a client usually made the decision itself."""
        if isinstance(hook, ApprovalWait) and hook.status != "pending":
            reason = (hook.resolution or {}).get("reason")
            approval = {"id": hook.hook_id, "approved": hook.granted}
            approval |= {"reason": reason} if reason else {}
            self._by_id[hook.tool_call_id].update(state="approval-responded", approval=approval)

    def _take_call(self, kind: str, wire: Wire) -> None:
        id = wire["toolCallId"]
        part = self._part(id, {"type": f"tool-{wire.get('toolName')}", "toolCallId": id})
        if kind == "tool-approval-request":
            part.update(state="approval-requested", approval={"id": wire["approvalId"]})
        else:
            part["state"] = kind.removeprefix("tool-")
            part.update({key: wire[key] for key in _CALL_FIELDS if key in wire})
        if kind == "tool-input-available":
            part.pop("approval", None)  # `validateUIMessages` allows none in this state.

    def _part(self, key: object, new: Wire) -> Wire:
        if key not in self._by_id:
            self._by_id[key] = new
            self.parts.append(new)
        return self._by_id[key]
