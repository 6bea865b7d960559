"""A history as strictly alternating turns of blocks, as Anthropic and Bedrock want it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from sayso.conversation.attachments import Attachment
from sayso.messages import Message, ReasoningPart, ToolCallPart
from sayso.models import ToolSpec
from sayso.providers.history import Json, step_content, user_content, wire_id

#: Offered when there are no tools, since a history with calls is refused without any.
PLACEHOLDER = ToolSpec(
    "no_tools", "No tool is available now. Never call this.", {"type": "object", "properties": {}}
)


class TurnWriter(ABC):
    """Writes one request's turns. A vendor supplies the shape of each block."""

    def __init__(self, model_id: str) -> None:
        self.model_id = model_id
        self.turns: list[Json] = []
        self.has_calls = False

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
        for message in messages:
            if message.role == "assistant":
                results: list[Json] = []
                self.add("assistant", list(self._step(message, results)))
                self.add("user", results)
            elif message.role != "system":
                self.add("user", [self._given(each) for each in user_content(message)])
        if not self.turns or self.turns[0]["role"] != "user":
            self.turns.insert(0, {"role": "user", "content": [self.text("Begin.")]})
        if self.turns[-1]["role"] != "user":
            self.add("user", [self.text("Continue.")])
        return self.turns

    def add(self, role: str, blocks: list[Json]) -> None:
        if self.turns and self.turns[-1]["role"] == role:
            self.turns[-1]["content"] += blocks
        elif blocks:
            self.turns.append({"role": role, "content": blocks})

    def _given(self, content: str | Attachment) -> Json:
        return self.text(content) if isinstance(content, str) else self.file(content)

    def _step(self, message: Message, results: list[Json]) -> Iterator[Json]:
        for part in step_content(message, self.model_id):
            if isinstance(part, dict):
                yield part
            elif part.type == "text":
                yield self.text(part.text)
            elif part.type == "tool-call":
                self.has_calls = True
                call_id = wire_id(part, message, self.model_id)
                results.append(self.result(part, call_id))
                yield self.call(part, call_id)
            elif block := self.reasoning(part, message):
                yield block
