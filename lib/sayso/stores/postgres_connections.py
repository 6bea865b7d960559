"""Where the Postgres store's statements run: on its own few connections, or on the app's pool."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from sayso.errors import ConfigError
from sayso.settings import text
from sayso.stores.threaded import CONNECTIONS, REPLY_SECONDS, PerProcess
from sayso.stores.url import without_options

if TYPE_CHECKING:
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

T = TypeVar("T")
Row = tuple[Any, ...]

#: A function has many instances, and a server few connections. Each is held for one statement.
OWN_CONNECTIONS = 4
#: Long enough for a database that was scaled to zero to wake.
CONNECT_SECONDS = 5
#: How long a store's thread waits for an event loop, which may have stopped.
LOOP_SECONDS = 30
#: Options for other clients, which hosts put in the URLs that they hand out, and libpq refuses.
FOREIGN_OPTIONS = ("pgbouncer", "supa", "connection_limit", "pool_timeout", "schema")


class Connections(ABC):
    #: How many statements may run at once.
    size: int

    @abstractmethod
    def rows(self, statement: str, values: Mapping[str, object]) -> list[Row]:
        """Run one statement in a transaction of its own. It blocks, and raises psycopg's errors."""

    def close(self) -> None:  # noqa: B027 - a pool is the app's to close
        pass


def connections_of(source: "str | ConnectionPool[Any] | AsyncConnectionPool[Any]") -> Connections:
    if isinstance(source, str):
        return OwnConnections(source)
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

    if isinstance(source, ConnectionPool):
        return PoolConnections(source)
    if isinstance(source, AsyncConnectionPool):
        return AsyncPoolConnections(source)
    raise ConfigError(
        "PostgresStore takes a URL, or psycopg_pool's ConnectionPool or AsyncConnectionPool, "
        f"and was given a {type(source).__name__}."
    )


class OwnConnections(Connections):
    """Opened when needed, by the thread that needs one.

    psycopg's pool connects in the background, and so reports a wrong password as a timeout.
    """

    size = OWN_CONNECTIONS

    def __init__(self, url: str) -> None:
        defaults = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "sayso"}
        given = _parsed(url)
        if not (_is_on_this_machine(given) or text("PGSSLMODE")):
            defaults["sslmode"] = "require"  # libpq would fall back to plain text without a word.
        self._settings = {**defaults, **given, "client_encoding": "UTF8"}
        self._idle: PerProcess[deque[psycopg.Connection[Row]]] = PerProcess(deque)

    def connect(self) -> psycopg.Connection[Row]:
        return _TimedConnection.connect(autocommit=True, prepare_threshold=None, **self._settings)

    def rows(self, statement: str, values: Mapping[str, object]) -> list[Row]:
        try:
            db = self._idle.get().pop()
        except IndexError:
            db = self.connect()
        try:
            return _fetch(db, statement, values)
        finally:
            if _is_ready(db):
                self._idle.get().append(db)
            else:
                db.close()
                self.close()  # The freeze or restart that broke one broke the others too.

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.get().pop().close()


class PoolConnections(Connections):
    def __init__(self, pool: "ConnectionPool[Any]") -> None:
        self.size = pool.max_size or CONNECTIONS
        self._pool = pool

    def rows(self, statement: str, values: Mapping[str, object]) -> list[Row]:
        with self._pool.connection(REPLY_SECONDS) as db:
            was_autocommit, db.autocommit = db.autocommit, True
            try:
                return _fetch(db, statement, values)
            finally:
                if _is_ready(db):
                    db.autocommit = was_autocommit


class AsyncPoolConnections(Connections):
    #: An async pool belongs to one event loop: the one that calls the store.
    loop: asyncio.AbstractEventLoop

    def __init__(self, pool: "AsyncConnectionPool[Any]") -> None:
        self.size = pool.max_size or CONNECTIONS
        self._pool = pool

    def rows(self, statement: str, values: Mapping[str, object]) -> list[Row]:
        running = asyncio.run_coroutine_threadsafe(self._rows(statement, values), self.loop)
        try:
            return running.result(LOOP_SECONDS)
        except TimeoutError:
            running.cancel()
            raise psycopg.OperationalError("no reply") from None

    async def _rows(self, statement: str, values: Mapping[str, object]) -> list[Row]:
        async with self._pool.connection(REPLY_SECONDS) as db:
            was_autocommit = db.autocommit
            await db.set_autocommit(True)
            try:
                cursor = psycopg.AsyncCursor(db, row_factory=tuple_row)
                await cursor.execute(statement, values, prepare=False, binary=True)
                return await cursor.fetchall()
            finally:
                if _is_ready(db):
                    await db.set_autocommit(was_autocommit)


class _TimedConnection(psycopg.Connection[Row]):
    """libpq waits for a reply for ever, even from a full pooler or over a link that is gone."""

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(_until_silent(gen), *arguments, **options)


def _until_silent(exchange: PQGen[T]) -> PQGen[T]:
    """psycopg resumes an exchange when its socket is ready, and with 0 at intervals meanwhile."""
    heard_at = time.monotonic()
    try:
        awaited = next(exchange)
        while True:
            if ready := (yield awaited):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > REPLY_SECONDS:
                raise psycopg.OperationalError("no reply")
            awaited = exchange.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


def _fetch(db: psycopg.Connection[Any], statement: str, values: Mapping[str, object]) -> list[Row]:
    """An app's connection may have its own kinds of cursor and row. A pooler can't prepare."""
    cursor = psycopg.Cursor(db, row_factory=tuple_row)
    return cursor.execute(statement, values, prepare=False, binary=True).fetchall()


def _is_ready(db: psycopg.BaseConnection[Any]) -> bool:
    return db.info.transaction_status == TransactionStatus.IDLE


def _is_on_this_machine(settings: Mapping[str, Any]) -> bool:
    hosts = str(settings.get("hostaddr") or settings.get("host") or text("PGHOST") or "").split(",")
    return all(re.fullmatch(r"|[/@].*|localhost|127[.\d]+|::1", host) for host in hosts)


def _parsed(url: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    with suppress(psycopg.Error, UnicodeError):  # Its text may quote the password.
        settings = conninfo_to_dict(without_options(url, *FOREIGN_OPTIONS))
    # libpq would take the rest of a password for one of these, and quote it in errors.
    split_password = "@" in settings.get("host", "") + settings.get("dbname", "")
    if not settings or split_password or not re.fullmatch(r"[\d,]*", settings.get("port", "")):
        raise ConfigError(
            "SAYSO_STORE must be postgresql://USER:PASSWORD@HOST[:PORT]/DATABASE, with only "
            "libpq's options, such as ?sslmode=require. Percent-encode any of `/?#@%` in the "
            "password."
        )
    return settings
