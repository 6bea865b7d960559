"""A scripted model server on loopback. It speaks chat completions unless given raw bytes.

    with ModelServer(calls(("refund_order", {"order_id": "1"})), says("Done.")) as server:
        model = server.model()      # or server.env, for another process
        ...
        server.requests[-1].json["messages"]

Replies are used in order, and the last one repeats. A reply may be a function of the Request
that returns one. `desk` is such a function, for tests that need no particular order.
"""

import json
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sayso.providers import get_model

KEY = "sk-test-0123456789abcdef"
DONE = b"data: [DONE]\n\n"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    #: The client's port, which tells one connection from another.
    port: int

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    #: Bytes are sent. A number waits that many seconds, and a threading.Event until it is set.
    chunks: Iterable = ()
    status: int = 200
    headers: dict = field(default_factory=dict)
    #: Drop the connection instead of ending the body. With status 0, before any answer.
    cut: bool = False


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return sse({**head, "choices": [choice]})


def ending(reason):
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
    return chunk(reason) + sse({"choices": [], "usage": usage}) + DONE


def says(*pieces):
    """Text, a delta for each string. Numbers and Events among them are waits."""
    deltas = [chunk(content=piece) if isinstance(piece, str) else piece for piece in pieces]
    return Reply([*deltas, ending("stop")])


def calls(*named, text=""):
    """A step that calls each (name, arguments). Ids restart at call_0, as some vendors' do."""
    chunks = [chunk(role="assistant", content=text)]
    for index, (name, arguments) in enumerate(named):
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        start = {"id": f"call_{index}", "type": "function", "function": {"name": name}}
        for piece in (start, *({"function": {"arguments": p}} for p in (written[:5], written[5:]))):
            chunks.append(chunk(tool_calls=[{"index": index, **piece}]))
    return Reply([*chunks, ending("tool_calls")])


def fails(status, message="It failed.", *, code=None, headers=None):
    body = json.dumps({"error": {"message": message, "code": code}}).encode()
    return Reply([body], status, {"content-type": "application/json", **(headers or {})})


def desk(request):
    """Calls refund_order for "refund ... ORDER", reports a tool's result, or echoes the prompt."""
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        return says("Result: ", last["content"])
    words = str(last["content"]).rpartition("\n\n")[2].split()
    if words[0].lower() == "refund":
        return calls(("refund_order", {"order_id": words[-1], "amount": 42.5}))
    return says("You said: ", str(last["content"]))


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = list(replies or [desk])
        self.requests = []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.env = {
            "SAYSO_MODEL": "openai-compatible:m",
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
        }
        self.closing = threading.Event()
        self.sockets = set()
        self._lock = threading.Lock()

    def model(self, name="openai-compatible:m", **options):
        return get_model(name, **{"base_url": self.url, "api_key": KEY, **options})

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply(request) if callable(reply) else reply

    def drop_connections(self):
        for each in list(self.sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.drop_connections()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.sockets.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.sockets.discard(self.connection)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.reply_to(Request(self.path, headers, body, self.client_address[1]))
        self.close_connection = reply.cut
        if not reply.status:
            return
        self.send_response(reply.status)
        usual = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        for name, value in {**usual, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in reply.chunks:
            self._play(piece)
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")

    def _play(self, piece):
        if isinstance(piece, threading.Event):
            while not piece.wait(0.05) and not self.server.closing.is_set():
                pass
        elif not isinstance(piece, bytes):
            self.server.closing.wait(piece)
        elif piece:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def log_message(self, *arguments):
        pass
