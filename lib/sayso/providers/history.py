"""Stored messages as the turns of a request, in an order that the strictest server takes.

Threads hold sequences that some servers refuse: two prompts in a row after a failure, or a prompt
straight after a tool's result. `turns` mends these once, for every wire format.
"""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from pydantic_core import to_json

from sayso.conversation.attachments import Attachment, read
from sayso.messages import (
    FilePart,
    Message,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    assistant_message,
)
from sayso.models import ModelRequest, ModelSettings

Json = dict[str, Any]
#: The user's turn. A text file is among its strings, since every model reads those.
Prompt = list[str | Attachment]

TOOL_MODES = ("auto", "none", "required")

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")


class Step(NamedTuple):
    """The model's turn. The results of its calls follow it."""

    message: Message
    #: What it said, in order. Its author also gets its reasoning and its hosted tools' items.
    content: list[TextPart | ReasoningPart | ToolCallPart | Json]
    calls: list[ToolCallPart]


def turns(messages: Sequence[Message], model_id: str) -> list[Prompt | Step]:
    """Turns that begin with the user's, alternate, are never empty, and end in one to answer.

    Prompts in a row are joined. Where a turn is missing, one word stands in for it.
    """
    mended: list[Prompt | Step] = []
    last: Prompt | Step | None = None
    for message in messages:
        if message.role == "assistant":
            if not (step := _step(message, model_id)).content:
                continue
            mended += _before_a_step(last)
            mended.append(last := step)
        elif message.role != "system" and (prompt := _prompt(message)):
            if isinstance(last, list):
                last += prompt
                continue
            if last and last.calls:
                mended.append(_step(assistant_message("Noted."), model_id))
            mended.append(last := prompt)
    return [*mended, *_before_a_step(last)]


def _before_a_step(last: Prompt | Step | None) -> tuple[Prompt, ...]:
    if last is None:
        return (["Begin."],)
    return () if isinstance(last, list) or last.calls else (["Continue."],)


def _prompt(message: Message) -> Prompt:
    prompt: Prompt = []
    for part in message.parts:
        if part.type == "text" and part.text.strip():
            prompt.append(part.text)
        elif part.type == "file":
            prompt.append(_file(part))
    return prompt


def _file(part: FilePart) -> str | Attachment:
    file = read(part)
    if file.text is not None:
        return f"Attached file {file.name}:\n\n{file.text}"
    if file.media_type.startswith("text/"):
        raise file.link_refused()
    return file


def _step(message: Message, model_id: str) -> Step:
    """Vendors refuse blank text, and reasoning that leads to nothing, so those are left out."""
    is_ours = message.model == model_id
    parts: Sequence[Any] = message.parts
    if is_ours and message.state and "hosted" in message.state:
        parts = list(parts)
        for position, item in reversed(message.state["hosted"]):
            parts.insert(position, item)
    content, calls, said = [], [], 0
    for part in parts:
        kind = "hosted" if type(part) is dict else part.type
        if kind == "tool-call":
            calls.append(part)
        if kind == "tool-call" or (kind == "text" and part.text.strip()):
            content.append(part)
            said = len(content)
        elif is_ours and kind in ("reasoning", "hosted"):
            content.append(part)
    if not is_ours and said > len(calls) and said > 1:
        # Another model's text may be in pieces, which would be sent as several turns.
        texts = (part.text for part in content if part.type == "text")
        return Step(message, [TextPart(text="\n\n".join(texts)), *calls], calls)
    return Step(message, content[:said], calls)


def without_reasoning(request: ModelRequest) -> ModelRequest:
    """The request as if another model had written its steps, so that no state goes back."""
    steps = [message.model_copy(update={"model": None}) for message in request.messages]
    return request._replace(messages=steps)


def asking_for(schema: Json) -> str:
    """An instruction, for a model that can't be held to an output schema."""
    asked = "Your final answer must be JSON alone, with no code fence, that fits this schema: "
    return asked + to_json(schema).decode()


def forces_a_call(request: ModelRequest, settings: ModelSettings) -> bool:
    return bool(request.tools) and settings.tool_choice not in (None, "auto", "none")


def binary_files(request: ModelRequest) -> list[FilePart]:
    """The files that a vendor is sent as files, and not as text."""
    parts = (p for m in request.messages if m.role in ("user", "note") for p in m.parts)
    return [part for part in parts if part.type == "file" and read(part).text is None]


def system_texts(request: ModelRequest) -> list[str]:
    """The instructions and every system message. Many servers take them only up front."""
    texts = [message.text for message in request.messages if message.role == "system"]
    return [text for text in (request.instructions, *texts) if text and text.strip()]


def wire_id(
    call: ToolCallPart, message: Message, model_id: str, *, is_mistral: bool = False
) -> str:
    """The provider's id for its own call. Otherwise ours, in a form that the model takes."""
    theirs, author = call.provider_id, message.model or ""
    if is_mistral:
        # Mistral's models take no other form, even of an id that their host made up.
        return theirs if theirs and _MISTRAL_ID.fullmatch(theirs) else _short_id(call.id, 9)
    if theirs and author == model_id:
        return theirs
    same_provider = author.partition(":")[0] == model_id.partition(":")[0]
    if theirs and same_provider and _PORTABLE_ID.fullmatch(theirs):
        return theirs
    return call.id if _PORTABLE_ID.fullmatch(call.id) else _short_id(call.id, 24)


def wire_name(call: ToolCallPart) -> str:
    """A model can make up any name, and a history that holds a bad one is refused for good."""
    return re.sub("[^A-Za-z0-9_-]", "_", call.name[:64])


def _short_id(call_id: str, length: int) -> str:
    return sha256(call_id.encode()).hexdigest()[:length]


def result_text(call: ToolCallPart) -> str:
    assert call.result, "the agent settles every call before it asks the model"
    return call.result.text


def failed(call: ToolCallPart) -> bool:
    return call.result is None or call.result.status != "ok"
