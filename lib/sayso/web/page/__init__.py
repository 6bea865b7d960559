"""The page. `Page` holds a deployer's choices for it, and its files are in web/static."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sayso.errors import ConfigError

#: They are sent within the page, on every first load.
MAX_FILE_BYTES = 200_000
IMAGE_TYPES = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".ico": "image/x-icon",
}
_HOST = r"(?:[a-z0-9-]+\.)*[a-z0-9-]+(?::\d+)?"
_ADDRESS = rf"(?i)(?:https?://{_HOST}(?:[/?]\S*)?|/(?![/\\*])\S*)"
_ANCESTOR = rf"https?://(?:\*\.(?=[^.]+\.))?{_HOST}"


class Page:
    """The page under your own name, or inside your own site.

    `logo` is an image's address, or a `Path` to its file. `css` is a style sheet's text, its
    address, or a `Path`. `frame_ancestors` are the origins that may show the page in a frame.
    """

    def __init__(
        self,
        *,
        title: str = "Sayso",
        logo: str | os.PathLike[str] | None = None,
        css: str | os.PathLike[str] | None = None,
        frame_ancestors: str | Iterable[str] = (),
    ) -> None:
        if not isinstance(title, str) or not title.strip():
            raise ConfigError("A Page's `title` is text that isn't empty.")
        self.title = " ".join(title.split())
        #: An address, which for a file is a data: URL.
        self.logo = _logo(logo) if logo else None
        self.css_address, self.css = _css(css or "")
        named = [frame_ancestors] if isinstance(frame_ancestors, str) else frame_ancestors or ()
        origins = (origin for each in named for origin in re.findall(r"[^\s,]+", each))
        self.frame_ancestors = tuple(map(_ancestor, origins))


def _logo(given: str | os.PathLike[str]) -> str:
    if isinstance(given, os.PathLike):
        from base64 import b64encode

        if kind := IMAGE_TYPES.get(Path(given).suffix.lower()):
            return f"data:{kind};base64,{b64encode(_read(given)).decode()}"
    elif isinstance(given, str) and re.fullmatch(f"{_ADDRESS}|data:image/.+", given.strip()):
        return given.strip()
    raise ConfigError(
        "A Page's `logo` is an address such as 'https://example.com/logo.svg' or '/logo.svg', or a "
        f"pathlib.Path to a file that ends in one of {', '.join(IMAGE_TYPES)}."
    )


def _css(given: str | os.PathLike[str]) -> tuple[str | None, str]:
    """Its address, or else its text."""
    if isinstance(given, os.PathLike):
        return None, _read(given).decode("utf-8-sig", "replace")
    if isinstance(given, str) and re.fullmatch(_ADDRESS, given.strip()):
        return given.strip(), ""
    if isinstance(given, str) and ("{" in given or not given.strip()):
        return None, given
    raise ConfigError(
        "A Page's `css` is a style sheet's text, an address such as "
        "'https://example.com/desk.css' or '/desk.css', or a pathlib.Path to a file."
    )


def _read(path: os.PathLike[str]) -> bytes:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"The Page's file {path} can't be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Give the Page its address.")
    return content


def _ancestor(given: str) -> str:
    origin = given.lower().rstrip("/")
    if origin.strip("'") == "self":
        return "'self'"
    if re.fullmatch(_ANCESTOR, origin):
        return origin
    raise ConfigError(
        f"`frame_ancestors` takes origins such as 'https://app.example.com', or 'self', and not "
        f"{given!r}. A site that may frame the page could trick a person into approving, so name "
        "only your own."
    )
