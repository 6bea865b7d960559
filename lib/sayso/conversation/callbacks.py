"""A callback's token, and the id of the wait that it settles. Only the token is secret."""

import os
from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import Any

from pydantic_core import from_json, to_json

_SECRET_LENGTH = 24


def new_secret() -> str:
    return urlsafe_b64encode(os.urandom(18)).decode()


def token_of(id_prefix: str, secret: str) -> str:
    """Like a wait's id, it begins with what finds its thread."""
    return f"{id_prefix}_{secret}"


def split_token(token: str) -> tuple[str, str]:
    """Its prefix and its secret."""
    return token[: -_SECRET_LENGTH - 1], token[-_SECRET_LENGTH:]


def wait_id_of(id_prefix: str, secret: str) -> str:
    """It is known before the wait begins, so a result that beats the tool's return has a place."""
    digest = blake2b(secret.encode(errors="replace"), digest_size=12).digest()
    return f"{id_prefix}_{urlsafe_b64encode(digest).decode()}"


def hide(secret: str, value: Any) -> Any:
    """JSON data, with a mark wherever it held the secret."""
    encoded = to_json(value)
    is_there = secret.encode() in encoded
    return from_json(encoded.replace(secret.encode(), b"[hidden]")) if is_there else value
