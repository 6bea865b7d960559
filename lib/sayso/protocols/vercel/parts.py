"""Each part of the stream, as a pydantic model."""

from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from sayso.data import Data
from sayso.protocols.sse import DONE


class StreamPart(Data):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")

    def to_wire(self) -> Any:
        """Clients reject `null` for an optional field, and the absence of a required one."""
        fields = type(self).model_fields
        unset = {name for name, value in self if value is None and not fields[name].is_required()}
        return self.model_dump(by_alias=True, exclude=unset)


class MessageStartPart(StreamPart):
    type: Literal["start"] = "start"
    message_id: str
    message_metadata: dict[str, Any] | None = None


class FinishPart(StreamPart):
    type: Literal["finish"] = "finish"
    finish_reason: str | None = None
    message_metadata: dict[str, Any] | None = None


class MessageMetadataPart(StreamPart):
    type: Literal["message-metadata"] = "message-metadata"
    message_metadata: dict[str, Any]


class TextStartPart(StreamPart):
    type: Literal["text-start"] = "text-start"
    id: str


class TextDeltaPart(StreamPart):
    type: Literal["text-delta"] = "text-delta"
    id: str
    delta: str


class TextEndPart(StreamPart):
    type: Literal["text-end"] = "text-end"
    id: str


class ReasoningStartPart(StreamPart):
    type: Literal["reasoning-start"] = "reasoning-start"
    id: str


class ReasoningDeltaPart(StreamPart):
    type: Literal["reasoning-delta"] = "reasoning-delta"
    id: str
    delta: str


class ReasoningEndPart(StreamPart):
    type: Literal["reasoning-end"] = "reasoning-end"
    id: str


class ToolInputStartPart(StreamPart):
    type: Literal["tool-input-start"] = "tool-input-start"
    tool_call_id: str
    tool_name: str


class ToolInputDeltaPart(StreamPart):
    type: Literal["tool-input-delta"] = "tool-input-delta"
    tool_call_id: str
    input_text_delta: str


class ToolInputAvailablePart(StreamPart):
    type: Literal["tool-input-available"] = "tool-input-available"
    tool_call_id: str
    tool_name: str
    input: Any


class ToolInputErrorPart(StreamPart):
    type: Literal["tool-input-error"] = "tool-input-error"
    tool_call_id: str
    tool_name: str
    input: Any
    error_text: str


class ToolApprovalRequestPart(StreamPart):
    type: Literal["tool-approval-request"] = "tool-approval-request"
    approval_id: str
    tool_call_id: str


class ToolOutputAvailablePart(StreamPart):
    type: Literal["tool-output-available"] = "tool-output-available"
    tool_call_id: str
    output: Any


class ToolOutputErrorPart(StreamPart):
    type: Literal["tool-output-error"] = "tool-output-error"
    tool_call_id: str
    error_text: str


class ToolOutputDeniedPart(StreamPart):
    type: Literal["tool-output-denied"] = "tool-output-denied"
    tool_call_id: str


class SourceUrlPart(StreamPart):
    type: Literal["source-url"] = "source-url"
    source_id: str
    url: str
    title: str | None = None
    provider_metadata: dict[str, dict[str, Any]] | None = None


class SourceDocumentPart(StreamPart):
    type: Literal["source-document"] = "source-document"
    source_id: str
    media_type: str
    title: str
    provider_metadata: dict[str, dict[str, Any]] | None = None


class FilePart(StreamPart):
    type: Literal["file"] = "file"
    url: str
    media_type: str


class StartStepPart(StreamPart):
    type: Literal["start-step"] = "start-step"


class FinishStepPart(StreamPart):
    type: Literal["finish-step"] = "finish-step"


class ErrorPart(StreamPart):
    type: Literal["error"] = "error"
    error_text: str


class AbortPart(StreamPart):
    type: Literal["abort"] = "abort"
    #: Clients before `ai` 6.0.15 reject it, so the handler leaves it out.
    reason: str | None = None


class DataPart(StreamPart):
    type: str = Field(pattern=r"^data-.")
    id: str | None = None
    data: Any


class DonePart(StreamPart):
    def to_wire(self) -> str:
        return DONE


_BY_TYPE = {
    kind.model_fields["type"].default: kind
    for kind in StreamPart.__subclasses__()
    if kind not in (DataPart, DonePart)
}


def from_wire(wire: Any) -> StreamPart:
    return DonePart() if wire == DONE else _BY_TYPE.get(wire["type"], DataPart).model_validate(wire)
