"""The page's cookies: a signed one that stands for a key, and `sayso dev`'s local person."""

import hmac
import time
from functools import cached_property
from urllib.parse import parse_qs, urlencode
from zlib import crc32

from starlette.requests import Request
from starlette.responses import Response

from sayso.principal import EVERY_ROLE, Principal
from sayso.web.auth.keys import KeyRing

SESSION_SECONDS = 12 * 3600


class Sessions:
    """A session is signed with its own key's digest. So every instance can check it with no
    further secret and no store, and it dies when that key is changed or removed."""

    def __init__(self, keys: KeyRing) -> None:
        self._keys = keys

    def begin(self, key: str) -> str | None:
        holder = self._keys.holder_of(key)
        for digest, each in self._keys.holders.items():
            if each is holder:
                return _session(digest, int(time.time()) + SESSION_SECONDS)
        return None

    def holder_of(self, session: str) -> Principal | None:
        label, expires, *_ = *session.split("."), ""
        digest = self._by_label.get(label)
        if not (digest and session.isascii() and expires.isdecimal() and len(expires) < 20):
            return None
        is_ours = hmac.compare_digest(session, _session(digest, int(expires)))
        return self._keys.holders[digest] if is_ours and int(expires) > time.time() else None

    @cached_property
    def _by_label(self) -> dict[str, bytes]:
        return {_label(digest): digest for digest in self._keys.holders}


def local_cookie(name: str, roles: list[str]) -> str:
    return urlencode({"name": name, "role": roles}, doseq=True)


def local_person(cookie: str) -> Principal:
    """Unsigned, since whoever can reach `sayso dev` already holds every role."""
    fields = parse_qs(cookie)
    if "name" not in fields:
        return Principal("you", [EVERY_ROLE], source="local")
    return Principal(fields["name"][0], fields.get("role", ["user"]), source="local")


def read(request: Request) -> str:
    return request.cookies.get(_name(request), "")


def write(request: Request, response: Response, value: str) -> None:
    """An empty value removes the cookie."""
    # Behind a proxy the request may look plain. The browser's Origin says what it really used.
    origin = request.headers.get("origin", "")
    response.set_cookie(
        _name(request),
        value,
        max_age=SESSION_SECONDS if value else 0,
        secure=origin.startswith("https:") or request.scope["scheme"] == "https",
        httponly=True,
        samesite="strict",
    )


def _name(request: Request) -> str:
    """Apps mounted side by side each get their own."""
    root = request.scope.get("root_path", "").rstrip("/")
    return f"sayso_session_{crc32(root.encode()):08x}" if root else "sayso_session"


def _session(digest: bytes, expires: int) -> str:
    return f"{_label(digest)}.{expires}.{_signature(digest, f'session until {expires}')}"


def _label(digest: bytes) -> str:
    return _signature(digest, "label")[:16]


def _signature(digest: bytes, text: str) -> str:
    return hmac.digest(digest, text.encode(), "sha256").hex()
