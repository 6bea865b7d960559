"""Reading a pydantic core schema: what may stand at each place, and under which name."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import PydanticUserError, TypeAdapter

Schema = Mapping[str, Any]

#: The schemas that only add a step to another, and where they keep it.
_WRAPPERS = {
    "custom-error": "schema",
    "default": "schema",
    "definitions": "schema",
    "function-after": "schema",
    "function-before": "schema",
    "function-wrap": "schema",
    "json-or-python": "json_schema",
    "lax-or-strict": "lax_schema",
    "nullable": "schema",
}
#: Keys that hold the author's own data, which may look like a schema and isn't one.
_DATA = {"config", "custom_error_context", "default", "expected", "metadata", "serialization"}
RECORDS = ("model", "dataclass", "typed-dict")


class Member(NamedTuple):
    """One field of a model, dataclass or TypedDict."""

    #: In Python.
    name: str
    #: In the JSON schema.
    key: str
    field: Schema
    config: Any

    @property
    def schema(self) -> Schema:
        schema: Schema = self.field["schema"]
        return schema

    @property
    def has_factory(self) -> bool:
        return "default_factory" in self.schema


class Shapes:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self._definitions: dict[str, Schema] = {}
        # By id. Each entry keeps its schema alive, so that the id is never used again.
        self._choices: dict[int, tuple[Schema, list[Schema]]] = {}
        self._members: dict[int, tuple[Schema, list[Member]]] = {}
        self._classes: dict[type, Schema] = {}
        self.choices(root)

    def of_class(self, kind: type) -> Schema:
        """The schema of a model or dataclass that the root doesn't name."""
        if kind not in self._classes:
            try:
                self._classes[kind] = dict(TypeAdapter(kind).core_schema)
            except PydanticUserError:
                self._classes[kind] = {"type": "any"}
        return self._classes[kind]

    def choices(self, schema: Schema) -> list[Schema]:
        """The schemas that a value here may have come from, with unions and wrappers opened."""
        if id(schema) not in self._choices:
            self._definitions.update((each["ref"], each) for each in schema.get("definitions", ()))
            inner = self._inside(schema)
            found = [each for part in inner for each in self.choices(part)] if inner else [schema]
            self._choices[id(schema)] = schema, found
        return self._choices[id(schema)][1]

    def _inside(self, schema: Schema) -> list[Schema]:
        match schema["type"]:
            case "definition-ref":
                return [self._definitions[schema["schema_ref"]]]
            case "union":
                return [each[0] if isinstance(each, tuple) else each for each in schema["choices"]]
            case "tagged-union":
                return list(schema["choices"].values())
            case "chain":
                return list(schema["steps"])
        return [schema[_WRAPPERS[schema["type"]]]] if schema["type"] in _WRAPPERS else []

    def contents(self, choices: list[Schema]) -> list[Schema]:
        """The choices for an item of a collection, or for a value of a mapping."""
        places: list[Schema] = []
        for choice in choices:
            inner = choice.get("items_schema") or choice.get("values_schema") or []
            places += inner if isinstance(inner, list) else [inner]
            if choice["type"] == "named-tuple":
                places += [field["schema"] for field in choice["fields"]]
        return [each for place in places for each in self.choices(place)]

    def members(self, record: Schema) -> list[Member]:
        if id(record) not in self._members:
            body = record if record["type"] == "typed-dict" else self.choices(record["schema"])[0]
            fields = () if record.get("root_model") else body.get("fields", ())
            named = fields.items() if isinstance(fields, dict) else ((f["name"], f) for f in fields)
            config = record.get("config", {})
            found = [Member(name, _key(name, each, config), each, config) for name, each in named]
            self._members[id(record)] = record, found
        return self._members[id(record)][1]

    def standalone(self, schema: Schema) -> Any:
        """A part of the schema, fit to build a validator or a serializer from."""
        own = {node["ref"] for node in nodes(schema) if "ref" in node}
        shared = [each for ref, each in self._definitions.items() if ref not in own]
        return {"type": "definitions", "schema": schema, "definitions": shared}

    def reachable(self, schema: Schema) -> Iterator[Schema]:
        """Every node in `schema`, and in the definitions that it refers to."""
        waiting, seen = [schema], set()
        while waiting:
            for node in nodes(waiting.pop()):
                yield node
                if (ref := node.get("schema_ref")) and ref not in seen:
                    seen.add(ref)
                    waiting.append(self._definitions[ref])


def nodes(part: Any) -> Iterator[Schema]:
    if isinstance(part, dict):
        is_node = isinstance(part.get("type"), str)
        if is_node:
            yield part
        for key, inner in part.items():
            if not (is_node and key in _DATA):
                yield from nodes(inner)
    elif isinstance(part, list | tuple):
        for inner in part:
            yield from nodes(inner)


def runs_own_code(node: Schema) -> bool:
    """Whether the node calls a validator or an initialiser that isn't pydantic's."""
    if node["type"].startswith("function-"):
        module = getattr(node["function"]["function"], "__module__", None) or ""
        return module.partition(".")[0] != "pydantic"
    if node["type"] == "model":
        # pydantic sets this hook itself for a model with private attributes.
        hook = node.get("post_init") and node["cls"].model_post_init.__name__
        return bool(node.get("custom_init") or (hook and hook != "init_private_attributes"))
    return bool(node.get("post_init"))


def _key(name: str, field: Schema, config: Mapping[str, Any]) -> str:
    alias = field.get("validation_alias", name) if config.get("validate_by_alias", True) else name
    if isinstance(alias, str):
        return alias
    return next((path[0] for path in alias if isinstance(path, list) and len(path) == 1), name)
