"""What stands between a store and its server in tests: it counts requests, and fails them."""

import http.client
import json
import socket
import socketserver
import threading
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

PAGE_BYTES = 1024 * 1024


class Request(NamedTuple):
    operation: str
    body: bytes
    writes: bool


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


def listen(stack, wire, backend, upstream):
    server = stack.enter_context(Listener(("127.0.0.1", 0), wire))
    server.backend, server.upstream = backend, upstream
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.shutdown)
    return server.server_address[1]


class Wire(socketserver.StreamRequestHandler):
    """One client's connection: each request is counted, and then served or failed."""

    disable_nagle_algorithm = True

    def handle(self):
        backend = self.server.backend
        with suppress(ConnectionError), ExitStack() as self.stack:
            self.connect()
            while request := self.receive():
                backend.traffic.log.append(request)
                fault = backend.intercept(request)
                if fault == "down":
                    return
                reply = self.serve(request) if fault in (None, "lost") else self.refuse(fault)
                backend.traffic.served.append((request, reply))
                if fault == "lost":
                    return
                self.wfile.write(reply)

    def connect(self):
        pass


class HttpWire(Wire):
    def receive(self):
        if not (line := self.rfile.readline()):
            return None
        self.path = line.split()[1].decode()
        self.headers = http.client.parse_headers(self.rfile)
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        return self.describe(body) if len(body) == length else None

    def reply(self, status, body):
        return b"HTTP/1.1 %d \r\ncontent-length: %d\r\n\r\n%s" % (status, len(body), body)


def _cancelled(reason):
    reasons = [{"Code": reason}, {"Code": "None"}]
    return {"__type": "TransactionCanceledException", "CancellationReasons": reasons}


def _first_page(query, reply):
    """DynamoDB ends a page at 1 MB, and ministack doesn't."""
    size = 0
    for count, item in enumerate(reply["Items"], 1):
        size += len(str(item))
        if size > PAGE_BYTES:
            last = {"pk": query["ExpressionAttributeValues"][":p"], "sk": item["sk"]}
            reply = {"Items": reply["Items"][:count], "LastEvaluatedKey": last}
            break
    return json.dumps(reply).encode()


class DynamoWire(HttpWire):
    def connect(self):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        self.upstream = self.stack.enter_context(closing(upstream))

    def describe(self, body):
        self.operation = self.headers["x-amz-target"].rpartition(".")[2]
        return Request(self.operation, body, self.operation not in ("Query", "GetItem"))

    def serve(self, request):
        self.upstream.request("POST", self.path, request.body, dict(self.headers))
        response = self.upstream.getresponse()
        body = response.read()
        if request.operation == "Query" and len(body) > PAGE_BYTES:
            body = _first_page(json.loads(request.body), json.loads(body))
        return self.reply(response.status, body)

    def refuse(self, fault):
        """A fault that isn't a name is the status and the JSON to answer with."""
        if not isinstance(fault, str):
            return self.reply(fault[0], json.dumps(fault[1]).encode())
        denied = "User: arn:aws:iam::111122223333:role/app is not authorized to perform: "
        in_transaction = self.operation == "TransactWriteItems"
        errors = {
            "read-only": {
                "__type": "AccessDeniedException",
                "Message": f"{denied}dynamodb:PutItem",
            },
            "conflict": _cancelled("TransactionConflict"),
            "throttled": _cancelled("ThrottlingError")
            if in_transaction
            else {"__type": "ThrottlingException"},
        }
        return self.refuse((400, errors[fault]))


def _script_request(words, body):
    """A script that writes is given the journal's staged parts as its second key."""
    return Request(words[0], body, len(words) > 4 and ":staged:" in str(words[4]))


class UpstashWire(HttpWire):
    def receive(self):
        while (request := super().receive()) and request.operation == "INFO":
            self.wfile.write(self.serve(request))  # Like a greeting: sent once, and not billed.
        return request

    def describe(self, body):
        return _script_request(json.loads(body), body)

    def serve(self, request):
        return self.reply(*self.server.upstream.answer(self.path, self.headers, request.body))

    def refuse(self, fault):
        status, error = {
            "throttled": (429, "Too many requests"),
            "read-only": (400, "NOPERM this user has no permissions to run the 'evalsha' command"),
        }[fault]
        return self.reply(status, json.dumps({"error": error}).encode())


class RedisWire(Wire):
    def connect(self):
        upstream = socket.create_connection(("127.0.0.1", self.server.upstream))
        self.upstream = self.stack.enter_context(upstream)
        self.replies = self.stack.enter_context(upstream.makefile("rb"))

    def receive(self):
        while lines := _resp(self.rfile):
            words = [word[:-2].decode() for word in lines[2:12:2]]
            request = _script_request(words, b"".join(lines))
            if request.operation.startswith(("EVAL", "HGET")):
                return request
            self.wfile.write(self.serve(request))  # A new connection's greetings aren't counted.
        return None

    def serve(self, request):
        self.upstream.sendall(request.body)
        return b"".join(_resp(self.replies))

    def refuse(self, fault):
        return {
            "throttled": b"-BUSY Redis is busy running a script.\r\n",
            "read-only": b"-READONLY You can't write against a read only replica.\r\n",
        }[fault]


def _resp(stream):
    """The lines of one value in Redis's protocol. None are left at the stream's end."""
    line = stream.readline()
    if line.startswith(b"*"):
        return [line, *(part for _ in range(int(line[1:])) for part in _resp(stream))]
    if line.startswith(b"$") and int(line[1:]) >= 0:
        return [line, stream.read(int(line[1:]) + 2)]
    return [line] if line else []


class PostgresWire(Wire):
    """A request is all that the client sends before it waits: one round trip."""

    def connect(self):
        upstream = socket.create_connection(("127.0.0.1", self.server.upstream))
        self.upstream = self.stack.enter_context(upstream)
        self.replies = self.stack.enter_context(upstream.makefile("rb"))
        # Signing in isn't counted. Of its messages, only the first has no type.
        length = self.rfile.read(4)
        upstream.sendall(length + self.rfile.read(int.from_bytes(length) - 4))
        while not (message := _message(self.replies)).startswith(b"Z"):
            self.wfile.write(message)
            if message.startswith(b"R") and message[8] in ASKS_FOR_PROOF:
                upstream.sendall(_message(self.rfile))
        self.wfile.write(message)

    def receive(self):
        messages = _messages(self.rfile, until=b"SQ")
        writes = b"INSERT INTO" in messages[0] or b"DELETE FROM" in messages[0]
        return Request("statement", b"".join(messages), writes)

    def serve(self, request):
        self.upstream.sendall(request.body)
        return b"".join(_messages(self.replies, until=b"Z"))

    def refuse(self, fault):
        sqlstate = {"throttled": b"40001", "read-only": b"25006"}[fault]
        fields = b"SERROR\0C%s\0Mrefused\0\0" % sqlstate
        return b"E" + (len(fields) + 4).to_bytes(4) + fields + b"Z\0\0\0\5I"


#: The two steps of SCRAM, in Postgres's protocol.
ASKS_FOR_PROOF = (10, 11)


def _messages(stream, until):
    messages = [_message(stream)]
    while messages[-1][0] not in until:
        messages.append(_message(stream))
    return messages


def _message(stream):
    """One message in Postgres's protocol: its type, its length and the rest."""
    if len(start := stream.read(5)) < 5:
        raise ConnectionResetError
    return start + stream.read(int.from_bytes(start[1:]) - 4)
