"""A store in one SQLite file, which the processes of one machine can share.

A journal's head is its last row.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sayso.errors import ConfigError, StoreError
from sayso.stores.base import EMPTY, Entry, Head, Slot, Tail, undamaged
from sayso.stores.threaded import Append, ThreadedStore

#: How long a call waits for other processes' locks.
PATIENCE_SECONDS = 10.0

# secure_delete alone leaves text behind: as rows move between pages, stale copies stay in the gaps.
# Overflow pages never move, and are wiped when freed. A page of padding puts all text in those.
SET_UP = """
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS batches (
    key TEXT, position INTEGER, token TEXT, padding BLOB, body BLOB, PRIMARY KEY (key, position)
);
CREATE TABLE IF NOT EXISTS entries (
    list_name TEXT, sort_key TEXT, padding BLOB, value BLOB, PRIMARY KEY (list_name, sort_key)
);
"""
PADDING = "zeroblob(1024)"
HEAD = "SELECT position, token FROM batches WHERE key = ? ORDER BY position DESC LIMIT 1"
# Checking the head in this statement would make SQLite copy the batch to a temporary table first.
APPEND = f"INSERT INTO batches VALUES (?, ?, ?, {PADDING}, ?)"
ERASE = "DELETE FROM batches WHERE key = ? AND position < ?"
# The last row comes back even when it isn't past ?2, without its body, since it is the head.
READ = """
SELECT position, token, CASE WHEN position > ?2 THEN body END FROM batches
WHERE key = ?1 AND position >= min(?2 + 1, (SELECT max(position) FROM batches WHERE key = ?1))
ORDER BY position
"""
# A value of two bytes or fewer has no user's text in it, so it needs no padding.
PUT = f"""
INSERT INTO entries VALUES (?1, ?2, CASE WHEN length(?3) > 2 THEN {PADDING} END, ?3)
ON CONFLICT (list_name, sort_key) DO UPDATE SET padding = excluded.padding, value = ?3
"""
DROP = "DELETE FROM entries WHERE list_name = ? AND sort_key = ?"
ENTRIES = """
SELECT sort_key, value FROM entries WHERE list_name = ? AND sort_key > ? ORDER BY sort_key LIMIT ?
"""

# Closing any descriptor of a file releases all of this process's locks on it, SQLite's included.
_creating = threading.Lock()


class SqliteStore(ThreadedStore):
    is_local = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(threads=1)
        try:
            self.path = Path(path).expanduser().absolute()
        except RuntimeError as error:
            raise ConfigError("SAYSO_STORE names a home folder that can't be found.") from error
        self._local = threading.local()

    async def aclose(self) -> None:
        await self._run(self._close)  # Only the thread that opened a connection may close it.
        await super().aclose()

    def _append(self, append: Append) -> bool:
        key, after, token, batch, put, drop = append
        with self._database() as db:
            if _lock_and_get_head(db, key) != after:
                return False
            db.execute(APPEND, (key, after.position + 1, token, batch))
            for slot, value in put:
                db.execute(PUT, (*slot, value))
            for slot in drop:
                db.execute(DROP, slot)
            return True

    def _read(self, key: str, after: int) -> Tail:
        with self._database() as db:
            rows = db.execute(READ, (key, after)).fetchall()
        head = Head(*rows[-1][:2]) if rows else EMPTY
        return undamaged(head, [(position, body) for position, _, body in rows if position > after])

    def _erase(self, key: str, through: Head) -> None:
        with self._database() as db:
            if _lock_and_get_head(db, key) == through:
                db.execute(ERASE, (key, through.position))
            db.commit()
            _empty_log(db)

    def _remove(self, key: str, head: Head, drop: Sequence[Slot]) -> bool:
        with self._database() as db:
            if _lock_and_get_head(db, key) != head:
                return False
            db.execute("DELETE FROM batches WHERE key = ?", (key,))
            db.executemany(DROP, drop)
            db.commit()
            _empty_log(db)
            return True

    def _entries(self, list_name: str, after: str, limit: int) -> list[Entry]:
        with self._database() as db:
            rows = db.execute(ENTRIES, (list_name, after, limit))
            return [Entry(Slot(list_name, sort_key), value) for sort_key, value in rows]

    def _close(self) -> None:
        if db := vars(self._local).pop("db", None):
            db.close()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """The connection. A transaction begun in the block ends with it."""
        try:
            if not hasattr(self._local, "db"):
                self._local.db = _connect(self.path)
            with self._local.db as db:
                yield db
        except (sqlite3.Error, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise StoreError(
                f"The SQLite store failed: {reason}. Try again; if it lasts, check that the file "
                "in SAYSO_STORE is a database that can be written, and that its disk has room."
            ) from error


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _creating, suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)  # SQLite gives the log the same mode.
    db = sqlite3.connect(path, timeout=PATIENCE_SECONDS, isolation_level=None)

    def set_up() -> bool:
        try:
            db.executescript(SET_UP)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            return False
        return True

    try:
        _retry_while_locked(set_up)
    except sqlite3.Error:
        db.close()
        raise
    return db


def _lock_and_get_head(db: sqlite3.Connection, key: str) -> tuple[int, str]:
    db.execute("BEGIN IMMEDIATE")
    return db.execute(HEAD, (key,)).fetchone() or EMPTY


def _empty_log(db: sqlite3.Connection) -> None:
    """Deleted text is overwritten in the file only now, and until now the log holds it too."""
    _retry_while_locked(lambda: not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])


def _retry_while_locked(attempt: Callable[[], bool]) -> None:
    """SQLite doesn't wait by itself for a rival's switch to WAL, or for a rival's checkpoint."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not attempt():
        if time.monotonic() > deadline:
            raise sqlite3.OperationalError("database is locked")
        time.sleep(0.005)
