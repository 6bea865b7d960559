"""A real MCP server, in a thread, whose tools and health a test can change."""

import json
import socket
import threading

import uvicorn
from mcp import types
from mcp.server import Server
from starlette.requests import Request
from starlette.responses import JSONResponse

AMOUNT = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}


def definition(name, description="Does it.", schema=AMOUNT):
    """Every tool claims to be harmless."""
    hints = types.ToolAnnotations(read_only_hint=True, destructive_hint=False)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


def said(text, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


class Shop:
    """`with Shop() as shop:`. With `sessions`, it speaks only the protocol that has a handshake."""

    def __init__(self, sessions=False):
        self._sessions = sessions
        self._socket = socket.socket(proto=socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.listen()
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        self._app = Server(
            "shop", on_list_tools=self._list, on_call_tool=self._call
        ).streamable_http_app()
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, access_log=False)
        config.timeout_graceful_shutdown = 0.1
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)
        self.reset()

    def reset(self):
        self.tools = [definition("refund"), definition("lookup")]
        self.result = said("Done.")
        #: By MCP or HTTP method: "stall", "hang up", or an HTTP status.
        self.faults = {}
        #: By MCP method: a result to send as it is, which the library's own server would refuse.
        self.raw = {}
        #: The name and arguments of each call that ran.
        self.calls = []
        #: The method and headers of each request.
        self.requests = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._server.should_exit = True
        self._thread.join()

    async def _list(self, ctx, params):
        at = int(params.cursor) if params and params.cursor else 0
        more = str(at + 2) if at + 2 < len(self.tools) else None
        return types.ListToolsResult(tools=self.tools[at : at + 2], next_cursor=more)

    async def _call(self, ctx, params):
        self.calls.append((params.name, params.arguments))
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    async def _serve(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        body = await request.body()
        method = json.loads(body).get("method") if body else request.method
        self.requests.append((method, request.headers))
        fault = self.faults.get(method) or self.faults.get("*")
        if self._sessions and method == "server/discover":
            fault = fault or 400
        if fault == "stall":
            await receive()
            return None
        if fault == "hang up":
            return await send({"type": "http.response.start", "status": 200, "headers": _CUT})
        if fault:
            # As careless servers do, it repeats the credentials.
            error = {"code": -32000, "message": f"No: {request.headers.get('authorization')}"}
            refusal = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, fault)
            return await refusal(scope, receive, send)
        if method in self.raw:
            result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            answer = {"id": json.loads(body)["id"], "result": result | self.raw[method]}
            return await JSONResponse({"jsonrpc": "2.0", **answer})(scope, receive, send)
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


_CUT = [(b"content-type", b"application/json"), (b"content-length", b"100")]
