"""Every way in which a history changes.

A run makes these changes to its own history. A journal stores them, and makes them again to
rebuild the thread, so the two can't drift apart.
"""

from collections.abc import Container, Iterator
from typing import Any, Literal

from sayso.conversation.calls import Call
from sayso.conversation.history import History
from sayso.data import Data
from sayso.messages import Message, Part, Settlement, ToolResult
from sayso.messages.waits import WaitStatus


class MessageAdded(Data):
    type: Literal["message"] = "message"
    message: Message

    def apply(self, history: History) -> None:
        history.add(self.message)


class PartAdded(Data):
    """A wait began, or a tool emitted something."""

    type: Literal["part"] = "part"
    message_id: str
    part: Part

    def apply(self, history: History) -> None:
        history.add_part(self.message_id, self.part)


class WaitSettled(Data):
    type: Literal["settled"] = "settled"
    hook_id: str
    status: WaitStatus = "resolved"
    resolution: Any = None

    def apply(self, history: History) -> None:
        history.update(self.hook_id, status=self.status, resolution=self.resolution)


class CallStarted(Data):
    type: Literal["started"] = "started"
    call_id: str
    at: float
    cleared_by: str | None = None

    def apply(self, history: History) -> None:
        history.update(self.call_id, started_at=self.at, cleared_by=self.cleared_by)


class CallHeld(Data):
    """A call that was marked as started is known not to be running, and may start afresh."""

    type: Literal["held"] = "held"
    call_id: str

    def apply(self, history: History) -> None:
        history.update(self.call_id, started_at=None)


class ValueKept(Data):
    type: Literal["kept"] = "kept"
    call_id: str
    name: str
    value: Any = None

    def apply(self, history: History) -> None:
        kept = history.call(self.call_id).part.kept or {}
        history.update(self.call_id, kept={**kept, self.name: self.value})


class CallEnded(Data):
    type: Literal["ended"] = "ended"
    call_id: str
    result: ToolResult

    def apply(self, history: History) -> None:
        history.update(self.call_id, result=self.result)


Change = MessageAdded | PartAdded | WaitSettled | CallStarted | CallHeld | ValueKept | CallEnded


def is_progress(change: Change) -> bool:
    """Whether the next try would start any further on."""
    if change.type == "message":
        return change.message.finish_reason != "interrupted"
    if change.type == "part":
        return change.part.type == "hook"
    return change.type in ("settled", "kept", "ended")


def settling(wait_id: str, settlement: Settlement) -> WaitSettled:
    return WaitSettled(hook_id=wait_id, status=settlement.status, resolution=settlement.resolution)


def ending(call: Call, result: ToolResult) -> CallEnded:
    """However an edited call ends, once it has begun the model learns what it began with."""
    if call.edited_input is not None and call.has_begun:
        result = result.model_copy(update={"edited_input": call.edited_input})
    return CallEnded(call_id=call.id, result=result)


def closing(history: History, cause: str, spared: Container[str] = ()) -> Iterator[Change]:
    """The changes that close every open call and wait, but for those whose ids are `spared`."""
    for id in [id for id in history.pending if id not in spared]:
        yield WaitSettled(hook_id=id, status="cancelled")
    for call in [history.call(id) for id in history.open_calls if id not in spared]:
        yield ending(call, call.result_if_closed(cause))
