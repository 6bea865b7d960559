"""Every way in which a history changes.

A run makes these changes to its own messages. A journal stores them, and makes them again to
rebuild the thread, so the two can't drift apart.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from sayso.data import Data
from sayso.messages import (
    Hook,
    Message,
    Part,
    ResultStatus,
    ToolCallPart,
    ToolResult,
    open_calls,
)


class MessageAdded(Data):
    type: Literal["message"] = "message"
    message: Message

    def apply(self, messages: list[Message]) -> None:
        messages.append(self.message)


class PartAdded(Data):
    """A hook was asked, or a tool emitted something."""

    type: Literal["part"] = "part"
    message_id: str
    part: Part

    def apply(self, messages: list[Message]) -> None:
        at = next(n for n in reversed(range(len(messages))) if messages[n].id == self.message_id)
        step, part = messages[at], self.part
        replaced = step.places.get(("data", part.name, part.id)) if part.type == "data" else None
        messages[at] = step.with_part(replaced[0] if replaced else len(step.parts), part)


class HookSettled(Data):
    type: Literal["settled"] = "settled"
    hook_id: str
    status: Literal["resolved", "cancelled"] = "resolved"
    resolution: Any = None

    def apply(self, messages: list[Message]) -> None:
        at, index, hook = locate(messages, self.hook_id)
        _put(messages, at, index, hook, status=self.status, resolution=self.resolution)


class CallStarted(Data):
    type: Literal["started"] = "started"
    call_id: str
    at: float

    def apply(self, messages: list[Message]) -> None:
        _put(messages, *locate(messages, self.call_id), started_at=self.at)


class CallHeld(Data):
    """A call that was marked as started is known not to be running, and may start afresh."""

    type: Literal["held"] = "held"
    call_id: str

    def apply(self, messages: list[Message]) -> None:
        _put(messages, *locate(messages, self.call_id), started_at=None)


class ValueKept(Data):
    type: Literal["kept"] = "kept"
    call_id: str
    name: str
    value: Any = None

    def apply(self, messages: list[Message]) -> None:
        at, index, call = locate(messages, self.call_id)
        assert isinstance(call, ToolCallPart)
        _put(messages, at, index, call, kept={**(call.kept or {}), self.name: self.value})


class CallEnded(Data):
    type: Literal["ended"] = "ended"
    call_id: str
    result: ToolResult

    def apply(self, messages: list[Message]) -> None:
        _put(messages, *locate(messages, self.call_id), result=self.result)


Change = MessageAdded | PartAdded | HookSettled | CallStarted | CallHeld | ValueKept | CallEnded

_PROGRESS = ("settled", "kept", "ended")


def is_progress(change: Change) -> bool:
    """Whether the next try would start any further on."""
    if change.type == "message":
        return change.message.finish_reason != "interrupted"
    return change.part.type == "hook" if change.type == "part" else change.type in _PROGRESS


def locate(messages: Sequence[Message], id: str) -> tuple[int, int, ToolCallPart | Hook]:
    """A call or hook, after the indexes of its message and part. Recent ones are found first."""
    for at in reversed(range(len(messages))):
        for index in messages[at].places.get(id, ()):
            part = messages[at].parts[index]
            assert isinstance(part, ToolCallPart | Hook)
            return at, index, part
    raise LookupError(id)


def _put(messages: list[Message], at: int, index: int, part: Part, **fields: Any) -> None:
    messages[at] = messages[at].with_part(index, part.model_copy(update=fields))


def unknown_outcome(cause: str) -> ToolResult:
    return ToolResult(
        status="unknown",
        output=f"Outcome unknown: this call started, but {cause}. It may or may not have taken "
        "effect. Check before trying it again.",
    )


def denial(approval: Hook) -> ToolResult:
    """The result of a call whose approval was settled, and not granted."""
    if approval.resolution.get("expired"):
        return _result("expired", "The approval for this call expired, so it was not run.")
    reason = approval.resolution.get("reason")
    because = f" Their reason: {reason}" if reason else ""
    return _result("denied", f"The approver denied this call, so it was not run.{because}")


def closing(messages: Sequence[Message], cause: str) -> Iterator[Change]:
    """The changes that close whatever is open, each call with the truth about it."""
    for message in messages:
        for hook in message.hooks:
            if hook.status == "pending":
                yield HookSettled(hook_id=hook.hook_id, status="cancelled")
        for call in open_calls([message]):
            yield ending(message, call, _closed(message, call, cause))


def ending(step: Message, call: ToolCallPart, result: ToolResult) -> CallEnded:
    """However an edited call ends, once it has begun the model learns what it began with."""
    approval = step.approval_of(call.id)
    if approval and approval.edited_input is not None and step.has_begun(call):
        result = result.model_copy(update={"edited_input": approval.edited_input})
    return CallEnded(call_id=call.id, result=result)


def cut_short(step: Message, call: ToolCallPart, cause: str) -> ToolResult:
    label = step.hooks_of(call.id)[-1].label
    return _result("error", f"This call ran as far as its question {label!r}, and then {cause}.")


def _closed(step: Message, call: ToolCallPart, cause: str) -> ToolResult:
    if call.started_at is not None:
        return unknown_outcome("no result was recorded")
    if step.has_begun(call):
        return cut_short(step, call, cause)
    hook = next(iter(step.hooks_of(call.id)), None)
    if hook is None:
        return _result("not-run", f"This call was not run, because {cause}.")
    if hook.kind == "client":
        if hook.status == "resolved":
            return ToolResult.model_validate(hook.resolution)
        return _result("error", f"The client had not returned this call's result when {cause}.")
    if hook.status != "resolved":
        return _result("superseded", f"Superseded before a decision, and not run: {cause}.")
    if hook.granted:
        return _result("not-run", f"This call was approved but was not run, because {cause}.")
    return denial(hook)


def _result(status: ResultStatus, text: str) -> ToolResult:
    return ToolResult(status=status, output=text)
