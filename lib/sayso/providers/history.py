"""What every request builder needs to know about stored messages."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from sayso.conversation.attachments import Attachment, read
from sayso.messages import FilePart, Message, ReasoningPart, TextPart, ToolCallPart
from sayso.models import ModelRequest, ModelSettings

Json = dict[str, Any]

TOOL_MODES = ("auto", "none", "required")

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def user_content(message: Message) -> Iterator[str | Attachment]:
    """A prompt's text and files, in order. A text file becomes text, which every model reads."""
    for part in message.parts:
        if part.type == "text" and part.text.strip():
            yield part.text
        elif part.type == "file":
            yield _file(part)


def _file(part: FilePart) -> str | Attachment:
    file = read(part)
    if file.text is not None:
        return f"Attached file {file.name}:\n\n{file.text}"
    if file.media_type.startswith("text/"):
        raise file.link_refused()
    return file


def step_content(
    message: Message, model_id: str
) -> list[TextPart | ReasoningPart | ToolCallPart | Json]:
    """What a step said, in order. Its author also gets its reasoning and its hosted tools' items.

    Vendors refuse blank text, and reasoning that leads to nothing.
    """
    is_ours = message.model == model_id
    content: list[TextPart | ReasoningPart | ToolCallPart | Json] = [
        part for part in message.parts if isinstance(part, TextPart | ReasoningPart | ToolCallPart)
    ]
    if is_ours and message.state:
        for position, item in reversed(message.state.get("hosted", ())):
            content.insert(position, item)
    content = [
        part
        for part in content
        if (part.text.strip() if isinstance(part, TextPart) else True)
        and (is_ours or not isinstance(part, ReasoningPart))
    ]
    while content and isinstance(content[-1], ReasoningPart | dict):
        content.pop()
    return content


def without_reasoning(request: ModelRequest) -> ModelRequest:
    """The request as if another model had written its steps, so that no state goes back."""
    steps = [message.model_copy(update={"model": None}) for message in request.messages]
    return request._replace(messages=steps)


def forces_a_call(request: ModelRequest, settings: ModelSettings) -> bool:
    return bool(request.tools) and settings.tool_choice not in (None, "auto", "none")


def binary_files(request: ModelRequest) -> list[FilePart]:
    """The files that a vendor is sent as files, and not as text."""
    parts = (p for m in request.messages if m.role in ("user", "note") for p in m.parts)
    return [part for part in parts if part.type == "file" and read(part).text is None]


def system_texts(request: ModelRequest) -> list[str]:
    """The instructions and every system message, for vendors that take them only up front."""
    texts = [message.text for message in request.messages if message.role == "system"]
    return [text for text in (request.instructions, *texts) if text and text.strip()]


def wire_id(call: ToolCallPart, message: Message, model_id: str) -> str:
    """The provider's id for its own call. Otherwise ours, in a form that every vendor takes."""
    theirs, author = call.provider_id, message.model or ""
    if theirs and author == model_id:
        return theirs
    same_provider = author.partition(":")[0] == model_id.partition(":")[0]
    if theirs and same_provider and _PORTABLE_ID.fullmatch(theirs):
        return theirs
    return call.id if _PORTABLE_ID.fullmatch(call.id) else short_id(call.id, 24)


def wire_name(call: ToolCallPart) -> str:
    """A model can make up any name, and a history that holds a bad one is refused for good."""
    return re.sub("[^A-Za-z0-9_-]", "_", call.name[:64])


def short_id(call_id: str, length: int) -> str:
    return sha256(call_id.encode()).hexdigest()[:length]


def result_text(call: ToolCallPart) -> str:
    assert call.result, "the agent settles every call before it asks the model"
    return call.result.text


def failed(call: ToolCallPart) -> bool:
    return call.result is None or call.result.status != "ok"


def merged(body: Json, extra: Json) -> Json:
    """`body` with a vendor's own fields: objects merge, lists join, and None removes a field."""
    body = dict(body)
    for name, value in extra.items():
        ours = body.get(name)
        if value is None:
            body.pop(name, None)
        elif isinstance(ours, dict) and isinstance(value, dict):
            body[name] = merged(ours, value)
        elif isinstance(ours, list) and isinstance(value, list):
            body[name] = ours + value
        else:
            body[name] = value
    return body
