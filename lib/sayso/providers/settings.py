"""A provider's URL, key and headers, from an argument or a variable, as people paste them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from pydantic_core import from_json

from sayso.errors import ConfigError, MissingSettingError
from sayso.settings import text

_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?")
_KEPT = "/%:@=&?+,;"
_HEADERS = "SAYSO_MODEL_HEADERS"
_HEADER = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+\n[ -~]*")
#: These frame the request and its answer.
_RESERVED = ("host", "content-length", "transfer-encoding", "accept-encoding", "connection")


class Access(NamedTuple):
    """How to reach a model, as `get_model` was told."""

    base_url: str | None
    api_key: str | None
    headers: Mapping[str, str] | None
    timeout: float
    #: Whether the first model in SAYSO_MODEL is of this provider. None if that is unset.
    is_first_provider: bool | None


def _given_or_set(given: str | None, variable: str) -> str:
    return (given or "").strip() or text(variable) or ""


def find_key(given: str | None, variable: str) -> str:
    key = _given_or_set(given, variable)
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f"The model's key ({variable}) has a line break or a character that no key has. "
            "Copy it again."
        )
    return key


def require_key(given: str | None, variable: str, advice: str = "") -> str:
    if key := find_key(given, variable):
        return key
    raise MissingSettingError(f"The model has no key. Set {variable}{advice}.")


def find_headers(access: Access, vendors_variable: str | None) -> dict[str, str]:
    """A header may be a secret, so those in variables go only where the variables point."""
    headers: dict[str, str] = {}
    if not (access.base_url or "").strip():
        if access.is_first_provider is None and text(_HEADERS):
            raise ConfigError(
                f"{_HEADERS} is for the first model in SAYSO_MODEL, which isn't set. For a model "
                "that is named in code, pass `headers=` to get_model."
            )
        for variable in (vendors_variable, _HEADERS if access.is_first_provider else None):
            if variable and (value := text(variable)):
                headers |= _checked(_parsed(value), variable)
    return headers | _checked(access.headers or {}, "headers=")


def _parsed(value: str) -> Mapping[str, object]:
    """A JSON object, or `Name: value` on each line as the vendors' SDKs take it."""
    with suppress(ValueError):
        if isinstance(found := from_json(value), dict):
            return found
    lines = (line.partition(":") for line in value.splitlines() if line.strip())
    return {name: rest if colon else None for name, colon, rest in lines}


def _checked(headers: Mapping[str, object], source: str) -> dict[str, str]:
    checked = {}
    for given, value in headers.items():
        name = given.strip().lower()
        if not (isinstance(value, str) and _HEADER.fullmatch(f"{name}\n{value.strip()}")):
            # Nothing is repeated, since even the name may be a key that was pasted alone.
            raise ConfigError(
                f"Each of the model's headers ({source}) must be a name and a value, in ASCII "
                "and on one line, such as `anthropic-workspace-id: wrkspc_123`."
            )
        if name in _RESERVED:
            raise ConfigError(f"The model's headers ({source}) can't set {name}.")
        checked[name] = value.strip()
    return checked


def endpoint(given: str | None, variable: str, default: str, path: str) -> SplitResult:
    """The base URL with `path` on its end. Any part of `path` that it ends in isn't repeated."""
    base = _given_or_set(given, variable) or default
    if not base:
        raise MissingSettingError(
            f"The model has no address. Set {variable}, such as https://example.com/v1."
        )
    try:
        url = urlsplit(base)
        host = url.netloc.encode("idna").decode().lower()
        is_sound = url.scheme in ("http", "https") and _HOST.fullmatch(host) and url.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise ConfigError(
            f"The model's address ({variable}) must be an http:// or https:// URL with no user "
            "name or password in it, such as https://example.com/v1."
        )
    start, steps = quote(url.path.rstrip("/"), _KEPT), path.split("/")
    for count in range(len(steps), 1, -1):
        if start.endswith(overlap := "/".join(steps[:count])):
            start = start.removesuffix(overlap)
            break
    return SplitResult(url.scheme, host, start + path, quote(url.query, _KEPT), "")
