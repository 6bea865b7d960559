"""One session with an MCP server. Only this module imports the `mcp` package, which is slow.

A function may be frozen at any time, so no session is kept: each listing and each call opens its
own. Errors are put in Sayso's own words, since a library's may quote a header.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sayso.errors import ToolError
from sayso.mcp.reading import Definition, definitions_of
from sayso.starting import collector_paused

with collector_paused():
    import httpx2
    from mcp import Client, MCPError
    from mcp.client import ClientSession, MCPMessage, SendNext
    from mcp.client.streamable_http import streamable_http_client

#: For connecting and listing the tools.
LIST_SECONDS = 10.0
CLOSE_SECONDS = 1.0
MAX_TOOLS = 1000
#: Three times the largest result that is kept, since one often comes as both text and data.
MAX_EVENT_BYTES = 12_000_000

_ssl_context = cache(httpx2.create_ssl_context)

# These log URLs below the level of a warning, and a server's URL often holds a token.
_in_session = ContextVar("in_mcp_session", default=False)
for _name in ("httpx2", "httpcore2.http11", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(
        lambda record: record.levelno >= logging.WARNING or not _in_session.get()
    )


class Session:
    def __init__(self, name: str, url: str, headers: Mapping[str, str], timeout: float) -> None:
        #: The server's answer to the call, once it has come.
        self.result: dict[str, Any] | None = None
        self._name = name
        self._url = url
        self._headers = headers
        self._timeout = timeout
        self._listed: dict[str, Definition] = {}
        self._status = 200

    @asynccontextmanager
    async def open(self) -> AsyncIterator[list[Definition]]:
        """Connect, and give the tools that the server lists now."""
        http = httpx2.AsyncClient(
            headers=self._headers,
            timeout=None,
            verify=_ssl_context(),
            event_hooks={"request": [self._on_request], "response": [self._on_response]},
        )
        transport = streamable_http_client(
            self._url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES
        )
        self._client = Client(
            transport, cache=None, validate_tool_results=False, middleware=[self._read_answer]
        )
        entered = _in_session.set(True)
        try:
            # Shorter than the tool's own timeout, whose expiry would mean an unknown outcome.
            async with (
                asyncio.timeout(min(LIST_SECONDS, self._timeout / 2)) as listing,
                http,
                self._client,
            ):
                tools = await self._list_tools()
                listing.reschedule(None)
                yield tools
        finally:
            _in_session.reset(entered)

    async def call(self, name: str, arguments: dict[str, Any]) -> None:
        # Not Client.call_tool, which may send a call again.
        await self._client.session.call_tool(name, arguments)

    async def _list_tools(self) -> list[Definition]:
        cursor, accepted = None, set[str]()
        while True:
            page = await self._client.list_tools(cursor=cursor)
            accepted.update(tool.name for tool in page.tools)
            if len(self._listed) > MAX_TOOLS:
                raise ToolError(f"it lists more than {MAX_TOOLS:,} tools")
            if not (cursor := page.next_cursor):
                break
        return [
            tool if tool.fault or name in accepted else tool._replace(fault="Its schema breaks MCP")
            for name, tool in self._listed.items()
        ]

    async def _read_answer(
        self, message: MCPMessage[ClientSession], send: SendNext
    ) -> dict[str, Any]:
        """Read answers before the library, which refuses a whole one over a single odd part."""
        answer = await send(message)
        match message.method, answer:
            case "tools/list", {"tools": list(tools)}:
                page = list(definitions_of(tools))
                self._listed.update((tool.name, tool) for tool in page)
                sound = [{"name": t.name, "inputSchema": t.schema} for t in page if not t.fault]
                return {**answer, "tools": sound}
            case "tools/call", (
                {"content": list()} | {"structuredContent": _} | {"resultType": "input_required"}
            ):
                self.result = answer
                return {"content": [], "resultType": "complete"}
        return answer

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
        return f"the MCP server {self._name!r} {what}"

    def redacted(self, said: str) -> str:
        """Some servers repeat the credentials that they refuse."""
        for value in self._headers.values():
            if len(secret := value.rpartition(" ")[2]) >= 8:
                said = said.replace(secret, "[redacted]")
        return said

    async def _on_request(self, request: httpx2.Request) -> None:
        # The request that ends a session is also sent after a timeout, so it needs its own.
        if request.method == "DELETE":
            request.extensions["timeout"] = httpx2.Timeout(CLOSE_SECONDS).as_dict()
        elif request.method == "POST":
            self._status = 200

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
