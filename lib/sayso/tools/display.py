"""Validated arguments as JSON, for a person to approve.

pydantic's own dump won't do: it leaves fields out, adds others, renames them and runs serializers.
This reads the values themselves, and takes only their names from the schema.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import SchemaSerializer, SchemaValidator, from_json, to_json, to_jsonable_python

from sayso.data import plain, same, text_of
from sayso.tools.shapes import Member, Schema, Shapes

_ABSENT: Any = object()


class _OpaqueError(ValueError):
    """The value has no JSON form that says all there is to it."""


class Display:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._top = shapes.choices(shapes.root)
        self._codecs: dict[int, tuple[SchemaSerializer, SchemaValidator]] = {}

    def of(self, parsed: Any, given: dict[str, Any]) -> dict[str, Any]:
        """An argument that became an opaque object is shown as the input that it was made from."""
        with suppress(_OpaqueError):
            if (record := self._record(parsed, self._top)) is not None:
                return self._fields(parsed, record, given)
            if isinstance(shown := self._any(parsed, self._top), dict):
                return shown
        return dict(plain(given))

    def _any(self, value: Any, choices: list[Schema]) -> Any:
        if isinstance(value, Enum):
            return self._any(value.value, [])
        if isinstance(value, float) and not math.isfinite(value):
            return to_json(value).decode()
        if value is None or isinstance(value, str | int | float):
            return plain(value)
        if _is_root(value):
            return self._any(value.root, self._inside_root(value, choices))
        if (record := self._record(value, choices)) is not None:
            return self._fields(value, record, {})
        if isinstance(value, bytes | bytearray | Iterator | Secret | SecretStr | SecretBytes):
            raise _OpaqueError
        if isinstance(value, Mapping):
            inner = self._shapes.contents(choices)
            return _object((self._key(k), self._any(item, inner)) for k, item in value.items())
        if isinstance(value, Sequence | Set):
            inner = self._shapes.contents(choices)
            items = [self._any(item, inner) for item in value]
            # Sorted, so that every process writes the same set the same way.
            return sorted(items, key=repr) if isinstance(value, Set) else items
        with suppress(Exception):  # Dates, decimals, ids, paths, addresses and the like.
            if isinstance(text := to_jsonable_python(value), str):
                return plain(text)
        raise _OpaqueError

    def _key(self, key: Any) -> str:
        return text_of(self._any(key, []))

    def _record(self, value: Any, choices: list[Schema]) -> Schema | None:
        """The schema of the model, dataclass or TypedDict that `value` is, if it is one."""
        if isinstance(value, dict):
            typed = (choice for choice in choices if choice["type"] == "typed-dict")
            fitting = (choice for choice in typed if choice["fields"].keys() & value.keys())
            return min(fitting, key=lambda each: len(value.keys() ^ each["fields"]), default=None)
        if _is_root(value) or not _has_fields(value):
            return None
        return self._schema_of(type(value), choices)

    def _schema_of(self, kind: type[Any], choices: list[Schema]) -> Schema:
        """A validator may give another class than the schema names."""
        if not any(choice.get("cls") is kind for choice in choices):
            choices = self._shapes.choices(self._shapes.of_class(kind))
        for choice in choices:
            if choice.get("cls") is kind and choice["type"] in ("model", "dataclass"):
                return choice
        raise _OpaqueError

    def _inside_root(self, value: Any, choices: list[Schema]) -> list[Schema]:
        return self._shapes.choices(self._schema_of(type(value), choices)["schema"])

    def _fields(self, owner: Any, record: Schema, given: dict[str, Any]) -> dict[str, Any]:
        members, pairs = self._shapes.members(record), []
        for member in members:
            if (value := _get_field(owner, member)) is _ABSENT:
                continue
            try:
                pairs.append((member.key, self._field(value, member)))
            except _OpaqueError:
                if member.key in given:
                    pairs.append((member.key, plain(given[member.key])))
                elif not _is_default(owner, member, value):
                    raise
        extra = getattr(owner, "__pydantic_extra__", None) or {}
        if isinstance(owner, dict):
            extra = {key: item for key, item in owner.items() if key not in record["fields"]}
        return _object([*pairs, *self._any(extra, []).items()] if extra else pairs)

    def _field(self, value: Any, member: Member) -> Any:
        choices = self._shapes.choices(member.schema)
        try:
            shown = self._any(value, choices)
        except _OpaqueError:
            return self._serialized(value, member)
        is_text = value is not None and [each["type"] for each in choices] == ["json"]
        return to_json(shown).decode() if is_text else shown

    def _serialized(self, value: Any, member: Member) -> Any:
        """What the field's own serializer writes, if reading that back gives an equal value."""
        with suppress(Exception):
            if id(member.field) not in self._codecs:
                schema = self._shapes.standalone(member.schema), member.config
                self._codecs[id(member.field)] = SchemaSerializer(*schema), SchemaValidator(*schema)
            serializer, validator = self._codecs[id(member.field)]
            if not isinstance(value, Iterator):  # Writing it would use it up.
                text = serializer.to_json(value, by_alias=True, round_trip=True, warnings="error")
                if validator.validate_json(text) == value:
                    return plain(from_json(text))
        raise _OpaqueError

    def pin(self, parsed: Any, shown: dict[str, Any], given: dict[str, Any]) -> None:
        """Replace the values of default factories with those in `shown`. `given` values stay.

        It is for a default that can't be passed as input, since its field converts or takes none.
        """
        self._pin(parsed, self._top, shown, given)

    def _pin(self, value: Any, choices: list[Schema], shown: Any, given: Any) -> None:
        if _is_root(value):
            self._pin(value.root, self._inside_root(value, choices), shown, given)
        elif isinstance(shown, dict) and (record := self._record(value, choices)):
            for member in self._shapes.members(record):
                if member.key in shown and (item := _get_field(value, member)) is not _ABSENT:
                    wanted, source = shown[member.key], _at(given, member.key)
                    is_made_anew = member.has_factory or member.field.get("init") is False
                    if source is _ABSENT and is_made_anew:
                        _set_field(value, member, self._unconverted(member, wanted, like=item))
                    else:
                        self._pin(item, self._shapes.choices(member.schema), wanted, source)
        elif isinstance(value, Mapping | list | tuple) and isinstance(shown, dict | list):
            inner = self._shapes.contents(choices)
            for place, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                key = self._key(place) if isinstance(value, Mapping) else place
                self._pin(item, inner, _at(shown, key), _at(given, key))

    def _unconverted(self, member: Member, wanted: Any, like: Any) -> Any:
        """The value that `wanted` shows, read by the field's type without its validators."""
        layers: list[Any] = [member.schema]
        while layers[-1]["type"].startswith(("default", "nullable", "function-")):
            if "schema" not in layers[-1]:
                break
            layers.append(layers[-1]["schema"])
        for layer in layers:
            with suppress(Exception):
                validator = SchemaValidator(self._shapes.standalone(layer), member.config)
                value = validator.validate_json(to_json(wanted))
                if type(value) is type(like) and same(self._field(value, member), wanted):
                    return value
        return like


def _object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    listed = list(pairs)
    if len(shown := dict(listed)) < len(listed):
        raise _OpaqueError  # One value would hide another.
    return shown


def _is_root(value: Any) -> bool:
    # Not `isinstance`, since importing RootModel builds a schema.
    return isinstance(value, BaseModel) and value.__pydantic_root_model__


def _has_fields(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def _get_field(owner: Any, member: Member) -> Any:
    if member.field.get("init_only"):
        return _ABSENT
    if isinstance(owner, dict | BaseModel):
        return (owner if isinstance(owner, dict) else vars(owner)).get(member.name, _ABSENT)
    return getattr(owner, member.name, _ABSENT)


def _set_field(owner: Any, member: Member, value: Any) -> None:
    if isinstance(owner, dict):
        owner[member.name] = value
    else:
        object.__setattr__(owner, member.name, value)


def _is_default(owner: Any, member: Member, value: Any) -> bool:
    if isinstance(owner, BaseModel):
        return member.name not in owner.model_fields_set
    return value is member.schema.get("default", _ABSENT)


def _at(data: Any, key: str | int) -> Any:
    if isinstance(data, dict):
        return data.get(key, _ABSENT)
    is_there = isinstance(data, list) and isinstance(key, int) and key < len(data)
    return data[key] if is_there else _ABSENT
