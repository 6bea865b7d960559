"""For tests of what an operator does: the desk on each store, its pages, and a dump of it."""

import csv
import io
import subprocess
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from sayso.stores import open_store
from tests.support.desk import ok
from tests.support.released import replay, run_released
from tests.support.stores import KINDS, _ministack, fresh_store
from tests.threads import as_released

ADMIN = "root:admin"
ERASER = "dpo:erase"


@pytest.fixture(params=KINDS)
async def backend(request, desk):
    """Puts the desk on a real store, of each kind in turn."""
    with fresh_store(request.param) as backend:
        desk.store = open_store(backend.url)
        yield backend
        await desk.store.aclose()


@cache
def _released_in_memory():
    return run_released(as_released.__file__, "write", "memory")


def released_writes():
    """The appends that the release makes for the threads of as_released.py."""
    return _released_in_memory()["writes"]


async def write_as_released(backend, store):
    """By the release itself, on the stores that it had. Returns what it showed of its threads."""
    if backend.kind != "postgres":
        return run_released(as_released.__file__, "write", backend.url)["views"]
    await replay(released_writes(), store)
    return _released_in_memory()["views"]


async def audit_pages(http, **query):
    page = {"next": ""}
    while page["next"] is not None:
        page = ok(await http.get("/api/audit", params={**query, "cursor": page["next"]}))
        yield page["entries"]


async def exported(desk, who=ADMIN, **query):
    return [entry async for page in audit_pages(desk.http(who), **query) for entry in page]


async def used(desk, who=ADMIN, **query):
    return ok(await desk.http(who).get("/api/usage", params=query))["usage"]


def events(entries):
    return [(entry["owner"], entry["thread_id"], entry["event"]) for entry in entries]


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def dump(backend):
    """All that the store holds, read behind its back. For SQLite, the bytes of its files."""
    read = {"sqlite": _files, "dynamodb": _items, "postgres": _rows}.get(backend.kind, _keys)
    return b"\n".join(read(backend))


def _files(backend):
    # Closing the file in this process would release SQLite's locks on it.
    files = Path(backend.url.removeprefix("sqlite:///")).parent.iterdir()
    yield subprocess.check_output(["cat", *files])


def _items(backend):
    scan = _ministack().get_paginator("scan")
    for page in scan.paginate(TableName=backend.url.removeprefix("dynamodb://")):
        for value in (value for item in page["Items"] for value in item.values()):
            yield value.get("B") or str(value).encode()
            with suppress(KeyError, zlib.error):
                yield zlib.decompressobj().decompress(value["B"])


def _rows(backend):
    import psycopg

    with psycopg.connect(backend.postgres_url) as db:
        for name in ("heads", "batches", "entries"):
            yield from (repr(row).encode() for row in db.execute(f"TABLE sayso.{name}"))


def _keys(backend):
    import redis

    with redis.Redis.from_url(backend.redis_url) as server:
        for key in server.scan_iter():
            is_hash = server.type(key) == b"hash"
            yield key + repr(server.hgetall(key) if is_hash else server.zrange(key, 0, -1)).encode()
