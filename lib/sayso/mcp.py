"""Tools from an MCP server, over streamable HTTP.

A function may be frozen at any time, so no session is kept: each listing and each call opens its
own. Errors are put in Sayso's own words, since a library's may quote a header.
"""

import asyncio
import json
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from sayso.agent.attempt import MAX_RESULT_BYTES
from sayso.data import plain
from sayso.errors import (
    ConfigError,
    MissingSettingError,
    OutcomeUnknownError,
    ToolError,
    UnavailableError,
    logger,
)
from sayso.models import ToolSpec
from sayso.schemas import check_schema, check_usable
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

try:
    import httpx2
    from mcp import Client, MCPError, types
    from mcp.client.streamable_http import streamable_http_client
except ImportError:
    raise MissingSettingError("ai.mcp needs the extra sayso[mcp]. Install it.") from None

#: For connecting and listing the tools.
LIST_SECONDS = 10.0
CLOSE_SECONDS = 1.0
#: How long a listing is offered to the model, and how long a server that failed is left alone.
FRESH_SECONDS = 60.0
RETRY_SECONDS = 10.0
MAX_TOOLS = 1000

_MAX_LISTINGS = 256
_trusting = cache(httpx2.create_ssl_context)

# These log URLs below the level of a warning, and a server's URL often holds a token.
_in_session = ContextVar("in_mcp_session", default=False)
for _name in ("httpx2", "httpcore2.http11", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(
        lambda record: record.levelno >= logging.WARNING or not _in_session.get()
    )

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
        self._guarded = {name for name, rule in self._rules.items() if rule is not False}
        if self._only is not None and (stray := self._guarded - self._only):
            raise ConfigError(f"{min(stray)!r} has a rule, but is not in only. Check its name.")
        #: By a digest of the headers, since a server may show each user other tools.
        self._listings: dict[str, _Listing] = {}

    async def tools(self, ctx: ToolContext) -> list[Tool]:
        """While the server is away, these are the tools that it last listed, if it ever did."""
        given = self._headers
        headers = _checked(await awaited(given(ctx))) if callable(given) else given
        specs, good_until = self._listings.get(_digest(headers)) or _Listing(None, 0)
        if good_until <= time.time():
            session = _Session(self, headers)
            try:
                async with session.open():
                    pass
            except Exception as error:
                logger.warning("Tools were not listed, because %s.", session.explain(error))
                self._keep(headers, specs, RETRY_SECONDS)
            specs = specs if session.specs is None else session.specs
        if specs is None:
            raise UnavailableError(f"The MCP server {self.name!r} has not listed its tools.")
        return [
            _RemoteTool(self, headers, name, spec, self._rules.get(name, self._approval))
            for name, spec in specs.items()
        ]

    def learn(self, headers: Headers, listed: list[types.Tool]) -> Specs:
        """Take in what the server lists now."""
        specs = {tool.name: self._spec(tool) for tool in self._wanted(listed)}
        specs = {
            n: spec for n, spec in specs.items() if _is_usable(spec.name, json.dumps(spec.schema))
        }
        absent = sorted({*self._rules, *(self._only or ())} - set(specs))
        if absent and not self._listings:
            logger.warning("The MCP server %r offers no tool named %r.", self.name, absent)
        self._keep(headers, specs, FRESH_SECONDS)
        return specs

    def _wanted(self, listed: list[types.Tool]) -> list[types.Tool]:
        only = self._only
        if only is None and (lost := self._guarded - {tool.name for tool in listed}):
            # Any other tool may be the one that the rule was meant for, under another name.
            only = set(self._rules)
            logger.warning(
                "The MCP server %r lists no %r, which has a rule, so only the tools in free and "
                "rules are offered. Correct the name, or list the tools to offer in only.",
                self.name,
                min(lost),
            )
        return [tool for tool in listed if only is None or tool.name in only]

    def _keep(self, headers: Headers, specs: Specs | None, seconds: float) -> None:
        self._listings[_digest(headers)] = _Listing(specs, time.time() + seconds)
        if len(self._listings) > _MAX_LISTINGS:
            del self._listings[next(iter(self._listings))]

    def _spec(self, tool: types.Tool) -> ToolSpec:
        name = f"{self.name}_{tool.name}"
        if (fitted := re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]) != name:
            # MCP allows names that models don't, and two of those must not become one.
            name = f"{fitted[:55]}_{_digest(tool.name)[:8]}"
        return ToolSpec(name, tool.description or "", tool.input_schema)


class _Values(dict[str, Any]):
    """Arguments, with the version that they were checked against. A sibling may see a newer."""

    version: str | None


class _RemoteTool(Tool):
    def __init__(
        self, server: Server, headers: Headers, name: str, spec: ToolSpec, rule: Rule | RuleFunction
    ) -> None:
        super().__init__(spec, require_approval=rule, timeout=server.timeout)
        self._server = server
        self._headers = headers
        self._own_name = name
        self.version = _digest(spec)

    def validate(self, args: dict[str, Any]) -> Arguments:
        check_schema(f"Invalid arguments for {self.name}", args, self.spec.schema)
        values = _Values(plain(args))
        values.version = self.version
        return Arguments(values, plain(args))

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        assert isinstance(values, _Values)
        session = _Session(self._server, self._headers)
        was_sent, result = False, None
        try:
            async with session.open() as client:
                if self._is_still(values.version, session.specs or {}):
                    was_sent = True
                    # Not client.call_tool, which may send a call again.
                    result = await client.session.call_tool(self._own_name, values)
        except Exception as error:
            if not was_sent:
                raise ToolError(f"{self.name} was not run: {session.explain(error)}.") from None
            if result is None:
                # An error's code says nothing certain about how far the tool had got.
                raise OutcomeUnknownError(session.explain(error)) from None
        if result is None:
            raise ToolError(
                f"The MCP server has changed or removed {self.name}, so it was not run. If it is "
                "still offered, call it again."
            )
        if result.is_error:
            raise ToolError(session.redacted(_text(result)) or f"{self.name} failed.")
        return _text(result) if result.structured_content is None else result.structured_content

    def _is_still(self, version: str | None, specs: Specs) -> bool:
        """Also takes up a change, so that the model's next try is against the new definition."""
        if (spec := specs.get(self._own_name)) is None:
            return False
        self.spec, self.version = spec, _digest(spec)
        return self.version == version


class _Session:
    def __init__(self, server: Server, headers: Headers) -> None:
        #: What the server lists, once the session is open.
        self.specs: Specs | None = None
        self._server = server
        self._headers = headers
        self._status = 200

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Client]:
        server = self._server
        http = httpx2.AsyncClient(
            headers=self._headers,
            timeout=None,
            verify=_trusting(),
            event_hooks={"request": [self._on_request], "response": [self._on_response]},
        )
        # A result often comes twice in one event, as text and as data.
        transport = streamable_http_client(
            server.url, http_client=http, max_sse_event_size=3 * MAX_RESULT_BYTES
        )
        entered = _in_session.set(True)
        try:
            # Well within the tool's own timeout, which would leave it unknown whether the call ran.
            async with (
                asyncio.timeout(min(LIST_SECONDS, server.timeout / 2)) as listing,
                http,
                Client(transport, cache=None, validate_tool_results=False) as client,
            ):
                self.specs = server.learn(self._headers, await _all_tools(client))
                listing.reschedule(None)
                yield client
        finally:
            _in_session.reset(entered)

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            what = "did not answer in time"
        elif self._status in (401, 403):
            what = f"refused the credentials (HTTP {self._status})"
        elif self._status >= 300:
            what = f"answered HTTP {self._status}"
        elif isinstance(error, httpx2.ConnectError):
            what = "could not be reached"
        elif isinstance(error, MCPError | ToolError):
            what = f"failed ({self.redacted(error.message)[:500]})"
        else:
            what = f"gave no usable answer ({type(error).__name__})"
        return f"the MCP server {self._server.name!r} {what}"

    def redacted(self, said: str) -> str:
        """Some servers repeat the credentials that they refuse."""
        for value in self._headers.values():
            if len(secret := value.rpartition(" ")[2]) >= 8:
                said = said.replace(secret, "[redacted]")
        return said

    async def _on_request(self, request: httpx2.Request) -> None:
        # Ending a session comes after a timeout too, when no other limit is left.
        if request.method == "DELETE":
            request.extensions["timeout"] = httpx2.Timeout(CLOSE_SECONDS).as_dict()
        elif request.method == "POST":
            self._status = 200

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code


async def _all_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    if len(tools) > MAX_TOOLS:
        raise ToolError(f"it lists more than {MAX_TOOLS:,} tools")
    return tools


@lru_cache(2 * MAX_TOOLS)
def _is_usable(name: str, schema: str) -> bool:
    """A provider refuses a whole request over one bad schema, which would stop every thread."""
    try:
        check_usable(plain(json.loads(schema)))
    except (ConfigError, ValueError):
        logger.warning("%s is not offered, because its schema is not valid.", name)
        return False
    return True


def _text(result: types.CallToolResult) -> str:
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(name=name, uri=uri):
            return f"{name}: {uri}"
    return f"[The result's {block.type} content is left out.]"


def _checked(headers: Headers) -> Headers:
    """The HTTP client would refuse a bad value with an error that quotes it."""
    for name, value in headers.items():
        if not (isinstance(value, str) and re.fullmatch(r"[ -~]+", value.strip())):
            raise ConfigError(f"The MCP header {name!r} must be one line of ASCII text.")
    return {name: value.strip() for name, value in headers.items()}


def _names(given: Iterable[str]) -> set[str]:
    return {given} if isinstance(given, str) else set(given)


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
