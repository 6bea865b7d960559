"""Plain data: what can be stored, sent as JSON and read back the same."""

import json
import math
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json, to_json, to_jsonable_python

from sayso.errors import InvalidInputError

MAX_DEPTH = 64
MAX_PROBLEMS = 20
#: How many JSON values a request may hold. Reading one costs far more than its few bytes do.
MAX_VALUES = 20_000
#: The same for one that carries a chat's history or a tool's result.
MAX_HISTORY_VALUES = 300_000
#: In all numbers of 100 digits or more. A number takes time by the square of its length.
MAX_LONG_DIGITS = 250_000
#: JSON readers refuse integers of over 4,300 digits.
_MAX_INTEGER_BITS = 14_000
#: Makes every digit a zero, and every mark that comes before a value a comma.
_OUTLINE = bytes.maketrans(b"123456789[{", b"000000000,,")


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


def excess_in(text: bytes, max_values: int) -> str | None:
    """What JSON text has too much of to be parsed, if anything. No value is built to find out."""

    def excess(outline: bytes) -> str | None:
        if outline.count(b",") > max_values:
            return too_many
        is_too_long = outline.count(b"0" * 100) * 100 > MAX_LONG_DIGITS
        return f"more than {MAX_LONG_DIGITS:,} digits in long numbers" if is_too_long else None

    if len(text) <= min(max_values, MAX_LONG_DIGITS):
        return None
    too_many = f"more than {max_values:,} JSON values"
    if not excess(outline := text.translate(_OUTLINE)):
        return None
    # Count again without the strings. A key and its value have four quotes between them.
    pieces = outline.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * max_values)
    return too_many if len(pieces) > 4 * max_values else excess(b"".join(pieces[::2]))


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
    return key if type(key) is str and key.isascii() else text_of(plain(key))


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def present(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def invalid(what: str, error: ValidationError) -> InvalidInputError:
    """Name each bad field, without repeating its value."""
    problems = error.errors(include_url=False)[:MAX_PROBLEMS]
    return InvalidInputError(what, {dotted(each["loc"]): each["msg"] for each in problems})


def dotted(path: Iterable[str | int]) -> str:
    return ".".join(map(str, path))[:200]


def same(a: Any, b: Any) -> bool:
    """Whether two JSON values are equal. Unlike Python, JSON tells 0 from false."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)
