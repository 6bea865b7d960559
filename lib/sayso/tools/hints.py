"""Type hints, read one at a time, since some are only meant for a type checker."""

import ast
import inspect
import re
import sys
import types
from contextlib import suppress
from typing import Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin, get_type_hints

from sayso.tools.context import ToolContext

_CONTEXT = r"""((\w+\.)*(Optional|Annotated|Union)\[|None *[|,] *|['"])*(\w+\.)*ToolContext\b"""


class Hints:
    """The hints of one function."""

    def __init__(self, function: Any) -> None:
        self._globals: dict[str, Any] = getattr(function, "__globals__", None) or vars(
            sys.modules.get(getattr(function, "__module__", ""), types)
        )
        self._locals = _where_defined(function)

    def resolved(self, hint: Any) -> Any:
        """Raises NameError, or whatever else evaluating it raises."""
        holder = types.SimpleNamespace(__annotations__={"it": hint})
        while True:
            try:
                return get_type_hints(holder, self._globals, self._locals, True)["it"]
            except NameError as error:
                if not error.name or error.name in self._locals or not self._import(error.name):
                    raise

    def is_context(self, hint: Any) -> bool:
        hint = self._evaluated(hint)
        if isinstance(hint, str):
            return re.match(_CONTEXT, hint.strip()) is not None
        if get_origin(hint) is Annotated:
            return self.is_context(get_args(hint)[0])
        if is_union(hint):
            return all(self.is_context(each) for each in get_args(hint) if each is not type(None))
        return (get_origin(hint) or hint) is ToolContext

    def mentions(self, hint: Any, name: str, outer: tuple[Any, ...] = ()) -> bool:
        """Whether a class of this name is in the hint. `outer` guards against a recursive one."""
        if any(hint is each for each in outer) or get_origin(hint) is Literal:
            return False
        outer, hint = (*outer, hint), self._evaluated(hint)
        if isinstance(hint, str):
            return re.search(rf"\b{name}\b", hint) is not None
        if isinstance(hint, type) and any(each.__name__ == name for each in hint.__mro__):
            return True
        inner = get_args(hint)[:1] if get_origin(hint) is Annotated else get_args(hint)
        return get_origin(hint) is not Literal and any(
            self.mentions(each, name, outer) for each in inner
        )

    def _evaluated(self, hint: Any) -> Any:
        """The hint's outermost layer as an object, or as text if that can't be had."""
        # Quotes under `from __future__ import annotations` make two layers of text.
        for _ in range(2):
            hint = hint.__forward_arg__ if isinstance(hint, ForwardRef) else hint
            if isinstance(hint, str):
                with suppress(Exception):
                    hint = eval(hint, self._globals, self._locals)
        with suppress(NameError):
            if type(hint).__name__ == "TypeAliasType":
                return hint.__value__
        return hint

    def _import(self, name: str) -> bool:
        """Make the import under the module's `if TYPE_CHECKING:` that gives this name."""
        try:
            tree = ast.parse(inspect.getsource(sys.modules[self._globals["__name__"]]))
        except (KeyError, OSError, TypeError):
            return False
        for block in tree.body:
            if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
                for line in block.body:
                    if isinstance(line, ast.Import | ast.ImportFrom):
                        line.names = [each for each in line.names if _bound_by(each) == name]
                        if line.names:
                            exec(ast.unparse(line), self._globals, self._locals)
        return name in self._locals


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, types.UnionType)


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _where_defined(function: Any) -> dict[str, Any]:
    """The names in the function or class body that is defining `function`, if one still is."""
    code, frame = getattr(function, "__code__", None), inspect.currentframe()
    while frame and not any(each is code for each in frame.f_code.co_consts if each is not None):
        frame = frame.f_back
    if frame is None or frame.f_locals is frame.f_globals:
        return {}
    return dict(frame.f_locals)
