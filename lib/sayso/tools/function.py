"""A Python function as a tool."""

import copy
import functools
import inspect
import math
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from pydantic_core import to_json

from sayso.models import ToolSpec
from sayso.tools.base import Arguments, NamedToolOptions
from sayso.tools.context import ToolContext
from sayso.tools.parameters import PREFIX, FunctionParameters
from sayso.tools.results import result_of
from sayso.tools.shapes import Shapes
from sayso.tools.signature import Signature, direct, layers, name_of
from sayso.tools.typed import TypedTool

P = ParamSpec("P")
R = TypeVar("R")
_R_co = TypeVar("_R_co", covariant=True)


class FunctionTool(TypedTool, Generic[P, R]):
    def __init__(self, function: Callable[P, R], **options: Unpack[NamedToolOptions]) -> None:
        # A tool made from a tool, as by a partial, must not shed its approval.
        inner = next((each for each in layers(function) if isinstance(each, FunctionTool)), None)
        self._options: Any = {**(inner._options if inner else {}), **options}
        rest = dict(self._options)
        signature = Signature(function, rest.pop("name", None))
        description = rest.pop("description", None)
        self._fields = FunctionParameters(signature)
        typed = self._fields.typed
        text = signature.description if description is None else description
        super().__init__(ToolSpec(signature.name, text, typed.json_schema), typed, **rest)
        self.returns_later = signature.returns_later
        self._wrap(function)
        shapes = Shapes(typed.core_schema)
        members = shapes.members(shapes.choices(shapes.root)[0])
        self._keys = {each.name.removeprefix(PREFIX): each.key for each in members}
        #: How a default is shown, where its own hint might refuse that: `note: str = None`.
        self._odd_defaults = {
            each.key: default and to_json(default).decode()
            for each in members
            if (default := each.schema.get("default", 0)) is None
            or (isinstance(default, float) and not math.isfinite(default))
        }

    def _wrap(self, function: Callable[P, R]) -> None:
        self.function = self.__wrapped__ = function
        self.__name__, self.__doc__ = name_of(function), self.spec.description
        self._callable = direct(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function itself, as in a unit test. No one is asked."""
        return self.function(*args, **kwargs)

    def _given(self, args: dict[str, Any]) -> dict[str, Any]:
        odd, given = self._odd_defaults, super()._given(args)
        return {key: item for key, item in given.items() if key not in odd or item != odd[key]}

    def _values(self, parsed: Any) -> dict[str, Any]:
        return {name.removeprefix(PREFIX): value for name, value in vars(parsed).items()}

    def _arguments(self, parsed: Any, given: dict[str, Any]) -> Arguments:
        arguments = super()._arguments(parsed, given)
        for name, sentinel in self._fields.sentinels.items():
            if arguments.values[name] is sentinel:
                arguments.shown.pop(self._keys[name], None)
        return arguments

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        passed = dict(values)
        for name in self._fields.generators:
            if isinstance(passed[name], list):
                passed[name] = (item for item in passed[name])
        passed.update(dict.fromkeys(self._fields.contexts, ctx))
        return await result_of(functools.partial(self._callable, **passed))


class MethodTool(Generic[P, R]):
    """`@ai.tool` on a method. Each instance has its own tool, and they share one schema."""

    def __init__(self, method: Any, **options: Unpack[NamedToolOptions]) -> None:
        self._method = method
        unbound = method.__func__ if isinstance(method, classmethod) else method
        self._shared: FunctionTool[P, R] = FunctionTool(types.MethodType(unbound, self), **options)
        self.__wrapped__ = unbound

    @overload
    def __get__(self, instance: None, owner: type, /) -> "MethodTool[P, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> FunctionTool[P, R]: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any:
        if instance is None and not isinstance(self._method, classmethod):
            return self
        bound = copy.copy(self._shared)
        bound._wrap(self._method.__get__(instance, owner))
        return bound

    def __call__(self, instance: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.__wrapped__(instance, *args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<the method {self._shared.name}, which must be taken from an instance>"


class _Method(Protocol[P, _R_co]):
    """Matches a function whose first parameter is called `self`."""

    def __call__(_, self: Any, *args: P.args, **kwargs: P.kwargs) -> _R_co: ...  # pyright: ignore


class _Decorator(Protocol):
    @overload
    def __call__(self, function: _Method[P, R], /) -> MethodTool[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: _Method[P, R], /, **options: Unpack[NamedToolOptions]) -> MethodTool[P, R]: ...
@overload
def tool(
    function: Callable[P, R], /, **options: Unpack[NamedToolOptions]
) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[NamedToolOptions]) -> _Decorator: ...
def tool(function: Any = None, /, **options: Unpack[NamedToolOptions]) -> Any:
    """Make a tool of an async or plain callable. Its hints and docstring are the schema."""
    if function is None:
        return functools.partial(tool, **options)
    return (MethodTool if _is_method(function) else FunctionTool)(function, **options)


def _is_method(function: Any) -> bool:
    """Whether it was defined in a class, and has no instance yet."""
    if isinstance(function, classmethod):
        return True
    *outer, written = layers(function)
    if any(isinstance(each, functools.partial | types.MethodType | staticmethod) for each in outer):
        return False
    if not inspect.isfunction(written):
        return False
    scope, code = written.__qualname__.rpartition(".")[0], written.__code__
    is_in_class = bool(scope) and not scope.endswith("<locals>")
    return is_in_class and code.co_varnames[: min(code.co_argcount, 1)] in (("self",), ("cls",))
