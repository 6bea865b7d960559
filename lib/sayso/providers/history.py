"""What every request builder needs to know about stored messages."""

import re
from base64 import b64decode, b64encode
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote_to_bytes

from sayso.errors import AttachmentRejectedError
from sayso.messages import FilePart, Message, ReasoningPart, TextPart, ToolCallPart
from sayso.models import ModelRequest, ModelSettings

Json = dict[str, Any]

TOOL_MODES = ("auto", "none", "required")

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
#: A binary file has NULs, and another script would come out as runs of accented letters.
_NOT_WESTERN = rb"\0|[\xc0-\xff]{4}"
_GUESSED = "read as Windows-1252; if letters look wrong, ask for it in UTF-8"


class Attachment(NamedTuple):
    kind: Literal["image", "pdf"]
    media_type: str
    name: str
    #: A `data:` URL in its plainest form, or an https URL that only the vendor may fetch.
    url: str
    #: The `FilePart.url` that it was read from.
    origin: str

    @property
    def is_link(self) -> bool:
        return not self.url.startswith("data:")

    @property
    def base64(self) -> str:
        if self.is_link:
            raise AttachmentRejectedError(
                f"This model takes no links to files. Attach {self.name} itself.", url=self.origin
            )
        return self.url.partition(",")[2]


def user_content(message: Message) -> Iterator[str | Attachment]:
    """A prompt's text and files, in order. A text file becomes text, which every model reads."""
    for part in message.parts:
        if part.type == "text" and part.text.strip():
            yield part.text
        elif part.type == "file":
            try:
                yield _attachment(part)
            except AttachmentRejectedError as error:
                error.url = part.url
                raise


def _attachment(part: FilePart) -> str | Attachment:
    media_type = part.media_type.partition(";")[0].strip().lower().replace("/jpg", "/jpeg")
    is_pdf = media_type == "application/pdf"
    name = part.filename or ("attachment.pdf" if is_pdf else "attachment")
    url = part.url.strip()
    if url[:5].lower() == "data:":
        head, _, data = url.partition(",")
        if not head.lower().endswith(";base64"):
            data = b64encode(unquote_to_bytes(data)).decode()
        if media_type.startswith("text/"):
            return _as_text(data, name)
        url = f"data:{media_type};base64,{data}"
    elif url[:8].lower() != "https://":
        raise AttachmentRejectedError(f"{name} is neither a data: URL nor an https link.")
    if not is_pdf and media_type not in _IMAGES:
        raise AttachmentRejectedError(
            f"The model can't read {name}. Attach a PNG, JPEG, GIF, WebP, PDF or text file itself."
        )
    return Attachment("pdf" if is_pdf else "image", media_type, name, url, part.url)


def _as_text(base64: str, name: str) -> str:
    # Detection libraries misread some valid UTF-8, so the one guess is made here, and owned up to.
    with suppress(ValueError):
        data = b64decode(base64)
        with suppress(UnicodeError):
            encoding = "utf-16" if data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig"
            return f"Attached file {name}:\n\n{data.decode(encoding)}"
        if not re.search(_NOT_WESTERN, data):
            return f"Attached file {name} ({_GUESSED}):\n\n{data.decode('cp1252')}"
    raise AttachmentRejectedError(
        f"{name} can't be read as text. Save it as UTF-8, and attach it again."
    )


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
    parts = (
        p for message in request.messages if message.role != "assistant" for p in message.parts
    )
    return [p for p in parts if p.type == "file" and not p.media_type.startswith("text/")]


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
