"""Every way in which a history changes.

A run makes these changes to its own history. A journal stores them, and makes them again to
rebuild the thread, so the two can't drift apart.
"""

from typing import Any, Literal

from pydantic import Field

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
    #: As on `ToolCallPart`.
    cleared_by: str | None = None
    input: dict[str, Any] | None = None
    secret: str | None = Field(default=None, repr=False)
    expects_callback: bool | None = None

    def apply(self, history: History) -> None:
        cleared = {"cleared_by": self.cleared_by, "input": self.input}
        callback = {"secret": self.secret, "expects_callback": self.expects_callback}
        history.update(self.call_id, started_at=self.at, **cleared, **callback)


class CallbackShared(Data):
    """A running tool has read its callback's token."""

    type: Literal["shared"] = "shared"
    call_id: str

    def apply(self, history: History) -> None:
        history.update(self.call_id, expects_callback=True)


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


Change = (
    MessageAdded
    | PartAdded
    | WaitSettled
    | CallStarted
    | CallbackShared
    | CallHeld
    | ValueKept
    | CallEnded
)


def is_progress(change: Change) -> bool:
    """Whether the next try would start any further on."""
    if change.type == "message":
        return change.message.finish_reason != "interrupted"
    if change.type == "part":
        return change.part.type == "hook"
    return change.type in ("settled", "kept", "ended")


def settling(wait_id: str, settlement: Settlement) -> WaitSettled:
    return WaitSettled(hook_id=wait_id, status=settlement.status, resolution=settlement.resolution)
