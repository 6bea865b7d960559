"""SAYSO_KEYS: `name:role:secret`, comma-separated, with roles joined by `+`."""

import re
import secrets
from collections.abc import Iterable
from hashlib import sha256

from sayso.errors import ConfigError
from sayso.principal import Principal

MIN_SECRET_LENGTH = 24

_NAME = r"[^\s:,][^:,\r\n]*"
_ROLE = r"\w[\w.-]*"


class KeyRing:
    def __init__(self, setting: str) -> None:
        #: By the secret's digest, so that the time a lookup takes says nothing of any secret.
        self.holders: dict[bytes, Principal] = {}
        entries = [entry for entry in re.split(r"[,\r\n]", setting) if entry.strip()]
        for number, entry in enumerate(entries, 1):
            holder, secret = _parse(f"SAYSO_KEYS, entry {number}", entry)
            if self.holders.setdefault(_digest(secret), holder) != holder:
                raise ConfigError(f"SAYSO_KEYS, entry {number}, repeats another entry's secret.")
        if not self.holders:
            raise ConfigError("SAYSO_KEYS holds no key. Make one with `sayso key NAME`.")

    def holder_of(self, key: str) -> Principal | None:
        """`key` is the secret, or the whole entry, which is what people tend to paste."""
        key = key.strip()
        holder = self.holders.get(_digest(key))
        return holder or self.holders.get(_digest(key.split(":", 2)[-1].strip()))


def new_key(name: str, roles: Iterable[str]) -> str:
    entry = f"{name}:{'+'.join(roles)}:{secrets.token_hex(24)}"
    if not re.fullmatch(_NAME, name):
        raise ConfigError("A key's name can't be empty, or hold a colon or a comma.")
    _parse("The key", entry)
    return entry


def _parse(where: str, entry: str) -> tuple[Principal, str]:
    """Errors give the entry's place and none of its text, any of which may be the secret."""
    name, roles, secret = (field.strip() for field in [*entry.split(":", 2), "", ""][:3])
    listed = [role.strip() for role in roles.split("+")]
    if not (name and secret and all(re.fullmatch(_ROLE, role) for role in listed)):
        raise ConfigError(f"{where} must be name:role:secret, with roles joined by +.")
    if re.search(r"[\s\"';]", secret) or re.search(r"[\"=#]|^'", name) or not name.isprintable():
        raise ConfigError(
            f"{where} has stray text. Separate entries with commas, and use no quotes."
        )
    if len(secret) < MIN_SECRET_LENGTH:
        raise ConfigError(
            f"{where} has a secret that is too short: under {MIN_SECRET_LENGTH} characters. "
            "Make one with `sayso key NAME`."
        )
    return Principal(name, listed, source="key"), secret


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
