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

import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from unittest.mock import patch

from sayso.stores.base import Store
from tests.support import needs
from tests.support.daemons import at_exit, free_port, start
from tests.support.store_wires import (
    DynamoWire,
    PostgresWire,
    RedisWire,
    Request,
    UpstashWire,
    listen,
)

#: These take several requests for a big batch or a long journal.
PIECEMEAL = ("dynamodb", "kv", "redis")
REMOTE = (*PIECEMEAL, "postgres")
KINDS = ("sqlite", *REMOTE)
PASSWORD = "sesame-4f1c"
DURABLE_REDIS = ("--appendonly", "yes", "--appendfsync", "always")

numbers = itertools.count(1)


@dataclass
class Traffic:
    log: list[Request] = field(default_factory=list)
    #: Each request that was answered, with its reply.
    served: list[tuple[Request, bytes]] = field(default_factory=list)

    @property
    def requests(self):
        return len(self.log)

    @property
    def bytes_sent(self):
        """The whole bodies of the requests that write, with the protocol's own words."""
        return sum(len(request.body) for request in self.log if request.writes)

    def reset(self):
        self.log.clear()
        self.served.clear()


@dataclass
class Backend:
    kind: str
    url: str = ""
    env: dict[str, str] = field(default_factory=dict)
    traffic: Traffic = field(default_factory=Traffic)
    #: For kv and redis, the database behind the wire.
    redis_url: str = ""
    #: For postgres, the database behind the wire and the pooler, as its owner.
    postgres_url: str = ""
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
        if self.kind == "postgres":
            import psycopg

            with psycopg.connect(self.postgres_url) as db:
                tables = ("heads", "batches", "entries")
                rows = [row for name in tables for row in db.execute(f"TABLE sayso.{name}")]
                return sum(len(str(row)) for row in rows)
        import redis

        with redis.Redis.from_url(self.redis_url) as server:
            return sum(server.memory_usage(key, samples=0) for key in server.scan_iter())


@contextmanager
def fresh_store(kind):
    """An empty store. For the length of the block, this process's environment points to it."""
    backend = Backend(kind)
    with ExitStack() as stack:
        SET_UP[kind](backend, stack)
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


def ministack_env(port):
    return {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "DOCKER_HOST": "unix:///nonexistent/docker.sock",
        "AWS_EC2_METADATA_DISABLED": "true",
        "LOG_LEVEL": "ERROR",
    }


@cache
def ministack_port():
    port = free_port()
    return start(at_exit, [sys.executable, "-m", "ministack"], port, ministack_env(port))


@cache
def _ministack():
    import boto3

    session = boto3.Session("testing", "testing", region_name="us-east-1")
    return session.client("dynamodb", endpoint_url=f"http://127.0.0.1:{ministack_port()}")


def start_redis(stack, *settings):
    """A server with Redis's own defaults, but for these. Returns its port."""
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD, "--save", ""]
    return start(stack, [needs.program("redis-server"), *options, *settings], port)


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
    port = listen(stack, DynamoWire, backend, ministack_port())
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
        "KV_REST_API_URL": f"http://127.0.0.1:{listen(stack, UpstashWire, backend, front)}",
        "KV_REST_API_TOKEN": PASSWORD,
    }


def _redis(backend, stack):
    address = f"redis://:{PASSWORD}@127.0.0.1:{{}}/{next(numbers)}"
    backend.redis_url = address.format(redis_port())
    backend.url = address.format(listen(stack, RedisWire, backend, redis_port()))


def _postgres(backend, stack):
    """Behind a pooler, as on most hosts, and as a user that has only the grants that it needs."""
    from tests.support.postgres import shared_postgres

    server, pooler = shared_postgres(PASSWORD)
    database = stack.enter_context(server.empty_database())
    stack.callback(backend.fail, "down")  # The next test has this database.
    backend.postgres_url = server.url(database, "owner")
    port = listen(stack, PostgresWire, backend, pooler)
    backend.url = f"{server.url(database, port=port)}?sslmode=disable&gssencmode=disable"


SET_UP = {
    "sqlite": _sqlite,
    "dynamodb": _dynamodb,
    "kv": _kv,
    "redis": _redis,
    "postgres": _postgres,
}
