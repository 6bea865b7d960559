"""What happens in a run, in one vocabulary for every protocol."""

from typing import Any

from pydantic import Field

from sayso.data import Data
from sayso.messages import ResultStatus, Usage, Wait


class Event(Data):
    pass


class MessageStartEvent(Event):
    message_id: str
    metadata: dict[str, Any] | None = None


class StepStartEvent(Event):
    pass


class StepEndEvent(Event):
    pass


class TextChunkEvent(Event):
    content: str


class ReasoningChunkEvent(Event):
    content: str


class ToolCallStartEvent(Event):
    tool_call_id: str
    tool_name: str


class ToolInputDeltaEvent(Event):
    tool_call_id: str
    delta: str


class ToolInputCompleteEvent(Event):
    tool_call_id: str
    tool_name: str
    tool_input: dict[str, Any]


class ToolOutputEvent(Event):
    tool_call_id: str
    tool_output: Any = None
    status: ResultStatus = "ok"


class ToolWaitingEvent(Event):
    """The call has begun and has no result yet, while other calls wait for the reader."""

    tool_call_id: str


class HookEvent(Event):
    """A wait began or was settled; `hook.status` says which."""

    hook: Wait


class DataEvent(Event):
    """Data for the front end. A later event of the same type and id replaces it."""

    data_type: str = Field(pattern=r"^[\w.-]{1,64}$")
    data: Any
    id: str | None = None


class SuggestionEvent(Event):
    suggestions: list[str]


class ProgressEvent(Event):
    """How far a tool has come. Each replaces the same call's last."""

    message: str
    fraction: float | None = Field(default=None, ge=0, le=1)


class SourceEvent(Event):
    """A source that the answer may cite by `index`."""

    title: str
    index: int | None = None
    source_id: str | None = None
    url: str | None = None
    media_type: str = "file"


class FileEvent(Event):
    url: str
    media_type: str


class MetadataEvent(Event):
    """Facts about the reply, merged into those sent before."""

    metadata: dict[str, Any]


class ErrorEvent(Event):
    error_message: str
    error_code: str | None = None


class AbortEvent(Event):
    """The user stopped the turn."""


class MessageEndEvent(Event):
    finish_reason: str | None = "stop"
    usage: Usage | None = None
    metadata: dict[str, Any] | None = None


class StreamEndEvent(Event):
    pass


#: What `ctx.emit` takes.
Emittable = DataEvent | SuggestionEvent | ProgressEvent | SourceEvent | FileEvent
#: The name that protocol handlers know it by.
StreamEvent = Event
