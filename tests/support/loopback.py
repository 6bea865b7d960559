"""Somebody else's HTTP service, in a thread: it keeps each request and answers as it is told."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Service(ThreadingHTTPServer):
    """`with Service() as service:`. A `status` of None hangs up, and a closed `gate` stalls."""

    request_queue_size = 128

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.status, self.answer = 200, answer
        #: Answers by path. With any, other paths are a 404.
        self.pages = {}
        self.gate = threading.Event()
        self.gate.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that has stopped waiting is no fault."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service, headers = self.server, {k.lower(): v for k, v in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        service.requests.append(Received(self.path, headers, body))
        service.gate.wait()
        if service.status is None:
            return
        if service.pages and self.path not in service.pages:
            self.send_error(404)
            return
        data = service.pages.get(self.path, service.answer)
        answer = b"" if data is None else json.dumps(data).encode()
        self.send_response(service.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST

    def log_message(self, *args):
        pass
