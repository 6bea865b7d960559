"""A tool's JSON schema, in a form that vendors take.

This only changes what the model is shown. Arguments are still checked against the tool's own
schema, so whatever is left out here is still enforced.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json

from sayso.providers.history import Json
from sayso.schemas import referred

_UNIONS = ("anyOf", "oneOf", "allOf")
#: The keywords that hold one schema, a list of them, and a map of them.
_ONE = ("items", "additionalProperties")
_LIST = (*_UNIONS, "prefixItems")
_MAP = ("properties", "patternProperties", "$defs", "definitions")
#: Keywords that tell a model nothing.
_DROPPED = ("title", "$defs", "definitions", "$id", "$comment", "discriminator")
#: References can be recursive, or multiply. Past these counts, they aren't written out.
_MOST_REFERENCES = 200
_MOST_NESTED_REFERENCES = 8


def fitted(schema: Json, *, simplest: bool) -> Json:
    """Worked out once for each schema, so the result is shared and must not be changed."""
    return _fitted(to_json(schema), simplest)


@lru_cache(1024)
def _fitted(source: bytes, simplest: bool) -> Json:
    schema = _as_object(_mended(from_json(source)))
    if not simplest:
        return schema
    simple = _Simplifier(schema).simplified(schema, ())
    # Nova allows nothing else at the top.
    top: Json = {name: simple[name] for name in ("properties", "required") if name in simple}
    return {"type": "object", "properties": {}, **top}


def _mended(given: Any) -> Json:
    """The same rules, with every array's `items` and every object's `properties` spelled out."""
    if not isinstance(given, dict):
        return {}
    schema = {k: v for k, v in given.items() if k != "$schema" and _is_well_formed(k, v)}
    if isinstance(schema.get("items"), list):
        # A tuple, as older drafts wrote it.
        schema["prefixItems"] = schema.pop("items")
        schema.pop("additionalItems", None)
    for name, value in schema.items():
        if name in _LIST:
            schema[name] = list(map(_mended, value))
        elif name in _MAP:
            schema[name] = {key: _mended(each) for key, each in value.items()}
        elif name in _ONE and isinstance(value, dict):
            schema[name] = _mended(value)
    if "array" in _types(schema) and not isinstance(schema.get("items"), dict):
        schema["items"] = _any_of(schema.get("prefixItems", []))
    if "object" in _types(schema) and "properties" not in schema:
        # Servers that make a grammar of the schema would otherwise allow only `{}`.
        schema = {**schema, "properties": {}}
        schema.setdefault("additionalProperties", True)
    return schema


def _is_well_formed(name: str, value: Any) -> bool:
    if name in _LIST or name in ("required", "enum"):
        return isinstance(value, list)
    if name in _MAP:
        return isinstance(value, dict)
    return value is not None or name in ("default", "const")


def _types(schema: Json) -> list[Any]:
    kind = schema.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _any_of(options: list[Json]) -> Json:
    distinct = list({to_json(option): option for option in options}.values())
    return {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), {})


def _as_object(schema: Json) -> Json:
    """Vendors take only a plain object at the top, so the members of a union there are joined."""
    if not schema.keys() & {"$ref", "enum", "const", "not", *_UNIONS}:
        return {"properties": {}, **schema, "type": "object"}
    options: dict[str, list[Json]] = {}
    required: list[Any] = []
    for member, always_holds in _members(schema, schema, True, set()):
        for name, each in member.get("properties", {}).items():
            options.setdefault(name, []).append(each)
        required += member.get("required", []) if always_holds else []
    kept: Json = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    properties = {name: _any_of(each) for name, each in options.items()}
    names = [name for name in properties if name in required]
    return {"type": "object", "properties": properties, "required": names, **kept}


def _members(
    schema: Json, root: Json, always_holds: bool, seen: set[str]
) -> Iterator[tuple[Json, bool]]:
    yield schema, always_holds
    reference = str(schema.get("$ref", "#"))
    if reference != "#" and reference not in seen and len(seen) < _MOST_REFERENCES:
        seen.add(reference)
        yield from _members(_resolved(reference, root), root, always_holds, seen)
    for union in _UNIONS:
        for member in schema.get(union, ()):
            yield from _members(member, root, always_holds and union == "allOf", seen)


def _resolved(reference: str, root: Json) -> Json:
    """What a reference within the schema points at, or any value if there is no such place."""
    return root if (found := referred(root, reference)) is root else _mended(found)


class _Simplifier:
    """Keeps to the few keywords that Gemini and Nova take. The rest is said in descriptions."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._references_left = _MOST_REFERENCES

    def simplified(self, schema: Json, inside: tuple[str, ...]) -> Json:
        rest = {name: value for name, value in schema.items() if name not in _DROPPED}
        if reference := str(rest.pop("$ref", "")):
            return self._written_out(reference, rest, inside)
        if members := rest.pop("allOf", None):
            if len(members) == 1:
                return self.simplified({**members[0], **rest}, inside)
            rest["allOf"] = members
        options = rest.pop("anyOf", None) or rest.pop("oneOf", None) or []
        options = [option for option in options if option.get("type") != "null"]
        if len(options) == 1:
            return self.simplified({**options[0], **rest}, inside)
        simple = {"anyOf": [self.simplified(each, inside) for each in options]} if options else {}
        simple = simple or self._typed(rest, inside)
        said = [str(rest.pop("description", "")), to_json(rest).decode() if rest else ""]
        return {**simple, "description": " ".join(said).strip()} if any(said) else simple

    def _written_out(self, reference: str, rest: Json, inside: tuple[str, ...]) -> Json:
        self._references_left -= 1
        is_too_far = self._references_left < 0 or len(inside) >= _MOST_NESTED_REFERENCES
        target = _resolved(reference, self._root)
        if reference in inside or is_too_far:
            kind = {"type": "object"} if "object" in _types(target) else {}
            return {**kind, "description": f"Another {reference.rpartition('/')[2]}."}
        return self.simplified({**target, **rest}, (*inside, reference))

    def _typed(self, rest: Json, inside: tuple[str, ...]) -> Json:
        """The type, and what belongs to it. Those keywords are taken out of `rest`."""
        kinds = [kind for kind in _types(rest) if kind != "null"]
        values = [rest["const"]] if "const" in rest else rest.get("enum")
        if values and all(isinstance(value, str) for value in values):
            for name in ("type", "const", "enum"):
                rest.pop(name, None)
            return {"type": "string", "enum": values}
        if len(kinds) != 1:
            return {}
        del rest["type"]
        simple: Json = {"type": kinds[0]}
        if kinds == ["array"]:
            simple["items"] = self.simplified(rest.pop("items", {}), inside)
        elif kinds == ["object"] and (fields := rest.pop("properties", None)):
            simple["properties"] = {k: self.simplified(each, inside) for k, each in fields.items()}
            named = rest.pop("required", ())
            simple["required"] = [name for name in fields if name in named]
            if rest.get("additionalProperties") is False:
                del rest["additionalProperties"]
        return simple
