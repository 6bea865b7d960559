"""A LangChain tool as a Sayso tool."""

import functools
import types
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Unpack, get_args, get_origin

from langchain_core import tools
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from pydantic import BaseModel, PydanticUserError

from sayso.adapters.wrapping import Foreign, Values, names_used, wrapped
from sayso.errors import ToolError, unusable
from sayso.models import ToolSpec
from sayso.tools.base import NamedToolOptions, Tool
from sayso.tools.context import ToolContext
from sayso.tools.results import result_of
from sayso.tools.signature import Signature, name_of
from sayso.tools.typed import Parameters

_ONE_STRING = {
    "type": "object",
    "properties": {"tool_input": {"type": "string"}},
    "required": ["tool_input"],
    "additionalProperties": False,
}


def tool(obj: BaseTool, /, **options: Unpack[NamedToolOptions]) -> Tool:
    if not isinstance(obj, BaseTool):
        raise unusable(name_of(obj), "it is no LangChain BaseTool. For a function, use ai.tool")
    if any(_is_overridden(obj, method) for method in ("invoke", "ainvoke")):
        raise unusable(obj.name, "its class overrides `invoke`. Move that code into `_run`")
    if "langgraph.interrupt" in names_used(_function(obj)):
        why = "it calls LangGraph's interrupt. Take that out, and pass require_approval="
        raise unusable(obj.name, why)
    hints = _hints(obj)
    call_ids = [name for name, hint in hints.items() if _is_marked(hint, InjectedToolCallId)]
    if injected := sorted(_injected(obj) - set(call_ids)):
        why = f"its parameter {injected[0]!r} is injected by LangChain's graph. Read that from a "
        raise unusable(obj.name, why + "RunnableConfig parameter, or write it with ai.tool")
    parameters, schema = None, obj.args_schema or _ONE_STRING
    is_inferred = obj.args_schema is None and not isinstance(obj, tools.Tool)
    if is_inferred or not isinstance(schema, dict):
        configs = [name for name, hint in hints.items() if hint is RunnableConfig]
        parameters = _parameters(obj, without=[*call_ids, *configs])
        schema = parameters.json_schema
    spec = ToolSpec(obj.name, obj.description, schema)
    return wrapped(Foreign(spec, parameters, _Calls(obj, call_ids).run), options)


class _Calls:
    def __init__(self, obj: BaseTool, call_ids: list[str]) -> None:
        self._obj = obj
        self._call_ids = call_ids
        self._is_async = bool(getattr(obj, "coroutine", None)) or _is_overridden(obj, "_arun")
        # Given a JSON schema, LangChain passes values on as they are, and doesn't convert them
        # again. With no handlers, it lets an error out, and doesn't make a result of it.
        as_given = {"args_schema": {}, "handle_tool_error": False, "handle_validation_error": False}
        self._bare = obj.model_copy(update=as_given)

    async def run(self, values: Values, ctx: ToolContext) -> Any:
        deps = ctx.deps
        known = {**(deps if isinstance(deps, Mapping) else {}), "thread_id": ctx.thread_id}
        config = RunnableConfig(configurable={**known, "sayso": ctx})
        # LangChain makes optional fields of `*args` and `**kwargs`, and passes them only if set.
        passed = {k: v for k, v in values.items() if v is not None or k not in ("args", "kwargs")}
        passed |= dict.fromkeys(self._call_ids, ctx.idempotency_key)
        # Not `invoke`, which would take arguments with "type": "tool_call" for a whole call.
        start = self._bare.arun if self._is_async else self._bare.run
        try:
            return await result_of(functools.partial(start, passed, config=config), _content)
        except ToolException as error:
            handler = self._obj.handle_tool_error
            told = handler(error) if callable(handler) else handler
            raise ToolError(str(error if isinstance(told, bool | None) else told)) from None


def _content(result: Any) -> Any:
    if not isinstance(result, ToolMessage):
        return result
    if result.status == "error":
        raise ToolError(result.text)
    return result.content


def _parameters(obj: BaseTool, without: list[str]) -> Parameters:
    model: Any = obj.get_input_schema()
    if not issubclass(model, BaseModel):
        raise unusable(obj.name, "its args_schema is a pydantic.v1 model. Use a BaseModel of v2")
    if hidden := [name for name in without if name in model.model_fields]:
        body = {"__annotations__": dict.fromkeys(hidden, ClassVar[Any]), "__doc__": model.__doc__}
        model = types.new_class(model.__name__, (model,), exec_body=lambda own: own.update(body))
    try:
        return Parameters.of(model)
    except PydanticUserError as error:
        cause = str(error).splitlines()[0]
        raise unusable(obj.name, f"its args_schema gives no JSON schema ({cause})") from error


def _function(obj: BaseTool) -> Any:
    own = obj._arun if _is_overridden(obj, "_arun") else obj._run
    return getattr(obj, "coroutine", None) or getattr(obj, "func", None) or own


def _is_overridden(obj: BaseTool, method: str) -> bool:
    return not getattr(type(obj), method).__module__.startswith("langchain_core.")


def _hints(obj: BaseTool) -> dict[str, Any]:
    """Those of the function's parameters, and of the schema's fields."""
    hints = {}
    for function in [_function(obj), *([obj._run] if _is_overridden(obj, "_run") else [])]:
        signature = Signature(function, obj.name)
        for name, parameter in signature.parameters.items():
            with suppress(NameError):
                hints[name] = signature.hints.resolved(parameter.annotation)
    for name, field in getattr(obj.args_schema, "model_fields", {}).items():
        if field.metadata:
            hints[name] = Annotated[(field.annotation, *field.metadata)]
    return hints


def _injected(obj: BaseTool) -> set[str]:
    """The parameters that LangChain doesn't offer to the model."""
    offered = getattr(obj.tool_call_schema, "model_fields", {})
    fields = getattr(obj.args_schema, "model_fields", {})
    return {*obj._injected_args_keys, *(fields.keys() - offered.keys())}


def _is_marked(hint: Any, mark: type) -> bool:
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return any(note is mark or isinstance(note, mark) for note in notes)
