"""A tool whose arguments pydantic validates."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Unpack

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_json

from sayso.data import invalid, same
from sayso.errors import ConfigError, InvalidInputError, unusable
from sayso.models import ToolSpec
from sayso.schemas import check_schema
from sayso.tools.base import Arguments, Tool, ToolOptions
from sayso.tools.copies import detached
from sayso.tools.display import Display
from sayso.tools.inputs import Inputs, JsonSchema
from sayso.tools.shapes import Schema, Shapes, nodes
from sayso.tools.showable import obstacles

#: Past this, listing pydantic's errors costs more than finding the first few again.
_MAX_ERRORS = 1000


class Parameters(NamedTuple):
    """How a tool's arguments are validated."""

    core_schema: Schema
    json_schema: JsonSchema
    #: From JSON text to a model or a dict. Raises ValidationError.
    parse: Callable[[bytes], Any]

    @classmethod
    def of(cls, model: type[BaseModel]) -> "Parameters":
        schema = finite(model.model_json_schema(schema_generator=_SchemaForLlms))
        return cls(model.__pydantic_core_schema__, schema, model.model_validate_json)


class TypedTool(Tool):
    def __init__(
        self, spec: ToolSpec, parameters: Parameters, **options: Unpack[ToolOptions]
    ) -> None:
        super().__init__(spec, **options)
        self._parameters = parameters
        self._inputs = Inputs(self.name, parameters.json_schema)
        shapes = Shapes(parameters.core_schema)
        self._display = Display(shapes)
        self._is_lazy = any(node["type"] == "generator" for node in nodes(shapes.root))
        if self.is_gated and (why := next(obstacles(shapes), None)):
            raise unusable(self.name, why)

    def validate(self, args: dict[str, Any]) -> Arguments:
        given = self._given(args)
        return self._arguments(self._parsed(given), given)

    def restore(self, args: dict[str, Any], shown: dict[str, Any]) -> Arguments | None:
        # After an edit `args` equal `shown`, and nothing in an edit may skip validation.
        if (found := super().restore(args, shown)) or same(args, shown):
            return found
        with suppress(ValueError, InvalidInputError):
            given = self._given(args)
            self._display.pin(parsed := self._parsed(given), shown, given)
            if same((found := self._arguments(parsed, given)).shown, shown):
                return found
        return None

    def _given(self, args: dict[str, Any]) -> dict[str, Any]:
        return self._inputs.read(args)

    def _arguments(self, parsed: Any, given: dict[str, Any]) -> Arguments:
        return Arguments(self._values(parsed), self._display.of(parsed, given))

    def _values(self, parsed: Any) -> dict[str, Any]:
        if isinstance(parsed, BaseModel):
            return {**vars(parsed), **(parsed.model_extra or {})}
        return dict(parsed)

    def _parsed(self, given: dict[str, Any]) -> Any:
        try:
            parsed = self._parameters.parse(to_json(given))
            return detached(parsed) if self._is_lazy else parsed
        except ValidationError as error:
            count = error.error_count()
            if count <= _MAX_ERRORS and not self._is_lazy:
                raise invalid(self._inputs.what, error) from None
            found = invalid(self._inputs.what, error) if count <= _MAX_ERRORS else None
        # An Iterable's errors don't say which parameter they are in, and the JSON schema's do.
        with suppress(ConfigError):
            check_schema(self._inputs.what, given, self._parameters.json_schema)
        raise found or InvalidInputError(self._inputs.what, {"": f"{count:,} values are wrong"})


class _SchemaForLlms(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def dataclass_field_schema(self, schema: core_schema.DataclassField) -> JsonSchemaValue:
        found = super().dataclass_field_schema(schema)
        return found if schema.get("init", True) else {**found, "readOnly": True}

    def field_is_required(self, field: Any, total: bool) -> bool:
        return bool(field.get("init", True)) and super().field_is_required(field, total)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # pydantic writes an infinity inside a list or a dict as null.
        if _is_finite(schema.get("default")):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])


def finite(schema: Any) -> Any:
    """A JSON schema without the infinite defaults and bounds that JSON can't write."""
    if isinstance(schema, list):
        return [finite(item) for item in schema if not _is_infinite(item)]
    if isinstance(schema, dict):
        return {key: finite(item) for key, item in schema.items() if not _is_infinite(item)}
    return schema


def _is_finite(default: Any) -> bool:
    if isinstance(default, dict | list | tuple):
        return all(map(_is_finite, default.values() if isinstance(default, dict) else default))
    return not _is_infinite(default)


def _is_infinite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)
