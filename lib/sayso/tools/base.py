"""What every tool is, wherever it was defined."""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict

from sayso.data import same
from sayso.errors import ConfigError, InvalidInputError
from sayso.models import ToolSpec
from sayso.tools.context import ToolContext
from sayso.tools.rules import Approval, Rule, RuleFunction
from sayso.tools.running import awaited

DEFAULT_TIMEOUT = 60.0


class ToolOptions(TypedDict, total=False):
    require_approval: Rule | RuleFunction
    idempotent: bool
    reentrant: bool
    timeout: float
    client: bool


class Arguments(NamedTuple):
    #: What the tool is passed.
    values: dict[str, Any]
    #: The same as JSON, which is what a person approves.
    shown: dict[str, Any]


class Tool(ABC):
    #: For a tool defined elsewhere. A call approved under another version is not run.
    version: str | None = None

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
            raise unusable(self.name, "a name is 1 to 64 ASCII letters, digits, '_' and '-'")
        if not (isinstance(require_approval, bool | Approval) or callable(require_approval)):
            raise unusable(self.name, "require_approval is a bool, an Approval or a function")
        if client and require_approval is not False:
            raise unusable(self.name, "the server can't hold back a tool that the client runs")
        if not timeout > 0:
            raise unusable(self.name, "timeout is a number of seconds above zero")

    @abstractmethod
    def validate(self, args: dict[str, Any]) -> Arguments:
        """Raises InvalidInputError."""

    def restore(self, args: dict[str, Any], shown: dict[str, Any]) -> Arguments | None:
        """The arguments that were approved as `shown`, or None if the tool can't get just those."""
        for given in (args, shown):
            with suppress(InvalidInputError):
                if same((arguments := self.validate(given)).shown, shown):
                    return arguments
        return None

    @abstractmethod
    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any: ...

    async def approval_for(self, arguments: Arguments, ctx: ToolContext) -> Approval | None:
        rule: Any = self.require_approval
        if callable(rule):
            rule = await awaited(rule(dict(arguments.values), ctx))
        if isinstance(rule, bool):
            return Approval() if rule else None
        if not isinstance(rule, Approval):
            # A forgotten `return` must not read as "no approval needed".
            raise TypeError(f"The rule of {self.name} returned {rule!r}, not a bool or Approval.")
        return rule


class Toolset(ABC):
    """Tools that are only known at run time. List it among an agent's tools."""

    @abstractmethod
    async def tools(self, ctx: ToolContext) -> list[Tool]: ...


def unusable(name: str, why: str) -> ConfigError:
    return ConfigError(f"The tool {name!r} can't be used: {why}.")
