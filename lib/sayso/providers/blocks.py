"""Turns as lists of blocks, with results in the user's turn, as Anthropic and Bedrock want them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from sayso.conversation.attachments import Attachment
from sayso.messages import Message, ReasoningPart, ToolCallPart
from sayso.models import ToolSpec
from sayso.providers.history import Json, Step, turns, wire_id

#: Offered when there are no tools, since a history with calls is refused without any.
PLACEHOLDER = ToolSpec(
    "no_tools", "No tool is available now. Never call this.", {"type": "object", "properties": {}}
)


class BlockWriter(ABC):
    """Writes one request's turns. A vendor supplies the shape of each block."""

    def __init__(self, model_id: str) -> None:
        self.model_id = model_id
        self.has_calls = False

    def call_id(self, call: ToolCallPart, message: Message) -> str:
        return wire_id(call, message, self.model_id)

    @abstractmethod
    def text(self, text: str) -> Json: ...

    @abstractmethod
    def file(self, file: Attachment) -> Json: ...

    @abstractmethod
    def reasoning(self, part: ReasoningPart, message: Message) -> Json | None: ...

    @abstractmethod
    def call(self, call: ToolCallPart, call_id: str) -> Json: ...

    @abstractmethod
    def result(self, call: ToolCallPart, call_id: str) -> Json: ...

    def write(self, messages: Sequence[Message]) -> list[Json]:
        written: list[Json] = []
        for turn in turns(messages, self.model_id):
            if isinstance(turn, list):
                written.append({"role": "user", "content": list(map(self._given, turn))})
                continue
            written.append({"role": "assistant", "content": list(self._said(turn))})
            if turn.calls:
                self.has_calls = True
                told = [self.result(call, self.call_id(call, turn.message)) for call in turn.calls]
                written.append({"role": "user", "content": told})
        return written

    def _given(self, content: str | Attachment) -> Json:
        return self.text(content) if isinstance(content, str) else self.file(content)

    def _said(self, step: Step) -> Iterator[Json]:
        for part in step.content:
            if isinstance(part, dict):
                yield part
            elif part.type == "text":
                yield self.text(part.text)
            elif part.type == "tool-call":
                yield self.call(part, self.call_id(part, step.message))
            elif block := self.reasoning(part, step.message):
                yield block
