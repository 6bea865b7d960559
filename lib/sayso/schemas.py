"""Checking a value against a JSON schema, and saying what is wrong in a person's words.

jsonschema-rs decides whether a value fits. Its own errors are not used: it builds all of them at
once, each with a copy of the value, which for a long list of wrong items takes gigabytes.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from pydantic import TypeAdapter

from sayso.data import MAX_PROBLEMS, dotted
from sayso.errors import ConfigError, InvalidInputError

if TYPE_CHECKING:
    from jsonschema_rs import Validator, ValidatorMap

#: Tried in turn for a schema that names no draft. Many have draft 7's tuples or draft 4's bounds.
_DRAFTS = (
    "https://json-schema.org/draft/2020-12/schema",
    "http://json-schema.org/draft-07/schema#",
    "http://json-schema.org/draft-04/schema#",
)
_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "an object",
    "string": "text",
}
_FORMATS = {
    "date": "a date, such as 2030-12-31",
    "date-time": "a date and time, such as 2030-12-31T09:30:00Z",
    "duration": "a duration, such as PT1H30M",
    "email": "an email address",
    "time": "a time, such as 09:30:00",
    "uri": "a full URL",
    "uuid": "a UUID",
}
#: For the keywords that can be checked with no other part of the schema.
_RULES = {
    "minimum": "Must be at least {}",
    "maximum": "Must be at most {}",
    "exclusiveMinimum": "Must be more than {}",
    "exclusiveMaximum": "Must be less than {}",
    "multipleOf": "Must be a multiple of {}",
    "minLength": "Must have at least {} character{s}",
    "maxLength": "Must have at most {} character{s}",
    "minItems": "Must have at least {} item{s}",
    "maxItems": "Must have at most {} item{s}",
    "minProperties": "Must have at least {} field{s}",
    "maxProperties": "Must have at most {} field{s}",
    "uniqueItems": "Must not have the same item twice",
    "pattern": "Is not in the expected form",
    "format": "Must be {}",
}

_Path = tuple[str | int, ...]
_Problem = tuple[_Path, str]


def check_schema(what: str, value: Any, schema: Mapping[str, Any]) -> None:
    """Raise InvalidInputError, naming each bad field, unless the JSON `value` fits `schema`."""
    from jsonschema_rs import validator_map_for

    validator, readable, options = _compile(schema)
    problems: list[_Problem] = []
    try:
        if validator.is_valid(value):
            return
        root = _Part(readable, "#", readable, validator_map_for(readable, **options))
        with suppress(RecursionError):  # A schema may refer to itself in a circle.
            problems.extend(islice(_problems(value, root, ()), MAX_PROBLEMS))
    except ValueError:
        problems.append(((), "Has something in it that JSON can't hold"))
    fields: dict[str, str] = {}
    for path, why in problems or [((), "Is not allowed")]:
        fields.setdefault(dotted(path), why)
    raise InvalidInputError(what, fields)


def check_usable(schema: Mapping[str, Any]) -> None:
    """Raise ConfigError, with the reason, unless values can be checked against `schema`."""
    _compile(schema)


def referred(root: Mapping[str, Any], reference: str) -> Any:
    """What a `$ref` points at within `root`, or None."""
    found: Any = root if reference.partition("/")[0] == "#" else None
    for key in _keys_of(unquote(reference)):
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _keys_of(pointer: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def _compile(schema: Mapping[str, Any]) -> tuple["Validator", dict[str, Any], dict[str, Any]]:
    """A validator, with the schema and the options that it was built from."""
    from jsonschema_rs import validator_for

    reasons = []
    for keywords in (None, {"pattern": _BrowserPattern}):
        options = {**_options(), "keywords": keywords}
        for draft in (schema.get("$schema", _DRAFTS[0]), *_DRAFTS):
            readable = {**schema, "$schema": draft}
            try:
                return validator_for(readable, **options), readable, options
            except ValueError as error:
                reasons.append(str(error).partition("\n")[0][:200])
    raise ConfigError(f"The JSON schema is not valid: {reasons[0]}")


class _BrowserPattern:
    r"""For patterns such as `[\w-.]`, which ECMA-262 allows and jsonschema-rs refuses.

    This engine is the second choice, since it puts no limit on backtracking.
    """

    def __init__(self, schema: dict[str, Any], pattern: str, path: list[str | int]) -> None:
        from regress import Regex, RegressError

        try:
            self._regex = Regex(pattern, "u")
        except RegressError:
            self._regex = Regex(pattern)

    def validate(self, value: Any) -> None:
        if isinstance(value, str) and not self._regex.find(value):
            raise ValueError("no match")


@cache
def _options() -> dict[str, Any]:
    from jsonschema_rs import validator_for

    def like(name: str) -> Callable[[str], bool]:
        return validator_for({"format": name}, validate_formats=True).is_valid

    # Wider than the RFCs, as pydantic is: a time needs no zone, and an address may have accents.
    formats = {
        "date-time": lambda text: len(text) > 10 and _parses(datetime.fromisoformat, text.upper()),
        "time": lambda text: ":" in text and _parses(time.fromisoformat, text.upper()),
        "duration": lambda text: _parses(_durations().validate_strings, text),
        "email": like("idn-email"),
        "uri": like("iri"),
        "uuid": like("uuid"),  # Drafts before 2019 don't know it.
    }
    return {"offline": True, "validate_formats": True, "formats": formats}


@cache
def _durations() -> TypeAdapter[timedelta]:
    return TypeAdapter(timedelta)


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _satisfies(value: Any, keyword: str, limit: Any) -> bool:
    return _compile({keyword: limit})[0].is_valid(value)


class _Part(NamedTuple):
    """A schema inside the whole one."""

    schema: Any
    pointer: str
    root: dict[str, Any]
    validators: "ValidatorMap"

    @property
    def fits(self) -> Callable[[Any], bool]:
        validator = self.validators.get(self.pointer)
        return validator.is_valid if validator else lambda value: True

    def get(self, keyword: str, default: Any = None) -> Any:
        return self.schema.get(keyword, default) if isinstance(self.schema, dict) else default

    def at(self, *keys: str | int) -> "_Part":
        schema, pointer = self.schema, self.pointer
        for key in keys:
            schema = schema[int(key) if isinstance(schema, list) else key]
            pointer += "/" + str(key).replace("~", "~0").replace("/", "~1")
        return self._replace(schema=schema, pointer=pointer)

    def each(self, keyword: str) -> list["_Part"]:
        return [self.at(keyword, index) for index in range(len(self.get(keyword, ())))]

    def includes(self) -> list["_Part"]:
        """The other parts that a value of this one must always fit."""
        parts, pointer = self.each("allOf"), unquote(self.get("$ref", ""))
        if pointer in self.validators:
            parts.append(self._replace(schema=self.root, pointer="#").at(*_keys_of(pointer)))
        return parts


def _problems(value: Any, part: _Part, path: _Path) -> Iterator[_Problem]:
    """The problems of a value that doesn't fit: at least one, and found lazily."""
    problems = _search(value, part, path)
    yield next(problems, (path, "Is not allowed"))
    yield from problems


def _search(value: Any, part: _Part, path: _Path) -> Iterator[_Problem]:
    if mismatch := _mismatch(value, part):
        yield path, _must_be(mismatch)
        return
    for keyword in _RULES:
        limit = part.get(keyword, False)
        if limit is True and keyword.startswith("exclusive"):  # As draft 4 writes it.
            limit = part.get(keyword.removeprefix("exclusive").lower())
        if limit is not False and not _satisfies(value, keyword, limit):
            shown = _FORMATS.get(limit, f"a valid {limit}") if keyword == "format" else limit
            yield path, _RULES[keyword].format(shown, s="" if limit == 1 else "s")
    if isinstance(value, dict):
        yield from _field_problems(value, part, path)
    elif isinstance(value, list):
        yield from _item_problems(value, part, path)
    for other in _also_applying(value, part):
        if not other.fits(value):
            yield from _problems(value, other, path)
    for choices in (part.each("anyOf"), part.each("oneOf")):
        if choices and not any(choice.fits(value) for choice in choices):
            yield from _choice_problems(value, choices, path)


def _also_applying(value: Any, part: _Part) -> Iterator[_Part]:
    yield from part.includes()
    if part.get("if") is not None:
        branch = "then" if part.at("if").fits(value) else "else"
        if part.get(branch) is not None:
            yield part.at(branch)


def _field_problems(value: dict[str, Any], part: _Part, path: _Path) -> Iterator[_Problem]:
    for name in part.get("required", ()):
        if name not in value:
            yield (*path, name), "Field required"
    named = part.get("properties", {})
    for name in named:
        if name in value and not part.at("properties", name).fits(value[name]):
            yield from _problems(value[name], part.at("properties", name), (*path, name))
    patterns = [
        (_compile({"pattern": pattern})[0].is_valid, part.at("patternProperties", pattern))
        for pattern in part.get("patternProperties", ())
    ]
    for matches, field in patterns:
        for name in filter(matches, value):
            if not field.fits(value[name]):
                yield from _problems(value[name], field, (*path, name))
    if part.get("additionalProperties", True) is not True:
        fits = (field := part.at("additionalProperties")).fits
        for name, item in value.items():
            if not (fits(item) or name in named or any(match(name) for match, _ in patterns)):
                yield from _problems(item, field, (*path, name))


def _item_problems(value: list[Any], part: _Part, path: _Path) -> Iterator[_Problem]:
    is_old_tuple = isinstance(part.get("items"), list)
    first, rest = ("items", "additionalItems") if is_old_tuple else ("prefixItems", "items")
    leading = part.each(first)
    for index, (item, place) in enumerate(zip(value, leading, strict=False)):
        if not place.fits(item):
            yield from _problems(item, place, (*path, index))
    if part.get(rest) is not None:
        fits = (place := part.at(rest)).fits
        for index, item in islice(enumerate(value), len(leading), None):
            if not fits(item):
                yield from _problems(item, place, (*path, index))


def _choice_problems(value: Any, choices: list[_Part], path: _Path) -> Iterator[_Problem]:
    """The problems of the choice that the value was meant as, or else what the choices are."""
    wanted: dict[_Path, list[str]] = {}
    for choice in choices:
        where, mismatch = next(_signs_against(value, choice), ((), []))
        if not mismatch:
            yield from _problems(value, choice, path)
            return
        wanted.setdefault(where, []).extend(mismatch)
    where = max(wanted, key=len)
    yield (*path, *where), _must_be(wanted[where])


def _signs_against(value: Any, choice: _Part) -> Iterator[tuple[_Path, list[str]]]:
    """What shows that this choice wasn't meant: the value's type, or a field such as `kind`."""
    for part in (choice, *choice.includes()):
        if mismatch := _mismatch(value, part):
            yield (), mismatch
        for name in part.get("properties", ()) if isinstance(value, dict) else ():
            field = part.at("properties", name)
            if name in value and len(tags := _listed(field)) == 1 and not field.fits(value[name]):
                yield (name,), tags


def _mismatch(value: Any, part: _Part) -> list[str]:
    """What the value should be, if it is of the wrong type or not among the listed values."""
    if (listed := _listed(part)) and not part.fits(value):
        return listed
    if (types := part.get("type")) and not _satisfies(value, "type", types):
        return [_TYPES[name] for name in ([types] if isinstance(types, str) else types)]
    return []


def _listed(part: _Part) -> list[str]:
    values = [part.get("const")] if part.get("const", ...) is not ... else part.get("enum", ())
    return [json.dumps(value, ensure_ascii=False)[:60] for value in islice(values, 12)]


def _must_be(options: list[str]) -> str:
    options = list(dict.fromkeys(options))
    *others, last = options if len(options) <= 10 else [*options[:10], "another listed value"]
    return f"Must be {', '.join(others)} or {last}" if others else f"Must be {last}"
