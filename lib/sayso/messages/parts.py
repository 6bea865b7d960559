"""The parts of a message, other than waits."""

from typing import Any, Literal

from pydantic import Field
from pydantic_core import to_json

from sayso.data import Data

#: A provider's own data, such as a signature. It goes back untouched, to that provider alone.
ProviderState = dict[str, Any]
ResultStatus = Literal["ok", "error", "denied", "expired", "superseded", "not-run", "unknown"]


class Stored(Data):
    """Stands for a big value that a store keeps apart. Only a thread's own messages have these."""

    id: str
    #: The bytes of its JSON.
    size: int


class TextPart(Data, defer_build=False):
    type: Literal["text"] = "text"
    text: str
    state: ProviderState | None = None
    stored: Stored | None = None


class ReasoningPart(Data, defer_build=False):
    type: Literal["reasoning"] = "reasoning"
    text: str
    state: ProviderState | None = None


class FilePart(Data, defer_build=False):
    type: Literal["file"] = "file"
    url: str
    media_type: str
    filename: str | None = None
    stored: Stored | None = None


class SourcePart(Data, defer_build=False):
    type: Literal["source"] = "source"
    source_id: str
    title: str
    index: int | None = None
    url: str | None = None
    media_type: str = "file"


class DataPart(Data, defer_build=False):
    """Shown to the user and never to the model. It replaces a part of the same name and id."""

    type: Literal["data"] = "data"
    name: str
    data: Any = None
    id: str | None = None
    stored: Stored | None = None


class ToolResult(Data):
    status: ResultStatus
    #: What the tool returned or, for any other status, a sentence that says what happened.
    output: Any = None
    #: The bytes of `output` as JSON, for what a tool returned.
    size: int | None = None
    #: The arguments that ran, if the approver changed them.
    edited_input: dict[str, Any] | None = None
    stored: Stored | None = None
    #: What the server adds for the model, such as a record of a sub-agent's gated calls.
    note: str | None = None

    @property
    def output_text(self) -> str:
        """Never empty, since some providers refuse that."""
        output = self.output
        return output if isinstance(output, str) and output.strip() else to_json(output).decode()

    @property
    def text(self) -> str:
        """What the model is told."""
        text = f"{self.output_text}\n\n{self.note}" if self.note else self.output_text
        if self.edited_input is None:
            return text
        edited = to_json(self.edited_input).decode()
        return f"The approver changed this call's arguments to {edited}. Result: {text}"


def unknown_outcome(cause: str) -> ToolResult:
    return ToolResult(
        status="unknown",
        output=f"Outcome unknown: this call started, but {cause}. It may or may not have taken "
        "effect. Check before trying it again.",
    )


class ToolCallPart(Data, defer_build=False):
    type: Literal["tool-call"] = "tool-call"
    id: str
    name: str
    #: As the model sent them.
    args: dict[str, Any]
    #: The provider's id for the call, unless it gave none or had used it before.
    provider_id: str | None = None
    state: ProviderState | None = None
    #: Stored before the tool runs. With no result beside it, the outcome is unknown.
    started_at: float | None = None
    #: Why a call that has a rule started with nobody asked: `rule`, or a grant's id.
    cleared_by: str | None = None
    #: Under a grant, the validated arguments.
    input: dict[str, Any] | None = None
    #: The end of its callback's token, and whether its tool may have given that to anyone.
    secret: str | None = Field(default=None, repr=False)
    expects_callback: bool | None = None
    #: What `ctx.once` has kept, by name.
    kept: dict[str, Any] | None = None
    result: ToolResult | None = None
