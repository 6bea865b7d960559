"""A conversation, as plain data that survives JSON.

Each model step is one assistant message, and the steps of one reply share a `reply_id`. A call
carries its own start and result, so the messages alone say what is left to do, and no history
can hold a result without its call.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator
from pydantic_core import to_json

from sayso.data import Data, well_formed
from sayso.ids import new_id, now

FORMAT = 1

#: A provider's own data, such as a signature. It goes back untouched, to that provider alone.
ProviderState = dict[str, Any]
#: An `interrupted` step broke off and is asked again. A `stopped` one was cut short on purpose.
FinishReason = Literal["stop", "tool-calls", "length", "content-filter", "interrupted", "stopped"]
ResultStatus = Literal["ok", "error", "denied", "expired", "superseded", "not-run", "unknown"]


class TextPart(Data):
    type: Literal["text"] = "text"
    text: str
    state: ProviderState | None = None


class ReasoningPart(Data):
    type: Literal["reasoning"] = "reasoning"
    text: str
    state: ProviderState | None = None


class FilePart(Data):
    type: Literal["file"] = "file"
    url: str
    media_type: str
    filename: str | None = None


class SourcePart(Data):
    type: Literal["source"] = "source"
    source_id: str
    title: str
    index: int | None = None
    url: str | None = None
    media_type: str = "file"


class DataPart(Data):
    """Shown to the user and never to the model. It replaces a part of the same name and id."""

    type: Literal["data"] = "data"
    name: str
    data: Any = None
    id: str | None = None


class ToolResult(Data):
    status: ResultStatus
    #: What the tool returned or, for any other status, a sentence that says what happened.
    output: Any = None
    #: The bytes of `output` as JSON, for what a tool returned.
    size: int | None = None
    #: The arguments that ran, if the approver changed them.
    edited_input: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """What the model is told. Never empty, since some providers refuse that."""
        output = self.output
        text = output if isinstance(output, str) and output.strip() else to_json(output).decode()
        if self.edited_input is None:
            return text
        edited = to_json(self.edited_input).decode()
        return f"The approver changed this call's arguments to {edited}. Result: {text}"


class ToolCallPart(Data):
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
    #: What `ctx.once` has kept, by name.
    kept: dict[str, Any] | None = None
    result: ToolResult | None = None


class Hook(Data):
    """Something that a run waits for: an approval, a typed question, or a client tool's output."""

    type: Literal["hook"] = "hook"
    hook_id: str
    kind: Literal["approval", "question", "client"]
    #: The tool's name, or the question's label.
    label: str
    status: Literal["pending", "resolved", "cancelled"] = "pending"
    asked_at: float
    tool_call_id: str | None = None
    tool_version: str | None = None
    description: str | None = None
    #: The validated arguments that the tool will be passed.
    input: dict[str, Any] | None = None
    #: An approval's details, or a question's metadata.
    metadata: dict[str, Any] | None = None
    #: The JSON schema of a question's answer.
    payload_schema: dict[str, Any] | None = None
    role: str | None = None
    count: int = 1
    expires_at: float | None = None
    resolution: Any = None

    def has_expired(self, at: float) -> bool:
        return self.expires_at is not None and self.expires_at <= at

    @property
    def granted(self) -> bool:
        return self.kind == "approval" and self.status == "resolved" and self.resolution["granted"]

    @property
    def edited_input(self) -> dict[str, Any] | None:
        return self.resolution.get("input") if self.granted else None


Part = Annotated[
    TextPart | ReasoningPart | FilePart | SourcePart | DataPart | ToolCallPart | Hook,
    Field(discriminator="type"),
]


def _names_of(part: Part) -> Iterator[Hashable]:
    """What a part can be looked up by. It keeps these names however it changes."""
    if part.type == "tool-call":
        yield part.id
    elif part.type == "hook":
        yield from (part.hook_id, ("hooks", part.tool_call_id))
    elif part.type == "data" and part.id is not None:
        yield ("data", part.name, part.id)


Places = dict[Hashable, tuple[int, ...]]


class _IndexedParts(tuple[Part, ...]):
    """A step changes several times for each call, so its index is handed on, not built again."""

    places: Places


def _indexed(places: Places, parts: Sequence[Part], start: int = 0) -> Places:
    for index, part in enumerate(parts, start):
        for name in _names_of(part):
            places[name] = (*places.get(name, ()), index)
    return places


class Usage(Data):
    """Tokens. The input includes those read from and written to a cache; the output, reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    # Few models report these two, so a zero is left out of `model_dump` and of what is stored.
    cache_write_tokens: int = Field(default=0, exclude_if=lambda count: not count)
    reasoning_tokens: int = Field(default=0, exclude_if=lambda count: not count)

    def __add__(self, other: "Usage") -> "Usage":
        theirs = vars(other)
        return Usage(**{name: count + theirs[name] for name, count in vars(self).items()})


class Window(Data):
    """What a step's request left out because the provider refused it."""

    #: The id of the oldest message sent.
    first: str | None = None
    #: Ids of messages sent without their files.
    without_files: tuple[str, ...] = ()


class Message(Data):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: new_id("msg"))
    #: A `note` is Sayso's own word to the model. It is sent as user text and is never shown.
    role: Literal["system", "user", "assistant", "note"]
    parts: tuple[Part, ...]
    created_at: float = Field(default_factory=now)
    reply_id: str | None = None
    #: The `provider:name` that wrote this step.
    model: str | None = None
    state: ProviderState | None = None
    finish_reason: FinishReason | None = None
    usage: Usage | None = None
    duration_ms: int | None = None
    window: Window | None = None

    @field_validator("format")
    @classmethod
    def _is_known(cls, value: int) -> int:
        if value > FORMAT:
            raise ValueError(f"this message was saved in format {value}; upgrade Sayso to read it")
        return value

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if part.type == "text"])

    @property
    def calls(self) -> list[ToolCallPart]:
        return [part for part in self.parts if part.type == "tool-call"]

    @property
    def hooks(self) -> list[Hook]:
        return [part for part in self.parts if part.type == "hook"]

    @property
    def places(self) -> Places:
        """The indexes of the parts that have each name."""
        parts = self.parts
        return parts.places if isinstance(parts, _IndexedParts) else _indexed({}, parts)

    def hooks_of(self, call_id: str | None) -> list[Hook]:
        found = (self.parts[index] for index in self.places.get(("hooks", call_id), ()))
        return [part for part in found if part.type == "hook"]

    def approval_of(self, call_id: str | None) -> Hook | None:
        return next((hook for hook in self.hooks_of(call_id) if hook.kind == "approval"), None)

    def is_gated(self, call_id: str | None) -> bool:
        return self.approval_of(call_id) is not None

    def has_begun(self, call: ToolCallPart) -> bool:
        """A reentrant call that waits at a question has run that far, though it isn't running."""
        asked = any(hook.kind == "question" for hook in self.hooks_of(call.id))
        return asked or call.started_at is not None

    def with_part(self, index: int, part: Part) -> Self:
        """A copy with a part added at the end, or put in place of an earlier form of itself."""
        parts = _IndexedParts((*self.parts[:index], part, *self.parts[index + 1 :]))
        is_new = index == len(self.parts)
        parts.places = _indexed(self.places.copy(), [part], index) if is_new else self.places
        return self.model_copy(update={"parts": parts})


def input_of(call: ToolCallPart, approval: Hook | None) -> dict[str, Any]:
    """The arguments to show for a call: those that its approver saw or wrote, if it has one."""
    if approval is None or approval.input is None:
        return call.args
    return approval.input if approval.edited_input is None else approval.edited_input


def last_reply(messages: Sequence[Message]) -> list[Message]:
    """The messages of the reply that `messages` ends in. Empty if it ends in a prompt."""
    start = len(messages)
    reply_id = messages[-1].reply_id if messages else None
    while reply_id and start and messages[start - 1].reply_id == reply_id:
        start -= 1
    return list(messages[start:])


def open_calls(messages: Sequence[Message]) -> list[ToolCallPart]:
    return [call for message in messages for call in message.calls if call.result is None]


def pending_hooks(messages: Sequence[Message]) -> list[Hook]:
    return [hook for message in messages for hook in message.hooks if hook.status == "pending"]


def finish_reason(reply: Sequence[Message]) -> FinishReason | None:
    return next((step.finish_reason for step in reversed(reply) if step.finish_reason), None)


def total_usage(messages: Sequence[Message]) -> Usage:
    return sum((message.usage for message in messages if message.usage), Usage())


def _parts(content: Sequence[str | FilePart]) -> tuple[Part, ...]:
    return tuple(TextPart(text=well_formed(c)) if isinstance(c, str) else c for c in content)


def user_message(*content: str | FilePart) -> Message:
    return Message(role="user", parts=_parts(content))


def assistant_message(text: str) -> Message:
    return Message(role="assistant", parts=_parts([text]))


def system_message(text: str) -> Message:
    return Message(role="system", parts=_parts([text]))
