"""A proxy between the browser and the app, which misbehaves on request."""

import itertools
import json
import re
from contextlib import closing, suppress
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread

ALWAYS = float("inf")


class Rule:
    def __init__(self, pattern, act, times):
        self.pattern, self.act, self.times = pattern, act, times
        #: Set when a request has met it, and when one has been seen through.
        self.met, self.done = Event(), Event()
        self._gate = Event()

    def release(self):
        self._gate.set()

    def hold(self):
        self.met.set()
        self._gate.wait()

    def lift(self):
        self.times = 0
        self.release()

    def wait(self):
        assert self.met.wait(15), f"No request matched {self.pattern}"


class Proxy(ThreadingHTTPServer):
    """`with Proxy(url) as proxy:`. Given several apps, it passes requests to each in turn.

    A rule is for the next request whose "METHOD /path?query" matches its pattern.
    """

    request_queue_size = 128

    def __init__(self, *upstreams):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstreams = itertools.cycle(url.removeprefix("http://") for url in upstreams)
        self.seen = []
        self._rules = []
        self._lock = Lock()

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        for rule in self._rules:
            rule.lift()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A browser that has stopped waiting is no fault."""

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.seen)

    def delay_request(self, pattern, times=1, buffered=False):
        """The app gets it only on `release()`."""

        def act(exchange, rule):
            rule.hold()
            answer = exchange.ask()
            exchange.relay(answer, answer.read() if buffered else None)

        return self._add(pattern, act, times)

    def delay_response(self, pattern, times=1):
        """The app answers at once, and the browser hears of it on `release()`."""

        def act(exchange, rule):
            answer = exchange.ask()
            body = answer.read()
            rule.hold()
            exchange.relay(answer, body)

        return self._add(pattern, act, times)

    def buffer(self, pattern, times=ALWAYS):
        """As API Gateway does: nothing until the response has ended."""
        return self.rewrite(pattern, None, times)

    def rewrite(self, pattern, change, times=ALWAYS):
        """`change` alters the JSON of a successful answer, in place."""

        def act(exchange, rule):
            rule.met.set()
            answer = exchange.ask()
            body = answer.read()
            if change and answer.status == 200:
                change(data := json.loads(body))
                body = json.dumps(data).encode()
            exchange.relay(answer, body)

        return self._add(pattern, act, times)

    def ask_instead(self, pattern, change, times=ALWAYS):
        """`change` gives the path to ask the app for."""

        def act(exchange, rule):
            exchange.path = change(exchange.path)
            exchange.relay(exchange.ask())

        return self._add(pattern, act, times)

    def drop_request(self, pattern, times=1):
        return self._add(pattern, lambda exchange, rule: exchange.fail(), times)

    def drop_response(self, pattern, times=1):
        def act(exchange, rule):
            exchange.ask().read()
            exchange.fail()

        return self._add(pattern, act, times)

    def cut(self, pattern, after, times=1):
        """Ends a stream once it has carried this text."""
        return self._add(
            pattern, lambda exchange, _: exchange.relay(exchange.ask(), until=after), times
        )

    def repeat(self, pattern, times=1):
        """As a gateway that retries: the app gets it twice, and the browser the second answer."""

        def act(exchange, rule):
            exchange.ask().read()
            exchange.relay(exchange.ask())

        return self._add(pattern, act, times)

    def answer(self, pattern, status, body, times=1):
        """In the app's place. A `body` that isn't bytes goes as JSON."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self._add(pattern, lambda exchange, _: exchange.send(status, [], content), times)

    def refuse(self, pattern, status=503, message="Not now.", times=1):
        return self.answer(pattern, status, {"error": {"message": message}}, times)

    def _add(self, pattern, act, times):
        self._rules.append(rule := Rule(pattern, act, times))
        return rule

    def rule_for(self, line):
        with self._lock:
            self.seen.append(line)
            for rule in self._rules:
                if rule.times and re.search(rule.pattern, line):
                    rule.times -= 1
                    return rule
        return None


class _Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        rule = self.server.rule_for(f"{self.command} {self.path}")
        if rule is None:
            return self.relay(self.ask())
        try:
            return rule.act(self, rule)
        finally:
            rule.met.set()
            rule.done.set()

    do_POST = do_DELETE = do_GET

    def ask(self):
        connection = HTTPConnection(next(self.server.upstreams))
        headers = {name.lower(): value for name, value in self.headers.items()}
        connection.request(self.command, self.path, self.body, headers | {"connection": "close"})
        return connection.getresponse()

    def relay(self, answer, body=None, until=None):
        framing = ("content-length", "transfer-encoding", "connection")
        headers = [each for each in answer.getheaders() if each[0].lower() not in framing]
        self.send(answer.status, headers, body or b"")
        with closing(answer), suppress(IncompleteRead):
            while chunk := answer.read1():
                self.wfile.write(chunk)
                if until and until.encode() in chunk:
                    return

    def send(self, status, headers, body):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def fail(self):
        """A network error. On a mere hang-up, Chromium would send the request again by itself."""
        self.send(200, [("content-length", "1"), ("content-length", "2")], b"")

    def log_message(self, *args):
        pass
