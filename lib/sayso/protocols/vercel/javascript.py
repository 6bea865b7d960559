"""JSON that JavaScript would misread, rewritten so that `useChat` shows it correctly."""

import re
from typing import Any

from pydantic_core import to_json

_MAX_EXACT_INTEGER = 2**53 - 1
_SUSPECT = re.compile(rb"proto|\d{16}")


def readable(value: Any) -> Any:
    """An integer that `JSON.parse` would round becomes a string of its digits.

    The AI SDK refuses a whole part that has a key which could change an object's prototype, so
    such a key gets an underscore after it.
    """
    return _rewritten(value) if _SUSPECT.search(to_json(value)) else value


def _rewritten(value: Any) -> Any:
    if type(value) is dict:
        return {_key(key, item, value): _rewritten(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_rewritten(item) for item in value]
    return str(value) if type(value) is int and abs(value) > _MAX_EXACT_INTEGER else value


def _key(key: str, item: Any, holder: dict[str, Any]) -> str:
    if key == "__proto__" or (key == "constructor" and type(item) is dict and "prototype" in item):
        while key in holder:
            key += "_"
    return key
