"""A pydantic-ai tool as a Sayso tool."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Unpack, cast

import pydantic_ai
from pydantic import TypeAdapter
from pydantic_ai import exceptions
from pydantic_core import core_schema

from sayso.adapters.wrapping import Foreign, Values, names_used, wrapped
from sayso.errors import OutcomeUnknownError, ToolError, unusable
from sayso.models import ToolSpec
from sayso.tools.base import NamedToolOptions, Tool
from sayso.tools.context import ToolContext
from sayso.tools.results import result_of
from sayso.tools.running import call_off_loop
from sayso.tools.signature import Signature, direct, name_of
from sayso.tools.typed import Parameters


def tool(obj: pydantic_ai.Tool[Any], /, **options: Unpack[NamedToolOptions]) -> Tool:
    if not isinstance(obj, pydantic_ai.Tool):
        fix = "Of a FunctionToolset, wrap each of `.tools.values()`"
        raise unusable(name_of(obj), f"it is no pydantic_ai.Tool. {fix}")
    if why := _obstacle(obj, has_rule=options.get("require_approval", False) is not False):
        raise unusable(obj.name, why)
    calls = _Calls(obj)
    schema = obj.function_schema
    spec = ToolSpec(obj.name, obj.description or "", schema.json_schema)
    gate = obj.requires_approval if obj.args_validator is None else calls.asks
    foreign = Foreign(spec, _parameters(obj), calls.run, gate, obj.timeout, schema.single_arg_name)
    return wrapped(foreign, options)


def _obstacle(obj: pydantic_ai.Tool[Any], *, has_rule: bool) -> str | None:
    used = names_used(obj.function)
    if obj.prepare is not None:
        return "`prepare` needs pydantic-ai's run. Drop it, and give Agent(tools=) a function"
    if obj.sequential:
        return "it is `sequential`, and a step's calls run side by side. Take a lock in the tool"
    if "CallDeferred" in used:
        return "it raises CallDeferred. Write it with ai.tool, and return ai.Later"
    if "ApprovalRequired" in used and not (has_rule or obj.requires_approval):
        return (
            "it raises ApprovalRequired once it has started, and approval comes before the start. "
            "Pass require_approval=, or raise that in its args_validator"
        )
    return None


def _parameters(obj: pydantic_ai.Tool[Any]) -> Parameters | None:
    schema = obj.function_schema
    parse = schema.validator.validate_json
    if sole := schema.single_arg_name:
        signature = Signature(obj.function, obj.name)
        shape = TypeAdapter(signature.hints.resolved(signature.parameters[sole].annotation))
        return Parameters(shape.core_schema, schema.json_schema, lambda text: parse(text)[sole])
    if not schema.parameter_fields:
        return None
    fields = core_schema.typed_dict_schema(schema.parameter_fields)
    whole = core_schema.definitions_schema(fields, schema.definitions)
    return Parameters(whole, schema.json_schema, parse)


class _Calls:
    def __init__(self, obj: pydantic_ai.Tool[Any]) -> None:
        self._obj = obj

    async def asks(self, values: Values, ctx: ToolContext) -> bool:
        """Runs the tool's `args_validator`, which may refuse the call or ask for approval."""
        check = self._obj.function_schema.adapt_args_validator(self._obj.args_validator)
        assert check is not None

        async def checked(*, approved: bool) -> None:
            context = self._context(ctx, approved=approved)
            await call_off_loop(functools.partial(check, context, **values))

        with self._errors():
            try:
                await checked(approved=False)
            except exceptions.ApprovalRequired:
                await checked(approved=True)  # For the checks that come after that one.
                return True
        return bool(self._obj.requires_approval)

    async def run(self, values: Values, ctx: ToolContext) -> Any:
        schema, named = self._obj.function_schema, dict(values)
        approved = ctx.approval is not None
        args = [self._context(ctx, approved=approved)] if schema.takes_ctx else []
        args += [named.pop(name) for name in schema.positional_fields]
        args += named.pop(schema.var_positional_field) if schema.var_positional_field else ()
        with self._errors():
            call = functools.partial(direct(schema.function), *args, **named)
            return await result_of(call, _content)

    def _context(self, ctx: ToolContext, *, approved: bool) -> pydantic_ai.RunContext[Any]:
        return pydantic_ai.RunContext(
            deps=ctx.deps,
            model=cast(Any, None),
            usage=pydantic_ai.RunUsage(),
            tool_name=self._obj.name,
            tool_call_id=ctx.idempotency_key or None,
            tool_call_approved=approved,
            conversation_id=ctx.thread_id,
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
            raise ToolError(error.message) from None
        except exceptions.ApprovalRequired:
            raise ToolError(
                f"{self._obj.name} stopped, because this call needs an approval that its "
                "require_approval rule didn't ask for."
            ) from None
        except exceptions.CallDeferred:
            raise OutcomeUnknownError("it put its result off with CallDeferred") from None


def _content(result: Any) -> Any:
    """What pydantic-ai would tell the model. A ToolReturn's metadata is not for it."""
    if not isinstance(result, pydantic_ai.ToolReturn):
        return result
    value = result.return_value
    return {"result": value, "content": result.content} if result.content else value
