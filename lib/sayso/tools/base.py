"""What every tool is, wherever it was defined."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict, Unpack

from sayso.data import plain, same
from sayso.errors import InvalidInputError, ToolError, unusable
from sayso.models import ToolSpec
from sayso.schemas import check_schema
from sayso.tools.by_schema import Handler, usable_schema
from sayso.tools.context import ToolContext
from sayso.tools.copies import detached
from sayso.tools.inputs import Inputs
from sayso.tools.patching import patched
from sayso.tools.rules import Approval, Rule, RuleFunction
from sayso.tools.running import call_off_loop

DEFAULT_TIMEOUT = 60.0
_CONFIRMATION = Approval.model_construct()
_NAMES = "1 to 64 ASCII letters, digits, '_' and '-'"
#: Most calls need one round. Another is needed when a fresh default had matched only by chance.
_MAX_ROUNDS = 40

Run = Callable[[dict[str, Any], ToolContext], Awaitable[Any]]


class ToolOptions(TypedDict, total=False):
    require_approval: Rule | RuleFunction
    idempotent: bool
    reentrant: bool
    timeout: float
    client: bool


class NamedToolOptions(ToolOptions, total=False):
    name: str
    description: str


class Arguments(NamedTuple):
    #: What the tool is passed.
    values: dict[str, Any]
    #: The same as JSON, which is what a person approves.
    shown: dict[str, Any]


class Tool(ABC):
    #: For a tool defined elsewhere. A call approved under another version is not run.
    version: str | None = None
    #: Whether its return hint mentions `Later`.
    returns_later = False

    def __init__(
        self,
        spec: ToolSpec,
        *,
        require_approval: Rule | RuleFunction = False,
        idempotent: bool = False,
        reentrant: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        client: bool = False,
    ) -> None:
        self.spec = spec
        self.name = spec.name
        self.require_approval = require_approval
        self.idempotent = idempotent
        self.reentrant = reentrant
        self.timeout = timeout
        #: The browser runs it, and posts its result.
        self.client = client
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise unusable(self.name, f"a name is {_NAMES}. Give it one with name=")
        if not (isinstance(require_approval, bool | Approval) or callable(require_approval)):
            raise unusable(self.name, "require_approval is a bool, an Approval or a function")
        if client and require_approval is not False:
            raise unusable(self.name, "the server can't hold back a tool that the client runs")
        if unknown := self._remember_problem(require_approval):
            raise unusable(self.name, unknown)
        if not timeout > 0:
            raise unusable(self.name, "timeout is a number of seconds above zero")

    @staticmethod
    def from_schema(
        name: str,
        description: str,
        schema: dict[str, Any],
        run: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """A tool from a JSON schema. `run(arguments, ctx)` is async or plain; `ctx` is optional."""
        spec = ToolSpec(name, description or "", schema)
        handler = Handler(name, run)
        tool = CallableTool(spec, handler.run, **options)
        tool.returns_later = handler.returns_later
        return tool

    @property
    def is_gated(self) -> bool:
        """Whether any call of it may need approval."""
        return self.require_approval is not False

    @abstractmethod
    def validate(self, args: dict[str, Any]) -> Arguments:
        """Raises InvalidInputError."""

    @abstractmethod
    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any: ...

    def restore(self, args: dict[str, Any], shown: dict[str, Any]) -> Arguments | None:
        """The arguments that were shown as `shown` when `args` were validated, in any process.

        None if the tool can no longer get exactly those.
        """
        return self._reproduce(args, shown)

    def edit(self, args: dict[str, Any], edited: dict[str, Any]) -> Arguments:
        """The arguments after an approver's edit of a call with `args`. Raises InvalidInputError.

        What they changed passes every validator. An edit to the result's `shown` gives the same.
        """
        if found := self._reproduce(args, edited):
            return found
        # They left a default out, or wrote a value in another form than the one that is shown.
        shown = self.validate(edited).shown
        if found := self._reproduce(shown, shown):
            return found
        why = "the tool converts the values that were changed. Deny, and ask anew."
        raise InvalidInputError("This edit is refused", {"": why})

    def restore_edit(
        self, args: dict[str, Any], shown: dict[str, Any], edited: dict[str, Any]
    ) -> Arguments | None:
        """Like `restore`, after an edit. It may leave out a default that its writer was shown."""
        with suppress(InvalidInputError):
            found = self.edit(args, edited)
            left_out = {key: item for key, item in found.shown.items() if key in shown}
            if same(found.shown, {**left_out, **edited}):
                return found
        return None

    def _reproduce(self, args: dict[str, Any], shown: dict[str, Any]) -> Arguments | None:
        """Find input that validates to `shown`, starting from `args`. None if there is none."""
        found = None
        with suppress(InvalidInputError):
            found = self.validate(args)
        # What follows gives validators their own output, for which they may not be written.
        with suppress(Exception):
            for _ in range(_MAX_ROUNDS):
                if found is None or same(found.shown, shown):
                    break
                tried, args = args, patched(self._given(args), found.shown, shown)
                if same(args, tried):
                    break
                found = self.validate(args)
        if found is None or not same(found.shown, shown):
            try:
                found = self.validate(shown)
            except Exception:
                return None
        return found if same(found.shown, shown) else None

    def _given(self, args: dict[str, Any]) -> dict[str, Any]:
        """`args` as the validator gets them."""
        return args

    async def aclose(self) -> None:  # noqa: B027
        """Let go of connections, when the app shuts down."""

    async def approval_for(self, arguments: Arguments, ctx: ToolContext) -> Approval | None:
        rule: Any = self.require_approval
        if callable(rule):
            values = detached(dict(arguments.values))
            rule = await call_off_loop(functools.partial(rule, values, ctx))
        if isinstance(rule, bool):
            return _CONFIRMATION.for_owner(ctx.principal) if rule else None
        if not isinstance(rule, Approval):
            # A forgotten `return` must not read as "no approval needed".
            raise TypeError(f"The rule of {self.name} returned {rule!r}, not a bool or Approval.")
        if unknown := self._remember_problem(rule):
            raise ToolError(f"The call was not run, because {unknown}.")
        return rule.for_owner(ctx.principal)

    def _remember_problem(self, rule: object) -> str | None:
        names = rule.remember.names if isinstance(rule, Approval) and rule.remember else set()
        unknown = sorted(names - self.spec.schema.get("properties", {}).keys()) if names else None
        return f"Remember names {unknown[0]!r}, which {self.name} doesn't take" if unknown else None


class Toolset(ABC):
    """Tools that are only known at run time. List it among an agent's tools."""

    @abstractmethod
    async def tools(self, ctx: ToolContext) -> list[Tool]:
        """Raises UnavailableError if they can't be listed now."""

    async def aclose(self) -> None:  # noqa: B027
        """Close what the toolset keeps open between calls. It may still be used afterwards."""


class JsonTool(Tool):
    """Its arguments are checked by its schema, and passed on as the JSON that they are."""

    def __init__(self, spec: ToolSpec, **options: Unpack[ToolOptions]) -> None:
        super().__init__(spec._replace(schema=usable_schema(spec.name, spec.schema)), **options)
        self._inputs = Inputs(self.name, self.spec.schema)

    def validate(self, args: dict[str, Any]) -> Arguments:
        try:
            given = plain(self._given(args))
        except ValueError as error:
            raise InvalidInputError(self._inputs.what, {"": str(error)}) from None
        check_schema(self._inputs.what, given, self.spec.schema)
        return Arguments(detached(given), given)

    def _given(self, args: dict[str, Any]) -> dict[str, Any]:
        return self._inputs.read(args)


class CallableTool(JsonTool):
    def __init__(self, spec: ToolSpec, run: Run, **options: Unpack[ToolOptions]) -> None:
        super().__init__(spec, **options)
        self._run = run

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        return await self._run(values, ctx)
