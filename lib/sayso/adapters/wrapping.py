"""What the adapters share."""

import functools
from collections.abc import Awaitable, Callable, Iterator
from types import CodeType
from typing import Any, NamedTuple, Unpack

from sayso.models import ToolSpec
from sayso.tools.base import CallableTool, NamedToolOptions, Run, Tool, ToolOptions
from sayso.tools.context import ToolContext
from sayso.tools.copies import detached
from sayso.tools.rules import Rule, RuleFunction
from sayso.tools.running import call_off_loop
from sayso.tools.signature import layers
from sayso.tools.typed import Parameters, TypedTool, finite

Values = dict[str, Any]
Gate = bool | Callable[[Values, ToolContext], Awaitable[bool]]


class Foreign(NamedTuple):
    """A tool of another framework, taken apart."""

    spec: ToolSpec
    #: None if only the JSON schema says what it takes.
    parameters: Parameters | None
    run: Run
    #: Whether its own framework would ask for approval.
    gate: Gate = False
    timeout: float | None = None
    #: The parameter that takes all of the arguments as one object, if there is one.
    sole_parameter: str | None = None


def wrapped(foreign: Foreign, given: NamedToolOptions) -> Tool:
    options: Any = dict(given)
    spec = ToolSpec(
        options.pop("name", foreign.spec.name),
        options.pop("description", foreign.spec.description),
        finite(foreign.spec.schema),
    )
    options["require_approval"] = _either(options.get("require_approval", False), foreign.gate)
    if foreign.timeout is not None:
        options.setdefault("timeout", foreign.timeout)
    if foreign.parameters is None:
        return CallableTool(spec, foreign.run, **options)
    return _Typed(spec, foreign, **options)


class _Typed(TypedTool):
    def __init__(self, spec: ToolSpec, foreign: Foreign, **options: Unpack[ToolOptions]) -> None:
        assert foreign.parameters is not None
        super().__init__(spec, foreign.parameters, **options)
        self._foreign = foreign

    def _values(self, parsed: Any) -> Values:
        sole = self._foreign.sole_parameter
        return {sole: parsed} if sole else super()._values(parsed)

    async def run(self, values: Values, ctx: ToolContext) -> Any:
        return await self._foreign.run(values, ctx)


def _either(ours: Rule | RuleFunction, theirs: Gate) -> Rule | RuleFunction:
    """A call is gated if either side says so. Ours says who decides."""
    if not callable(ours) and not callable(theirs):
        return theirs if ours is False else ours

    async def rule(values: Values, ctx: ToolContext) -> Any:
        asks = await theirs(detached(values), ctx) if callable(theirs) else theirs
        own = await call_off_loop(functools.partial(ours, values, ctx)) if callable(ours) else ours
        return asks if own is False else own

    return ours if theirs is False else rule


def names_used(function: Any) -> set[str]:
    """The names in a function's own code. A global also counts as `package.name`."""
    found: set[str] = set()
    for layer in layers(function):
        for name in _names_in(layer.__code__) if hasattr(layer, "__globals__") else ():
            found.add(name)
            if callable(value := layer.__globals__.get(name)) and hasattr(value, "__name__"):
                package = str(getattr(value, "__module__", "")).partition(".")[0]
                found |= {value.__name__, f"{package}.{value.__name__}"}
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
