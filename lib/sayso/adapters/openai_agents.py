"""A function tool of the OpenAI Agents SDK as a Sayso tool."""

import functools
from types import SimpleNamespace
from typing import Any, Unpack, cast

import agents
from agents.function_schema import FuncSchema, function_schema
from agents.tool_context import ToolContext as AgentsContext
from pydantic_core import to_json

from sayso.adapters.wrapping import Foreign, Gate, Values, wrapped
from sayso.data import same
from sayso.errors import ToolError, unusable
from sayso.models import ToolSpec
from sayso.tools.base import NamedToolOptions, Tool
from sayso.tools.context import ToolContext
from sayso.tools.results import as_json, result_of
from sayso.tools.running import call_off_loop
from sayso.tools.shapes import nodes, runs_own_code
from sayso.tools.signature import direct, name_of
from sayso.tools.typed import Parameters

#: The SDK sets this on the context when it has turned an exception into a string.
_HANDLED = "_function_tool_default_failure_handled"


def tool(obj: agents.FunctionTool, /, **options: Unpack[NamedToolOptions]) -> Tool:
    if not isinstance(obj, agents.FunctionTool):
        raise unusable(name_of(obj), "it is no agents.FunctionTool. A hosted tool runs only there")
    if why := _obstacle(obj):
        raise unusable(obj.name, why)
    spec = ToolSpec(obj.name, obj.description, obj.params_json_schema)
    # The SDK's own wrapper validates again, and answers an exception with a string.
    if function := getattr(obj, "__wrapped__", None):
        function = direct(function)
        schema = function_schema(function, use_docstring_info=False, strict_json_schema=False)
        parameters = Parameters.of(schema.params_pydantic_model)
        run = functools.partial(_call, obj.name, function, schema)
    else:
        parameters, run = None, functools.partial(_invoke, obj)
    foreign = Foreign(spec, parameters, run, _gate(obj, parameters), obj.timeout_seconds)
    return wrapped(foreign, options)


def _obstacle(obj: agents.FunctionTool) -> str | None:
    if obj.is_enabled is not True:
        return "`is_enabled` needs the SDK's agent. Drop it, and give Agent(tools=) a function"
    if obj.tool_input_guardrails or obj.tool_output_guardrails:
        return "its guardrails need the SDK's agent. Move them into require_approval= or the tool"
    is_the_sdks = type(obj.on_invoke_tool).__module__.startswith("agents.")
    if is_the_sdks and not hasattr(obj, "__wrapped__"):
        return "it stands for an agent or an MCP server. Use agent.as_tool or ai.mcp for those"
    return None


def _gate(obj: agents.FunctionTool, parameters: Parameters | None) -> Gate:
    predicate = obj.needs_approval
    # A predicate is written for the model's own JSON. Where validation may have made something
    # else of that, the SDK asks without consulting it.
    if not callable(predicate) or (parameters and _converts(parameters)):
        return predicate is not False

    async def asks(values: Values, ctx: ToolContext) -> bool:
        if not same(as_json(values), values):
            return True
        context = _context(obj.name, values, ctx)
        answer = await call_off_loop(
            functools.partial(predicate, context, values, ctx.idempotency_key)
        )
        return answer is not False

    return asks


def _converts(parameters: Parameters) -> bool:
    found = list(nodes(parameters.core_schema))
    return any(runs_own_code(node) or "validation_alias" in node for node in found)


async def _call(
    name: str, function: Any, schema: FuncSchema, values: Values, ctx: ToolContext
) -> Any:
    args, named = schema.to_call_args(cast(Any, SimpleNamespace(**values)))
    first = [_context(name, values, ctx)] if schema.takes_context else []
    return await result_of(functools.partial(function, *first, *args, **named), _content)


async def _invoke(obj: agents.FunctionTool, values: Values, ctx: ToolContext) -> Any:
    context = _context(obj.name, values, ctx)
    call = functools.partial(obj.on_invoke_tool, context, context.tool_arguments)
    result = await result_of(call, _content)
    if getattr(context, _HANDLED, False):
        raise ToolError(f"{obj.name} failed.")
    return result


def _context(name: str, values: Values, ctx: ToolContext) -> AgentsContext[Any]:
    text = to_json(as_json(values)).decode()
    return AgentsContext(
        ctx.deps, tool_name=name, tool_call_id=ctx.idempotency_key, tool_arguments=text
    )


def _content(result: Any) -> Any:
    return result.text if isinstance(result, agents.ToolOutputText) else result
