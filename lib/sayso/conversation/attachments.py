"""Reads an attached file. What it is comes from its bytes, since names and types are often wrong.

The protocols read a file to check it, and the providers to send it.
"""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes
from weakref import WeakKeyDictionary

from sayso.errors import AttachmentRejectedError
from sayso.messages import FilePart

_PDF = "application/pdf"
READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", _PDF)
_UNKNOWN = "application/octet-stream"
_TEXT_TYPE = re.compile(r"text/[a-z0-9.+-]{1,58}")
_BINARY_TYPE = re.compile(r"(image|audio|video)/.*|application/(pdf|zip)")
#: Fewer bytes can't hold a format's signature, and nearly any would pass for text.
_MIN_SIGNATURE_BYTES = 4


class UnsupportedFileError(AttachmentRejectedError):
    """The file is whole, and of a type that models don't read."""


class Attachment(NamedTuple):
    media_type: str
    name: str
    #: A `data:` URL in its plainest form, or an https link that only the vendor may fetch.
    url: str
    #: The `FilePart.url` that it was read from.
    origin: str
    #: What a text file says.
    text: str | None = None

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_link(self) -> bool:
        return not self.url.startswith("data:")

    @property
    def base64(self) -> str:
        if self.is_link:
            raise self.link_refused()
        return self.url.partition(",")[2]

    def link_refused(self) -> AttachmentRejectedError:
        return AttachmentRejectedError(
            f"This model takes no link to such a file. Attach {self.name} itself.", url=self.origin
        )


#: A file is sent at every step, and read once. It is forgotten with its message.
_read: WeakKeyDictionary[FilePart, Attachment] = WeakKeyDictionary()


def read(part: FilePart) -> Attachment:
    """Raises AttachmentRejectedError unless the file is an image, a PDF or text."""
    if (known := _read.get(part)) is None:
        known = _read[part] = _attachment(part)
    return known


def _attachment(part: FilePart) -> Attachment:
    url, text, label = part.url.strip(), None, (part.filename or "The file")[:200]
    if is_data_url(url):
        head, _, content = url[5:].partition(",")
        if not (data := content_of(url)):
            fault = "is not valid base64" if content.strip() else "is empty"
            raise AttachmentRejectedError(f"{label} {fault}.", url=part.url)
        kind, text = _identify(data, _declared(part.media_type or head, part.filename))
        url = f"data:{kind};base64,{b64encode(data).decode()}"
    elif url[:8].lower() == "https://":
        kind = _declared(part.media_type, part.filename)
    else:
        raise AttachmentRejectedError(
            f"{label} must be a data: URL or an https address.", url=part.url
        )
    if kind not in READABLE and not _TEXT_TYPE.fullmatch(kind):
        raise UnsupportedFileError(
            f"{label} has the type {kind[:100]!r}. Attach PNG, JPEG, GIF, WebP, PDF or text.",
            url=part.url,
        )
    name = part.filename or ("attachment.pdf" if kind == _PDF else "attachment")
    # The part's own string is shared where it can be, since it may be megabytes long.
    return Attachment(kind, name, part.url if url == part.url else url, part.url, text)


def is_data_url(url: str) -> bool:
    return url[:5].lower() == "data:"


def content_of(data_url: str) -> bytes:
    """Empty if it can't be decoded."""
    head, _, content = data_url.partition(",")
    with suppress(ValueError):
        if head.lower().endswith(";base64"):
            return b64decode("".join(content.split()), validate=True)
        return unquote_to_bytes(content)
    return b""


def _declared(media_type: str, filename: str | None) -> str:
    """What the sender calls the file, or else what its name suggests."""
    import mimetypes

    kind = media_type.partition(";")[0].strip().lower().replace("/jpg", "/jpeg")
    # Windows calls a CSV file an Excel one.
    if kind in ("", _UNKNOWN, "application/vnd.ms-excel"):
        return mimetypes.guess_type(filename or "")[0] or kind or _UNKNOWN
    return kind


def _identify(data: bytes, declared: str) -> tuple[str, str | None]:
    """The file's type, and its text if it has any. `declared` counts where the bytes don't tell."""
    import chardet

    if len(data) < _MIN_SIGNATURE_BYTES and _BINARY_TYPE.fullmatch(declared):
        return declared, None
    # Plain ASCII can look like these two encodings, which no editor writes.
    found = chardet.detect(
        data, max_bytes=len(data), prefer_superset=True, exclude_encodings=("hz", "utf-7")
    )
    encoding, kind = found["encoding"], found["mime_type"] or _UNKNOWN
    if encoding is None and kind != _UNKNOWN:
        return kind, None
    is_called_text = _TEXT_TYPE.fullmatch(declared)
    # A log full of colour codes is taken for binary, and browsers give such a file no type.
    if encoding or not (_BINARY_TYPE.fullmatch(declared) or b"\0" in data):
        with suppress(UnicodeError):
            return declared if is_called_text else "text/plain", data.decode(encoding or "utf-8")
    return _UNKNOWN if is_called_text else declared, None
