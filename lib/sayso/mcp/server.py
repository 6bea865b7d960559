"""An MCP server as a toolset: which of its tools are offered, and under which rules."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from sayso.cache import Cache
from sayso.errors import ConfigError, OutcomeUnknownError, ToolError, UnavailableError, logger
from sayso.mcp.reading import Definition, output_of
from sayso.models import ToolSpec
from sayso.settings import address
from sayso.tools import (
    DEFAULT_TIMEOUT,
    Approval,
    Arguments,
    Rule,
    RuleFunction,
    Tool,
    ToolContext,
    Toolset,
    awaited,
)
from sayso.tools.base import JsonTool

if TYPE_CHECKING:
    from sayso.mcp.session import Session

#: How long a listing is offered to the model, and how long a server that failed is left alone.
FRESH_SECONDS = 60.0
RETRY_SECONDS = 10.0

_MAX_LISTINGS = 256

Headers = Mapping[str, str]
#: By the server's own names for its tools.
Specs = dict[str, ToolSpec]


class _Listing(NamedTuple):
    #: None if the server has never answered.
    specs: Specs | None
    #: By the wall clock, which runs while a function is frozen.
    good_until: float


class Server(Toolset):
    """List it among an agent's tools. The model sees each of its tools as `NAME_TOOL`.

    Every tool needs `approval`, unless it is in `free` or has an entry in `rules`. These and
    `only` take the server's own names. `headers` may be a function of the run's `ctx`.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        headers: Headers | Callable[[ToolContext], Headers | Awaitable[Headers]] | None = None,
        free: Iterable[str] = (),
        approval: Approval | None = None,
        rules: Mapping[str, Rule | RuleFunction] | None = None,
        only: Iterable[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,24}", name):
            raise ConfigError("An MCP server's name is 1 to 24 ASCII letters, digits, '_' and '-'.")
        address(f"The URL of the MCP server {name!r}", url.partition("?")[0])
        if not timeout > 0:
            raise ConfigError("An MCP server's timeout is a number of seconds above zero.")
        free = _names(free)
        if both := free & set(rules or ()):
            raise ConfigError(f"{min(both)!r} is both free and has a rule. Keep one.")
        if not isinstance(approval, Approval | None):
            raise ConfigError("approval is an ai.Approval. To ask nobody, list the tools in free.")
        if not all(isinstance(r, bool | Approval) or callable(r) for r in (rules or {}).values()):
            raise ConfigError("Each of an MCP server's rules is a bool, an Approval or a function.")
        self.name = name
        self.url = url.strip()
        self.timeout = timeout
        self._headers = headers if callable(headers) else _checked(headers or {})
        self._approval = approval or Approval()
        self._rules = {**dict.fromkeys(free, False), **(rules or {})}
        self._only = None if only is None else _names(only)
        self._ruled = {name for name, rule in self._rules.items() if rule is not False}
        if self._only is not None and (stray := self._ruled - self._only):
            raise ConfigError(f"{min(stray)!r} has a rule, but is not in only. Check its name.")
        #: By a digest of the headers, since a server may show each user other tools.
        self._listings: Cache[_Listing] = Cache(max_items=_MAX_LISTINGS)
        #: The tools whose faults have been logged.
        self._left_out: set[str] = set()

    async def tools(self, ctx: ToolContext) -> list[Tool]:
        """If the server is down, the tools that it last listed, or else UnavailableError."""
        given = self._headers
        headers = _checked(await awaited(given(ctx))) if callable(given) else given
        specs, good_until = self._listings.get(_digest(headers)) or _Listing(None, 0)
        if good_until <= time.time():
            session = await self.session(headers)
            try:
                async with session.open() as listed:
                    specs = self.remember(headers, listed)
            except Exception as error:
                logger.warning("Tools were not listed, because %s.", session.explain(error))
                self._keep(headers, specs, RETRY_SECONDS)
        if specs is None:
            raise UnavailableError(f"The MCP server {self.name!r} has not listed its tools.")
        return [
            _RemoteTool(self, headers, name, spec, self._rules.get(name, self._approval))
            for name, spec in specs.items()
        ]

    async def session(self, headers: Headers) -> "Session":
        # The import takes most of a second on a small instance. Here, only a request that needs
        # the server waits for it, and other requests' streams go on meanwhile.
        module = await asyncio.to_thread(import_module, "sayso.mcp.session")
        session: Session = module.Session(self.name, self.url, headers, self.timeout)
        return session

    def remember(self, headers: Headers, listed: list[Definition]) -> Specs:
        """Remember what the server lists now, and return the tools to offer."""
        specs = {}
        for tool in self._wanted(listed):
            if tool.fault is None:
                specs[tool.name] = self._spec(tool)
            elif tool.name not in self._left_out:
                self._left_out.add(tool.name)
                logger.warning("%r of %r is not offered. %s", tool.name, self.name, tool.fault)
        absent = sorted({*self._rules, *(self._only or ())} - set(specs))
        if absent and not self._listings:
            logger.warning("The MCP server %r offers no tool named %r.", self.name, absent)
        self._keep(headers, specs, FRESH_SECONDS)
        return specs

    def _wanted(self, listed: list[Definition]) -> list[Definition]:
        only = self._only
        if only is None and (lost := self._ruled - {tool.name for tool in listed}):
            # The tool may have been renamed, and must not escape its rule under the new name.
            only = set(self._rules)
            logger.warning(
                "The MCP server %r lists no %r, which has a rule, so only the tools in free and "
                "rules are offered. Correct the name, or list the tools to offer in only.",
                self.name,
                min(lost),
            )
        return [tool for tool in listed if only is None or tool.name in only]

    def _keep(self, headers: Headers, specs: Specs | None, seconds: float) -> None:
        self._listings.put(_digest(headers), _Listing(specs, time.time() + seconds))

    def _spec(self, tool: Definition) -> ToolSpec:
        name = f"{self.name}_{tool.name}"
        if (fitted := re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]) != name:
            # MCP allows names that models refuse. The digest keeps two such names apart.
            name = f"{fitted[:55]}_{_digest(tool.name)[:8]}"
        return ToolSpec(name, tool.description, tool.schema)


class _Values(dict[str, Any]):
    """Arguments, with the version that they fit. Another call may update the tool meanwhile."""

    version: str | None


class _RemoteTool(JsonTool):
    def __init__(
        self, server: Server, headers: Headers, name: str, spec: ToolSpec, rule: Rule | RuleFunction
    ) -> None:
        super().__init__(spec, require_approval=rule, timeout=server.timeout)
        self._server = server
        self._headers = headers
        self._own_name = name
        self.version = _version(spec)

    def validate(self, args: dict[str, Any]) -> Arguments:
        arguments = super().validate(args)
        values = _Values(arguments.values)
        values.version = self.version
        return arguments._replace(values=values)

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        assert isinstance(values, _Values)
        session, was_sent = await self._server.session(self._headers), False
        try:
            async with session.open() as listed:
                if self._refresh(values.version, self._server.remember(self._headers, listed)):
                    was_sent = True
                    await session.call(self._own_name, values)
        except Exception as error:
            if not was_sent:
                raise ToolError(f"{self.name} was not run: {session.explain(error)}.") from None
            if session.result is None:
                # No error code says for certain whether the tool had acted.
                raise OutcomeUnknownError(session.explain(error)) from None
        return self._output(session)

    def _output(self, session: "Session") -> Any:
        if (result := session.result) is None:
            raise ToolError(
                f"The MCP server has changed or removed {self.name}, so it was not run. If it is "
                "still offered, call it again."
            )
        if result.get("resultType") == "input_required":
            raise ToolError(
                f"{self.name} was not run: the MCP server asks for more input first, and that "
                "can't be given here."
            )
        output = output_of(result)
        if result.get("isError"):
            said = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
            raise ToolError(session.redacted(said) or f"{self.name} failed.")
        return output

    def _refresh(self, version: str | None, specs: Specs) -> bool:
        """Whether the tool is unchanged. If not, the model's next call sees the new definition."""
        if (spec := specs.get(self._own_name)) is None:
            return False
        if (latest := _version(spec)) != self.version:
            super().__init__(spec, require_approval=self.require_approval, timeout=self.timeout)
            self.version = latest
        return self.version == version


def _checked(headers: Headers) -> Headers:
    """The HTTP client would refuse a bad value with an error that quotes it."""
    for name, value in headers.items():
        if not (isinstance(value, str) and re.fullmatch(r"[ -~]+", value.strip())):
            raise ConfigError(f"The MCP header {name!r} must be one line of ASCII text.")
    return {name: value.strip() for name, value in headers.items()}


def _names(given: Iterable[str]) -> set[str]:
    return {given} if isinstance(given, str) else set(given)


def _version(spec: ToolSpec) -> str:
    return _digest([spec.name, spec.description, spec.schema])


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
