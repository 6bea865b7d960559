"""What a model sent as arguments, bounded, and with its common mistakes corrected."""

from typing import Any

from pydantic_core import from_json

from sayso.data import MAX_DEPTH, excess_in
from sayso.errors import InvalidInputError
from sayso.schemas import referred

#: More than any model writes in one step.
MAX_VALUES = 100_000

JsonSchema = dict[str, Any]
_ANYTHING: JsonSchema = {}
_TYPES = {str: "string", type(None): "null", list: "array", dict: "object"}


class Inputs:
    """Reads arguments by the JSON schema that the model was given. It doesn't check them."""

    def __init__(self, tool_name: str, schema: JsonSchema) -> None:
        #: How an error about these arguments begins.
        self.what = f"Invalid arguments for {tool_name}"
        self._schema = schema
        self._choices: dict[int, list[JsonSchema]] = {}

    def read(self, args: dict[str, Any]) -> dict[str, Any]:
        """Parses a list or object that was sent as text, and drops a null that means "default"."""
        allowance = _Allowance(self.what)
        allowance.spend_on(args)
        mended: dict[str, Any] = self._mend(args, self._choices_of(self._schema), allowance)
        return mended

    def _mend(self, value: Any, choices: list[JsonSchema], allowance: "_Allowance") -> Any:
        if isinstance(value, str) and _is_stringified(value, choices):
            value = allowance.parse(value)
        if not choices:
            return value
        if isinstance(value, dict):
            return self._mend_object(value, choices, allowance)
        if isinstance(value, list):
            inner = [each for choice in choices for each in self._items_of(choice)]
            return [
                self._mend(item, inner, allowance) if isinstance(item, str | dict | list) else item
                for item in value
            ]
        return value

    def _mend_object(
        self, value: dict[str, Any], choices: list[JsonSchema], allowance: "_Allowance"
    ) -> dict[str, Any]:
        mended = {}
        for key, item in value.items():
            inner: list[JsonSchema] = []
            is_optional = is_read_only = False
            for choice in choices:
                if (field := choice.get("properties", _ANYTHING).get(key)) is None:
                    inner += self._choices_of(choice.get("additionalProperties"))
                    continue
                inner += self._choices_of(field)
                if key not in choice.get("required", ()):
                    is_optional = True
                    is_read_only = isinstance(field, dict) and field.get("readOnly") is True
            if not (is_read_only or (item is None and is_optional and not _accepts(inner, "null"))):
                mended[key] = self._mend(item, inner, allowance)
        return mended

    def _items_of(self, schema: JsonSchema) -> list[JsonSchema]:
        rest = schema.get("items")
        places = [*schema.get("prefixItems", ()), *(rest if isinstance(rest, list) else [rest])]
        return [choice for place in places for choice in self._choices_of(place)]

    def _choices_of(self, schema: Any) -> list[JsonSchema]:
        """The schemas that a value here may fit, with references and unions opened."""
        if not isinstance(schema, dict):
            return [_ANYTHING] if schema is True else []
        if id(schema) not in self._choices:
            self._choices[id(schema)] = self._opened(schema, set())
        return self._choices[id(schema)]

    def _opened(self, schema: Any, seen: set[int]) -> list[JsonSchema]:
        if not isinstance(schema, dict):
            return self._choices_of(schema)
        if id(schema) in seen:
            return []
        seen.add(id(schema))
        parts = [part for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, ())]
        if "$ref" in schema:
            target = referred(self._schema, schema["$ref"])
            parts.append(_ANYTHING if target is None else target)
        own = [schema] if not parts or schema.keys() & {"type", "properties"} else []
        return own + [choice for part in parts for choice in self._opened(part, seen)]


def _is_stringified(text: str, choices: list[JsonSchema]) -> bool:
    kind = {"[": "array", "{": "object"}.get(text.lstrip()[:1])
    return kind is not None and _accepts(choices, kind) and not _accepts(choices, "string")


def _accepts(choices: list[JsonSchema], kind: str) -> bool:
    """Whether any of the choices takes a value of this JSON type."""
    for choice in choices:
        types = choice.get("type", kind)
        listed = [choice["const"]] if "const" in choice else choice.get("enum")
        is_listed = listed is None or any(_TYPES.get(type(each)) == kind for each in listed)
        if is_listed and kind in ([types] if isinstance(types, str) else types):
            return True
    return False


class _Allowance:
    """Counts values before any work is spent on them, since a validator notes every wrong one."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._left = MAX_VALUES

    def spend_on(self, value: Any) -> None:
        level = [value]
        for _ in range(MAX_DEPTH + 1):
            groups = [each for each in level if isinstance(each, dict | list | tuple)]
            if not groups:
                return
            self._spend(sum(map(len, groups)))
            level = [
                item
                for each in groups
                for item in (each.values() if isinstance(each, dict) else each)
            ]
        raise InvalidInputError(self._what, {"": f"Nested more than {MAX_DEPTH} levels deep"})

    def parse(self, text: str) -> Any:
        """The value that `text` spells, or else the text, for the validator to refuse."""
        self._spend(sum(map(text.count, ",[{")))
        if excess := excess_in(text.encode(errors="replace"), MAX_VALUES):
            raise InvalidInputError(self._what, {"": f"Holds {excess}"})
        try:
            return from_json(text, allow_inf_nan=False)
        except ValueError:
            return text

    def _spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise InvalidInputError(self._what, {"": f"More than {MAX_VALUES:,} values"})
