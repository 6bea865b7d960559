"""A Python function as a tool."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Unpack, get_type_hints, overload

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    ValidationError,
    create_model,
)
from pydantic_core import to_json

from sayso.data import invalid, plain
from sayso.models import ToolSpec
from sayso.tools.base import Arguments, Tool, ToolOptions, unusable
from sayso.tools.context import ToolContext
from sayso.tools.running import call_off_loop


class FunctionTool(Tool):
    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        self.function = function
        name = getattr(function, "__name__", repr(function))
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise unusable(name, "a tool returns its result, and reports progress with ctx.emit")
        try:
            self._model, self._wants_context = _arguments_model(name, function)
            schema = self._model.model_json_schema()
        except (PydanticUserError, NameError) as error:
            cause = str(error).splitlines()[0]
            raise unusable(name, f"its type hints give no JSON schema ({cause})") from error
        fields = self._model.model_fields.values()
        self._null_by_default = {field.alias for field in fields if field.default is None}
        super().__init__(ToolSpec(name, inspect.getdoc(function) or "", schema), **options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function itself, as in a unit test. No one is asked."""
        return self.function(*args, **kwargs)

    def validate(self, args: dict[str, Any]) -> Arguments:
        # `note: str = None` shows as null, which must then be taken back as it was shown.
        given = {k: v for k, v in args.items() if v is not None or k not in self._null_by_default}
        try:
            parsed = self._model.model_validate_json(to_json(given))
        except ValidationError as error:
            raise invalid(f"Invalid arguments for {self.name}", error) from None
        values = {name.removeprefix(_FIELD): value for name, value in parsed}
        return Arguments(values, plain(parsed.model_dump(by_alias=True)))

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        contexts = dict.fromkeys(self._wants_context, ctx)
        return await call_off_loop(functools.partial(self.function, **values, **contexts))


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> FunctionTool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of an async or plain function. Its hints and docstring are the schema."""
    if function is None:
        return functools.partial(FunctionTool, **options)
    return FunctionTool(function, **options)


# Fields are prefixed, so that a parameter may be called `schema`, `json` or `model_config`.
_FIELD = "arg_"


def _arguments_model(name: str, function: Callable[..., Any]) -> tuple[type[BaseModel], list[str]]:
    """A model of the parameters that the model fills, and the names of those that take `ctx`."""
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    contexts = []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise unusable(name, f"its parameter {key!r} can't be passed by name")
        if key not in hints:
            raise unusable(name, f"its parameter {key!r} has no type hint (Any will do)")
        if hints[key] in (ToolContext, ToolContext | None):
            contexts.append(key)
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[_FIELD + key] = (hints[key], default)
    config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda field: field.removeprefix(_FIELD),
    )
    return create_model(name, __config__=config, **fields), contexts
