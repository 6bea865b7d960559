"""The parameters that a model fills, as a pydantic model."""

from collections.abc import Collection, Generator, Iterator
from enum import Enum
from inspect import Parameter
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from sayso.errors import unusable
from sayso.tools.hints import is_union
from sayso.tools.signature import Signature
from sayso.tools.typed import Parameters

# Fields are prefixed, so that a parameter may be called `schema`, `json` or `model_config`.
PREFIX = "arg_"
_CONFIG = ConfigDict(
    extra="forbid", allow_inf_nan=False, alias_generator=lambda field: field.removeprefix(PREFIX)
)


class FunctionParameters:
    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        #: The names of those that take `ctx`.
        self.contexts: list[str] = []
        #: The names of those that must be passed a real generator.
        self.generators: list[str] = []
        #: Defaults that stand for "not given".
        self.sentinels: dict[str, Any] = {}
        fields = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise unusable(signature.name, f"its parameter {name!r} can't be passed by name")
            if signature.is_context(parameter):
                self.contexts.append(name)
            else:
                fields[name] = self._field(parameter)
        self.typed = self._typed(fields)

    def _field(self, parameter: Parameter) -> tuple[Any, Any]:
        name, hint, default = parameter.name, self._hint(parameter), parameter.default
        if any((get_origin(each) or each) is Generator for each in _members(hint)):
            self.generators.append(name)
        if default is parameter.empty:
            return hint, ...
        if not _is_sentinel(default, hint):
            return hint, default
        self.sentinels[name] = default
        # From a factory, it is neither copied nor written into the schema.
        return _without_sentinel(hint, default), Field(default_factory=lambda: default)

    def _hint(self, parameter: Parameter) -> Any:
        subject = f"its parameter {parameter.name!r}"
        if parameter.annotation is parameter.empty:
            raise unusable(self._signature.name, f"{subject} has no type hint (Any will do)")
        try:
            return self._signature.hints.resolved(parameter.annotation)
        except Exception as error:
            why = (
                f"the hint of {subject} can't be read ({error}). Import or define it above the tool"
            )
            raise unusable(self._signature.name, why) from error

    def _typed(self, fields: dict[str, Any]) -> Parameters:
        prefixed = {PREFIX + name: field for name, field in fields.items()}
        try:
            model: type[BaseModel] = create_model(
                self._signature.name, __config__=_CONFIG, **prefixed
            )
            return Parameters.of(model)
        except (PydanticUserError, NameError) as error:
            if len(fields) > 1:
                for name, field in fields.items():
                    self._typed({name: field})
            cause = str(error).splitlines()[0].partition(". Set `arbitrary")[0]
            why = (
                f"the hint of its parameter {min(fields)!r} gives no JSON schema ({cause}). If the "
                "model isn't meant to fill it, bind it with functools.partial"
            )
            raise unusable(self._signature.name, why) from error


def _members(hint: Any) -> list[Any]:
    if get_origin(hint) is Annotated:
        return _members(get_args(hint)[0])
    if named := getattr(hint, "__value__", None) or getattr(hint, "__supertype__", None):
        return _members(named)  # A `type` statement, or a NewType.
    if is_union(hint):
        return [each for part in get_args(hint) for each in _members(part)]
    return [hint]


def _is_sentinel(default: Any, hint: Any) -> bool:
    """A default that no JSON input could stand for."""
    if default is ... or isinstance(default, FieldInfo | str | int | float | bytes | Iterator):
        return False
    if isinstance(default, Enum):
        kinds = [each for member in _members(hint) for each in (member, *get_args(member))]
        return not any(each in (default, Any, *type(default).__mro__) for each in kinds)
    if hasattr(default, "__get_pydantic_core_schema__") or isinstance(default, Collection):
        return False
    try:
        to_jsonable_python(default)
    except ValueError:
        return True
    return False


def _without_sentinel(hint: Any, sentinel: Any) -> Any:
    """`int | NotGiven` as `int`."""
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        return Annotated[(_without_sentinel(inner, sentinel), *notes)]
    its_own = (sentinel, type(sentinel), type[sentinel])
    kept = tuple(each for each in get_args(hint) if each not in its_own) if is_union(hint) else ()
    return Union[kept] if kept else hint  # noqa: UP007
