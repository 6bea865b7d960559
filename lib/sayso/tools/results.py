"""What a tool returned, as JSON. The tool did run, so all that can be kept is kept."""

import base64
import dataclasses
import functools
import inspect
import math
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from sayso.data import MAX_DEPTH, plain, text_of, well_formed
from sayso.errors import OutcomeUnknownError, ToolError, logger
from sayso.tools.context import Later
from sayso.tools.libraries import Pairs, opener_of
from sayso.tools.running import call_off_loop
from sayso.tools.shapes import nodes

MAX_RESULT_BYTES = 4_000_000
_TOO_LARGE = "[The rest is left out: the result is too large.]"
_TOO_DEEP = f"[Left out: nested more than {MAX_DEPTH} levels deep.]"


def as_json(value: Any) -> Any:
    """JSON data for any value. What can't be kept leaves a note in its place."""
    return value if is_later(value) else _Conversion().convert(value, MAX_DEPTH)


def is_later(value: Any) -> bool:
    return type(value) is Later


async def result_of(function: Callable[[], Any], unwrap: Callable[[Any], Any] | None = None) -> Any:
    """Call a tool's function, and read its result where it ran: a cursor belongs to its thread."""
    conversion = _Conversion(can_wait=True)

    def convert(value: Any) -> Any:
        value = unwrap(value) if unwrap else value
        return value if is_later(value) else conversion.convert(value, MAX_DEPTH)

    async def awaiting(pending: Any) -> Any:
        value = await pending
        # An async decorator may return a coroutine. Only those are awaited again, since some
        # ORMs' objects are awaitables that return themselves.
        while inspect.iscoroutine(value):
            value = await value
        return convert(value)

    async def run_async() -> Any:
        return await awaiting(function())

    def run_plain() -> Any:
        value = function()
        return awaiting(value) if inspect.isawaitable(value) else convert(value)

    result = await call_off_loop(run_async if inspect.iscoroutinefunction(function) else run_plain)
    await conversion.finish()
    return result


class _Conversion:
    def __init__(self, *, can_wait: bool = False) -> None:
        self._can_wait = can_wait
        #: A rough count of the bytes that are left. It is what stops an endless generator.
        self._room = MAX_RESULT_BYTES
        self._open: set[int] = set()
        self._waiting: list[tuple[AsyncIterable[Any], list[Any], int]] = []
        self._has_logged = False

    def convert(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self._room -= len(value) + 2
            return well_formed(value)
        self._room -= 2
        if value is None or kind is bool or (kind is int and -(2**64) < value < 2**64):
            return value
        if kind is float:
            return _number(value)
        if id(value) in self._open:
            return "[A circular reference.]"
        self._open.add(id(value))
        try:
            if kind is dict:
                return self._object(value.items(), depth)
            if kind is list or kind is tuple:
                return self._array(value, depth)
            return self._other(value, depth)
        except Exception as error:
            return self._note(f"A value of type {kind.__name__}", error)
        finally:
            self._open.remove(id(value))

    def _other(self, value: Any, depth: int) -> Any:
        kind: Any = type(value)
        if hasattr(kind, "__pydantic_fields__"):
            return self.convert(_dumped(value), depth)
        if opener := opener_of(kind):
            return self.convert(opener(value), depth)
        if isinstance(value, Enum):
            return self.convert(value.value, depth)
        if isinstance(value, str | int | float | bytes | bytearray | memoryview):
            scalar = _scalar(value)
            return self.convert(scalar, depth) if isinstance(scalar, str | dict) else scalar
        if (pairs := _pairs_of(value)) is not None:
            return self._object(pairs, depth)
        if isinstance(value, Set):
            return sorted(self._array(value, depth), key=repr) if depth else _TOO_DEEP
        if not isinstance(value, Iterator | list | tuple):
            with suppress(ValueError):  # Dates, decimals, ids, masked secrets and the like.
                return self.convert(to_jsonable_python(value), depth)
        if isinstance(value, Iterable):
            return self._array(value, depth)
        if isinstance(value, AsyncIterable) and self._can_wait and depth:
            self._waiting.append((value, [], depth - 1))
            return self._waiting[-1][1]
        return self.convert(_text(value), depth)

    def _array(self, values: Iterable[Any], depth: int) -> Any:
        if not depth:
            return _TOO_DEEP
        items: list[Any] = []
        try:
            for value in values:
                if self._room < 0:
                    return [*items, _TOO_LARGE]
                items.append(self.convert(value, depth - 1))
        except Exception as error:
            items.append(self._note("The rest", error))
        return items

    def _object(self, pairs: Iterable[tuple[Any, Any]], depth: int) -> Any:
        if not depth:
            return _TOO_DEEP
        fields: dict[str, Any] = {}
        try:
            for key, value in pairs:
                if self._room < 0:
                    return {**fields, "...": _TOO_LARGE}
                name = text_of(self.convert(key, MAX_DEPTH))
                while name in fields:  # A join's two `id` columns, or the keys 1 and "1".
                    name = f"{name} ({len(fields) + 1})"
                fields[name] = self.convert(value, depth - 1)
        except Exception as error:
            fields["..."] = self._note("The rest", error)
        return fields

    async def finish(self) -> None:
        """Fill the lists that stand for async iterables."""
        while self._waiting:
            values, items, depth = self._waiting.pop()
            try:
                async for value in values:
                    if self._room < 0:
                        items.append(_TOO_LARGE)
                        break
                    items.append(self.convert(value, depth))
            except Exception as error:
                items.append(self._note("The rest", error))

    def _note(self, what: str, error: Exception) -> str:
        if isinstance(error, OutcomeUnknownError):
            raise error
        if not self._has_logged:
            self._has_logged = True
            logger.warning("Part of a tool's result could not be read", exc_info=error)
        # Only a ToolError's text is meant to be shown.
        cause = error.message if isinstance(error, ToolError) else type(error).__name__
        return well_formed(f"[{what} could not be read: {cause}]")


def _number(value: float) -> float | str | None:
    if math.isfinite(value):
        return value
    return None if math.isnan(value) else to_json(value).decode()


def _scalar(value: str | int | float | bytes | bytearray | memoryview) -> Any:
    if isinstance(value, float):
        return _number(float(value))
    if isinstance(value, str | int):
        try:
            return plain(value)
        except ValueError:
            return f"{value:#x}"  # Too long for JSON readers, and for Python to write in decimal.
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _pairs_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The fields of a value whose class says what they are."""
    kind = type(value)
    if isinstance(value, Pairs):
        return value.pairs
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if kind is SimpleNamespace:
        return dict(vars(value)).items()
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [f.name for f in kind.__attrs_attrs__ if f.repr is True and f.name[0] != "_"]
    else:
        return None
    return ((name, getattr(value, name, None)) for name in names)


def _dumped(model: Any) -> Any:
    """By its own serializers, which may be there to mask a field or to leave one out."""
    write = functools.partial(
        model.__pydantic_serializer__.to_python, model, by_alias=True, warnings=False
    )
    with suppress(Exception):
        return write(mode="json", fallback=as_json)
    # Python mode takes more, such as any bytes, but skips a serializer that is only for JSON.
    modes = ["json"] if _has_json_serializer(type(model)) else ["json", "python"]
    if getattr(model, "__pydantic_root_model__", False):
        return write(mode=modes[-1])
    fields: dict[str, Any] = {}
    computed = model.__pydantic_decorators__.computed_fields
    extra = getattr(model, "__pydantic_extra__", None) or ()
    for name in (*type(model).__pydantic_fields__, *extra, *computed):
        for mode in modes:
            with suppress(Exception):
                fields |= write(mode=mode, include={name}, fallback=as_json)
                break
        else:
            fields[name] = "[This field could not be read.]"
    return fields


def _has_json_serializer(kind: Any) -> bool:
    serializers = (node.get("serialization", {}) for node in nodes(kind.__pydantic_core_schema__))
    return any(
        each.get("when_used", "").startswith("json")
        and not getattr(each.get("function"), "__module__", "pydantic").startswith("pydantic")
        for each in serializers
    )


def _text(value: Any) -> str:
    """Only a `__str__` is written for people. A repr, or an error's text, may hold anything."""
    kind: Any = type(value)
    if kind.__str__ in (object.__str__, kind.__repr__) or isinstance(value, BaseException):
        return f"<{kind.__name__}>"
    return str(value)
