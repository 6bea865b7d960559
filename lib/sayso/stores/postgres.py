"""A store in PostgreSQL, in the schema `sayso`.

Each call is one statement that commits by itself. So it is one round trip, and leaves nothing on
its connection that a transaction pooler could hand to someone else.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg

from sayso.errors import StoreError
from sayso.stores.base import EMPTY, Entry, Head, Slot, Tail
from sayso.stores.postgres_connections import (
    AsyncPoolConnections,
    OwnConnections,
    Row,
    connections_of,
)
from sayso.stores.postgres_failures import GRANTS, READ_ONLY, translated
from sayso.stores.threaded import Append, ThreadedStore, retried
from sayso.stores.url import split_durable

if TYPE_CHECKING:
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

__all__ = ["GRANTS", "PostgresStore", "create_tables"]

T = TypeVar("T")

# A schema of their own keeps the tables out of `public`, which Supabase serves over HTTP.
# The collation "C" is byte order.
TABLES = {
    "heads": 'key text COLLATE "C" PRIMARY KEY, position bigint NOT NULL, token text NOT NULL',
    "batches": """key text COLLATE "C", position bigint, body bytea NOT NULL,
        PRIMARY KEY (key, position)""",
    "entries": """list_name text COLLATE "C", sort_key text COLLATE "C", value bytea NOT NULL,
        PRIMARY KEY (list_name, sort_key)""",
}

# Every statement starts with this, and its first column is `unfit`: why this server can't keep
# threads, or NULL. Neon turns fsync off, since its commits wait for its storage, `walproposer`.
# A commit that wouldn't wait for the disk is made to, for this one transaction.
SERVER = """
WITH server AS (
    SELECT CASE
        WHEN pg_is_in_recovery() THEN 'replica'
        WHEN current_setting('fsync') = 'off' AND NOT %(durable)s
            AND current_setting('synchronous_standby_names') <> 'walproposer' THEN 'fsync'
    END AS unfit,
    CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END
)"""
UNFIT = {
    "replica": READ_ONLY,
    "fsync": (
        "This Postgres may lose writes, and a tool could then run twice. Set `fsync = on` on the "
        "server. If you know that it keeps every write, add `?durable=true` to SAYSO_STORE, or "
        "pass `durable=True` to PostgresStore."
    ),
}
IS_FIT = "(SELECT unfit IS NULL FROM server)"
ENDS_THERE = f"key = %(key)s AND position = %(position)s AND token = %(token)s AND {IS_FIT}"
DROPPED = "SELECT * FROM unnest(%(drop_lists)s::text[], %(drop_keys)s::text[])"

# A write first changes the head, in a step named `won`. That locks the head's row, so a rival waits
# and then finds it changed. The other steps do nothing unless `won` has a row.
HAS_WON = "EXISTS (SELECT FROM won)"
OUTCOME = f"SELECT unfit, {HAS_WON} FROM server"
ADD_BATCH = f"""
batch AS (
    INSERT INTO sayso.batches SELECT %(key)s, position, %(batch)b FROM won
    ON CONFLICT (key, position) DO UPDATE SET body = excluded.body
), put AS (
    INSERT INTO sayso.entries
    SELECT * FROM unnest(%(put_lists)s::text[], %(put_keys)s::text[], %(values)s::bytea[])
    WHERE {HAS_WON} ON CONFLICT (list_name, sort_key) DO UPDATE SET value = excluded.value
), dropped AS (
    DELETE FROM sayso.entries WHERE (list_name, sort_key) IN ({DROPPED}) AND {HAS_WON}
) {OUTCOME}"""
BEGIN_JOURNAL = f"""{SERVER}, won AS (
    INSERT INTO sayso.heads SELECT %(key)s, 1, %(next)s WHERE {IS_FIT}
    ON CONFLICT DO NOTHING RETURNING position
), {ADD_BATCH}"""
APPEND = f"""{SERVER}, won AS (
    UPDATE sayso.heads SET position = position + 1, token = %(next)s
    WHERE {ENDS_THERE} RETURNING position
), {ADD_BATCH}"""
REMOVE = f"""{SERVER}, won AS (
    DELETE FROM sayso.heads WHERE {ENDS_THERE} RETURNING key
), batches AS (
    DELETE FROM sayso.batches WHERE key = %(key)s AND {HAS_WON}
), dropped AS (
    DELETE FROM sayso.entries WHERE (list_name, sort_key) IN ({DROPPED}) AND {HAS_WON}
) {OUTCOME}"""
# With no head to lock, the journal may begin meanwhile and put one of these entries again.
# That gives the entry's row another xmin, and so it stays.
DROP_WITHOUT_JOURNAL = f"""{SERVER}, won AS (
    SELECT WHERE {IS_FIT} AND NOT EXISTS (SELECT FROM sayso.heads WHERE key = %(key)s)
), dropped AS (
    DELETE FROM sayso.entries AS entry USING sayso.entries AS seen
    WHERE (seen.list_name, seen.sort_key) IN ({DROPPED}) AND {HAS_WON}
    AND entry.list_name = seen.list_name AND entry.sort_key = seen.sort_key
    AND entry.xmin = seen.xmin
) {OUTCOME}"""
# A statement sees one moment, so this never sees the batches of a journal that came later.
ERASE = f"""{SERVER}, erased AS (
    DELETE FROM sayso.batches WHERE key = %(key)s AND position < %(position)s
    AND EXISTS (SELECT FROM sayso.heads WHERE {ENDS_THERE})
) SELECT unfit FROM server"""
READ = f"""{SERVER}
SELECT unfit, head.position, head.token, batch.position, batch.body FROM server
LEFT JOIN sayso.heads AS head ON head.key = %(key)s
LEFT JOIN sayso.batches AS batch
    ON batch.key = %(key)s AND batch.position > %(after)s AND batch.position <= head.position
ORDER BY batch.position"""
ENTRIES = f"""{SERVER}
SELECT unfit, sort_key, value FROM server LEFT JOIN (
    SELECT sort_key, value FROM sayso.entries WHERE list_name = %(name)s AND sort_key > %(after)s
    ORDER BY sort_key LIMIT %(limit)s
) AS page ON true ORDER BY sort_key"""


class PostgresStore(ThreadedStore):
    """On a URL, or on the app's own psycopg pool, which stays the app's to open and close.

    `durable=True` vouches for a server that has fsync off and keeps its writes in another way.
    """

    def __init__(
        self, pool: "str | ConnectionPool[Any] | AsyncConnectionPool[Any]", *, durable: bool = False
    ) -> None:
        if isinstance(pool, str):
            pool, is_vouched_for = split_durable(pool)
            durable |= is_vouched_for
        self._durable = durable
        self._connections = connections_of(pool)
        super().__init__(threads=self._connections.size)

    def _append(self, append: Append) -> bool:
        key, after, token, batch, put, drop = append
        statement = BEGIN_JOURNAL if after == EMPTY else APPEND
        change = {"next": token, "batch": batch, **_puts(put), **_drops(drop)}
        return self._rows(statement, key=key, **after._asdict(), **change) == [(True,)]

    def _read(self, key: str, after: int) -> Tail:
        rows = self._rows(READ, key=key, after=after)
        head = Head(*rows[0][:2]) if rows[0][0] else EMPTY
        return Tail(head, [(position, body) for _, _, position, body in rows if position])

    def _erase(self, key: str, through: Head) -> None:
        self._rows(ERASE, key=key, **through._asdict())

    def _remove(self, key: str, head: Head, drop: Sequence[Slot]) -> bool:
        statement = DROP_WITHOUT_JOURNAL if head == EMPTY else REMOVE
        return self._rows(statement, key=key, **head._asdict(), **_drops(drop)) == [(True,)]

    def _entries(self, list_name: str, after: str, limit: int) -> list[Entry]:
        rows = self._rows(ENTRIES, name=list_name, after=after, limit=limit)
        return [Entry(Slot(list_name, key), value) for key, value in rows if key is not None]

    def _close(self) -> None:
        self._connections.close()

    def _run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        if isinstance(self._connections, AsyncPoolConnections):
            self._connections.loop = asyncio.get_running_loop()
        return super()._run(call)

    def _rows(self, statement: str, **values: object) -> list[Row]:
        """Every statement is harmless to repeat, so one whose reply was lost is sent again."""

        def attempt() -> list[Row]:
            with translated():
                return self._connections.rows(statement, {**values, "durable": self._durable})

        rows = retried(attempt)
        if unfit := rows[0][0]:
            raise StoreError(UNFIT[unfit])
        return [row[1:] for row in rows]


def create_tables(url: str) -> bool:
    """Make the schema and whichever tables it lacks. False if all were there."""
    with translated(), OwnConnections(split_durable(url)[0]).connect() as db, db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(hashtext('sayso'))")
        # IF NOT EXISTS would need the right to create even when there is nothing to create.
        schemas = db.execute("SELECT FROM pg_namespace WHERE nspname = 'sayso'").rowcount
        found = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'sayso'").fetchall()
        absent = [name for name in TABLES if (name,) not in found]
        try:
            if not schemas:
                db.execute("CREATE SCHEMA sayso")
            for name in absent:
                db.execute(f"CREATE TABLE sayso.{name} ({TABLES[name]})")
        except psycopg.errors.InsufficientPrivilege as error:
            raise StoreError(
                "This Postgres user may not create the schema sayso or its tables. "
                "Run this with the URL of the database's owner."
            ) from error
    return bool(absent)


def _puts(entries: Sequence[Entry]) -> dict[str, object]:
    values = dict(entries)
    return {
        "put_lists": [slot.list_name for slot in values],
        "put_keys": [slot.sort_key for slot in values],
        "values": list(values.values()),
    }


def _drops(slots: Sequence[Slot]) -> dict[str, object]:
    return {
        "drop_lists": [slot.list_name for slot in slots],
        "drop_keys": [slot.sort_key for slot in slots],
    }
