"""Files that a user sends."""

from sayso.conversation import attachments
from sayso.errors import AttachmentRejectedError, BadRequestError
from sayso.messages import FilePart

#: In one message. Finding out what a file is takes time, so they are counted first.
MAX_FILES = 100


def check_count(files: int, most: int = MAX_FILES, holder: str = "message") -> None:
    if files > most:
        raise BadRequestError(f"A {holder} holds at most {most:,} files.", code="too_many_files")


def attachment(url: str, media_type: str = "", filename: str | None = None) -> FilePart:
    """A checked file. An https address is passed to the provider, and never fetched here.

    A path is a link to a file that the app has stored, and is left for the app to look up.
    """
    posted = FilePart(url=url, media_type=media_type, filename=filename)
    if url.startswith("/") and not url.startswith(("//", "/\\")):
        return posted
    try:
        file = attachments.read(posted)
    except attachments.UnsupportedFileError as error:
        raise BadRequestError(error.message, code="unsupported_file") from None
    except AttachmentRejectedError as error:
        raise BadRequestError(error.message) from None
    return FilePart(url=file.url, media_type=file.media_type, filename=filename)
