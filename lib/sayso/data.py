"""Plain data: what can be stored, sent as JSON and read back the same."""

import json
import math
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json, to_json, to_jsonable_python

from sayso.errors import InvalidInputError

MAX_DEPTH = 64
_MAX_PROBLEMS = 20
#: JSON readers refuse integers of over 4,300 digits.
_MAX_INTEGER_BITS = 14_000


class Data(BaseModel):
    """An immutable model. Its schema is built on first use, which keeps start-up short.

    One that is inside several others says `defer_build=False`, or each would build it anew.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)


def parse_json(data: bytes) -> Any:
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError:
        # The fast parser refuses half of a surrogate pair, which `well_formed` can mend.
        return json.loads(data)


def well_formed(text: str) -> str:
    """Join the halves of surrogate pairs, and replace strays, which UTF-8 can't hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    """`value` as JSON data, or a ValueError that says why it can't be."""
    if type(value) is str and value.isascii():
        return value
    if isinstance(value, str):
        return well_formed(str.__str__(value))
    if value is None or value is True or value is False:
        return value
    if isinstance(value, int):
        if value.bit_length() > _MAX_INTEGER_BITS:
            raise ValueError("a number in it is too long")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"JSON has no way to write {value}")
        return float(value)
    if depth == 0:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {_key(key): plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):
        # Sorted, so that every process writes the same set the same way.
        return sorted(plain(list(value), depth), key=repr)
    return plain(to_jsonable_python(value), depth - 1)


def _key(key: Any) -> str:
    if type(key) is str and key.isascii():
        return key
    name = plain(key)
    return name if isinstance(name, str) else to_json(name).decode()


def present(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def invalid(what: str, error: ValidationError) -> InvalidInputError:
    """Name each bad field, without repeating its value."""
    return _named(what, ((each["loc"], each["msg"]) for each in error.errors(include_url=False)))


def _named(what: str, problems: Iterable[tuple[Iterable[str | int], str]]) -> InvalidInputError:
    first = list(problems)[:_MAX_PROBLEMS]
    return InvalidInputError(what, {".".join(map(str, path))[:200]: why for path, why in first})


def same(a: Any, b: Any) -> bool:
    """Whether two JSON values are equal. Unlike Python, JSON tells 0 from false."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)
