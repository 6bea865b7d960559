"""What `Tool.from_schema` is given, checked at start-up."""

import functools
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from sayso.data import plain
from sayso.errors import ConfigError, unusable
from sayso.schemas import check_usable
from sayso.tools.context import ToolContext
from sayso.tools.inputs import JsonSchema
from sayso.tools.results import result_of
from sayso.tools.signature import VARIADIC, Signature


class Handler:
    """A function of the arguments, and of `ctx` if it wants that too."""

    def __init__(self, name: str, run: Callable[..., Any]) -> None:
        self._signature = Signature(run, name)
        self.returns_later = self._signature.returns_later
        listed = list(self._signature.parameters.values())
        others = listed if listed and listed[0].kind is Parameter.VAR_POSITIONAL else listed[1:]
        self._context = next(filter(self._takes_context, others), None)
        needed = [p for p in others if p.default is p.empty and p.kind not in VARIADIC]
        if not listed or needed not in ([], [self._context]):
            raise unusable(name, "`run` takes (arguments, ctx), or only (arguments)")

    def _takes_context(self, parameter: Parameter) -> bool:
        is_named = parameter.name in ("ctx", "context") or self._signature.is_context(parameter)
        is_needed = parameter.default is parameter.empty
        return parameter.kind is not parameter.VAR_KEYWORD and (is_named or is_needed)

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        call, place = functools.partial(self._signature.callable, values), self._context
        if place and place.kind in (place.POSITIONAL_ONLY, place.VAR_POSITIONAL):
            call = functools.partial(call, ctx)
        elif place:
            call = functools.partial(call, **{place.name: ctx})
        return await result_of(call)


def usable_schema(name: str, schema: Any) -> JsonSchema:
    if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
        raise unusable(name, 'its schema must be a dict with "type": "object"')
    try:
        own: JsonSchema = plain({"type": "object", "properties": {}, **schema})
        check_usable(own)
    except (ValueError, ConfigError) as error:
        raise unusable(name, f"its schema can't be read ({error})") from None
    return own
