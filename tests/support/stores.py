"""A fresh store of each kind, on servers that start once in each process that asks.

    @pytest.mark.parametrize("kind", KINDS)
    def test_something(kind):
        with fresh_store(kind) as backend:
            backend.url       # for open_store or create_app(store=); os.environ has the rest
            backend.env       # for a subprocess: {**os.environ, **backend.env}
            backend.traffic   # .requests, .bytes_sent and .reset(), for every process together
            backend.fail("down")

SQLite has no wire to watch or break: wrap it in `Counted`.
"""

import atexit
import http.client
import itertools
import json
import os
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

from sayso.stores.base import Store
from tests.support import needs

REMOTE = ("dynamodb", "kv", "redis")
KINDS = ("sqlite", *REMOTE)
PASSWORD = "sesame-4f1c"
PAGE_BYTES = 1024 * 1024
DURABLE_REDIS = ("--appendonly", "yes", "--appendfsync", "always")

numbers = itertools.count(1)
at_exit = ExitStack()
atexit.register(at_exit.close)


class Request(NamedTuple):
    operation: str
    body: bytes
    writes: bool


@dataclass
class Traffic:
    log: list[Request] = field(default_factory=list)

    @property
    def requests(self):
        return len(self.log)

    @property
    def bytes_sent(self):
        """The whole bodies of the requests that write, with the protocol's own words."""
        return sum(len(request.body) for request in self.log if request.writes)

    def reset(self):
        self.log.clear()


@dataclass
class Backend:
    kind: str
    url: str = ""
    env: dict[str, str] = field(default_factory=dict)
    traffic: Traffic = field(default_factory=Traffic)
    #: For kv and redis, the database behind the wire.
    redis_url: str = ""
    #: Called with each request before it is served. It may block, or return a fault's name.
    intercept: Callable[[Request], str | None] = lambda request: None

    def fail(self, fault, times=None):
        """Answer the next `times` requests, or all until `heal`, with a fault.

        "down" hangs up, and "lost" does so once the request is served. "throttled" refuses.
        "read-only" refuses writes. DynamoDB also has "conflict", for writes.
        """
        faults = itertools.repeat(fault) if times is None else iter([fault] * times)
        spared = fault in ("read-only", "conflict")
        self.intercept = lambda request: next(faults, None) if request.writes >= spared else None

    def heal(self):
        self.intercept = lambda request: None

    def stored_bytes(self):
        """Roughly how much the server holds, seen behind the store's back."""
        if self.kind == "dynamodb":
            scan = _ministack().get_paginator("scan")
            pages = scan.paginate(TableName=self.url.removeprefix("dynamodb://"))
            return sum(len(str(item)) for page in pages for item in page["Items"])
        import redis

        with redis.Redis.from_url(self.redis_url) as server:
            return sum(server.memory_usage(key, samples=0) for key in server.scan_iter())


@contextmanager
def fresh_store(kind):
    """An empty store. For the length of the block, this process's environment points to it."""
    backend = Backend(kind)
    with ExitStack() as stack:
        set_up = {"sqlite": _sqlite, "dynamodb": _dynamodb, "kv": _kv, "redis": _redis}[kind]
        set_up(backend, stack)
        backend.env["SAYSO_STORE"] = backend.url
        with patch.dict(os.environ, backend.env):
            yield backend


class Counted(Store):
    """Counts the calls to a store, and the bytes of keys, batches and entries given to it."""

    def __init__(self, store):
        self.store = store
        self.traffic = Traffic()

    def _count(self, operation, body=b""):
        self.traffic.log.append(Request(operation, body, bool(body)))
        return getattr(self.store, operation)

    async def append(self, key, after, token, batch, put=(), drop=()):
        slots = [*(entry.slot for entry in put), *drop]
        names = "".join([key, token, *map("".join, slots)]).encode()
        body = b"".join([names, batch, *(entry.value for entry in put)])
        return await self._count("append", body)(key, after, token, batch, put, drop)

    async def read(self, key, after=0):
        return await self._count("read")(key, after)

    async def erase(self, key, through):
        await self._count("erase")(key, through)

    async def remove(self, key, head, drop=()):
        return await self._count("remove")(key, head, drop)

    async def entries(self, list_name, after="", limit=100):
        return await self._count("entries")(list_name, after, limit)

    async def aclose(self):
        await self.store.aclose()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _start(stack, command, port, env=()):
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    process = subprocess.Popen(
        command,
        env={**os.environ, **dict(env), "TMPDIR": folder},
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return port
        time.sleep(0.02)
    raise RuntimeError(f"{command} ended with {process.returncode}")


@cache
def ministack_port():
    port = free_port()
    env = {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "DOCKER_HOST": "unix:///nonexistent/docker.sock",
        "AWS_EC2_METADATA_DISABLED": "true",
        "LOG_LEVEL": "ERROR",
    }
    return _start(at_exit, [sys.executable, "-m", "ministack"], port, env)


@cache
def _ministack():
    import boto3

    session = boto3.Session("testing", "testing", region_name="us-east-1")
    return session.client("dynamodb", endpoint_url=f"http://127.0.0.1:{ministack_port()}")


def start_redis(stack, *settings):
    """A server with Redis's own defaults, but for these. Returns its port."""
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD, "--save", ""]
    return _start(stack, [needs.program("redis-server"), *options, *settings], port)


@cache
def redis_port():
    return start_redis(at_exit, *DURABLE_REDIS, "--databases", "2000")


def _sqlite(backend, stack):
    backend.url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/sayso.db"


def _dynamodb(backend, stack):
    table, keys = f"sayso{next(numbers)}", {"pk": "HASH", "sk": "RANGE"}
    _ministack().create_table(
        TableName=table,
        KeySchema=[{"AttributeName": name, "KeyType": role} for name, role in keys.items()],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in keys],
        BillingMode="PAY_PER_REQUEST",
    )
    stack.callback(_ministack().delete_table, TableName=table)
    backend.url = f"dynamodb://{table}"
    port = _listen(stack, DynamoWire, backend, ministack_port())
    backend.env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _kv(backend, stack):
    from tests.support.upstash import Upstash

    backend.redis_url = f"redis://:{PASSWORD}@127.0.0.1:{redis_port()}/{next(numbers)}"
    front = Upstash(backend.redis_url, PASSWORD)
    stack.callback(front.pool.disconnect)
    backend.url = "kv"
    backend.env = {
        "KV_REST_API_URL": f"http://127.0.0.1:{_listen(stack, UpstashWire, backend, front)}",
        "KV_REST_API_TOKEN": PASSWORD,
    }


def _redis(backend, stack):
    address = f"redis://:{PASSWORD}@127.0.0.1:{{}}/{next(numbers)}"
    backend.redis_url = address.format(redis_port())
    backend.url = address.format(_listen(stack, RedisWire, backend, redis_port()))


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


def _listen(stack, wire, backend, upstream):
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
            if request.operation.startswith("EVAL"):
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
