"""What a callable takes, seen through partials, methods, decorators and callable objects."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

from sayso.errors import unusable
from sayso.tools.hints import Hints

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Hints are evaluated when read, and one may name what only a type checker imports.
    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature

#: A proxy may answer to `__wrapped__` without end.
_MAX_LAYERS = 100
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Signature:
    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        #: From `function` itself to the one that was written with `def`.
        self.layers = list(layers(function))
        self.name = name_of(function) if name is None else name
        if not callable(function):
            raise unusable(self.name, "a tool is made from a function, or something else callable")
        self.callable = direct(function)
        if inspect.isgeneratorfunction(self.callable) or inspect.isasyncgenfunction(self.callable):
            why = "a tool returns its result, and reports progress with ctx.emit"
            raise unusable(self.name, why)
        try:
            self.parameters, returned = self._read()
        except (TypeError, ValueError) as error:
            raise unusable(self.name, f"its signature can't be read ({error})") from error
        self.hints = Hints(self.layers[-1])
        self.returns_later = self.hints.mentions(returned, "Later")

    def _read(self) -> tuple[dict[str, Parameter], Any]:
        # `inspect.signature` alone would list the keywords that a partial has bound, and after
        # `update_wrapper` its positional arguments too.
        signature = _signature(self.layers[-1])
        for layer in reversed(self.layers[:-1]):
            if isinstance(layer, functools.partial):
                signature = _without(signature, layer.args, layer.keywords)
            elif inspect.ismethod(layer):
                signature = _without(signature, (layer.__self__,), {})
            elif (own := _own(layer, "__signature__")) is not None:
                signature = own
        return dict(signature.parameters), signature.return_annotation

    @property
    def description(self) -> str:
        for layer in self.layers:
            if isinstance(layer, functools.partial):
                found = _own(layer, "__doc__")
            elif inspect.isroutine(layer) or inspect.isclass(layer):
                # Every class inherits a `__call__`, with a docstring that says nothing.
                is_call = getattr(layer, "__name__", "") == "__call__"
                found = layer.__doc__ if is_call else inspect.getdoc(layer)
            else:
                found = _own(layer, "__doc__") or type(layer).__call__.__doc__ or layer.__doc__
            # `wraps` copies a partial's docstring, which is about partials.
            if found and inspect.cleandoc(found) != inspect.getdoc(functools.partial):
                return inspect.cleandoc(found)
        return ""

    def is_context(self, parameter: Parameter) -> bool:
        return self.hints.is_context(parameter.annotation)


def layers(function: Any) -> Iterator[Any]:
    for _ in range(_MAX_LAYERS):
        if function is None:
            return
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__") and not inspect.isclass(function):
            function = function.__wrapped__
        else:
            function = _call_method(function)


def direct(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same callable, in a form for which `inspect` can tell whether it is async."""
    if isinstance(function, functools.partial):
        return functools.partial(direct(function.func), *function.args, **function.keywords)
    return _call_method(function) or function


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _call_method(function: Any) -> Any:
    is_object = callable(function) and not inspect.isclass(function)
    return function.__call__ if is_object and inspect.ismethod(function.__call__) else None


def _own(layer: Any, attribute: str) -> Any:
    return getattr(layer, "__dict__", {}).get(attribute)


def _without(
    signature: inspect.Signature, args: tuple[Any, ...], keywords: dict[str, Any]
) -> inspect.Signature:
    bound = signature.bind_partial(*args, **keywords).arguments
    left = (p for p in signature.parameters.values() if p.name not in bound or p.kind in VARIADIC)
    return signature.replace(parameters=list(left))
