"""What each of Postgres's failures means. Its own text is left out: it names hosts and users."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from sayso.errors import StoreError
from sayso.stores.threaded import TransientError

#: What the app's user needs, if it doesn't own the tables.
GRANTS = (
    "GRANT USAGE ON SCHEMA sayso TO app_user;",
    "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA sayso TO app_user;",
)

READ_ONLY = "This Postgres is a replica, or read-only. Point SAYSO_STORE at the primary."
NO_TABLES = "This Postgres database lacks Sayso's tables. Run `sayso create-table`."
NO_CONNECTIONS = (
    "Postgres has no connection to spare. Try again; if it lasts, connect through a transaction "
    "pooler, or raise the limit on connections."
)
NO_ANSWER = (
    "Postgres didn't answer. Try again; if it lasts, check its address and its certificate, and "
    "that its pooler's pool isn't full."
)

BY_SQLSTATE = {
    "42P01": NO_TABLES,
    "3F000": NO_TABLES,
    "42501": f"Postgres denied access. For the app's user, run: {' '.join(GRANTS)}",
    "25006": READ_ONLY,
    "53100": "Postgres is full. Give it more room.",
}
# A failure to connect has no SQLSTATE, and a pooler gives all of its own the same one.
BY_PHRASE = {
    ("authentication failed", "no password supplied", "no such user", "user not found"): (
        "Postgres rejected the credentials. Check the user and the password in SAYSO_STORE."
    ),
    ("does not exist", "no such database"): (
        "Postgres lacks a database, user or file that SAYSO_STORE names. Check its spelling."
    ),
    ("pg_hba.conf", "permission denied for database", "not permitted to log in"): (
        "Postgres doesn't let this user connect from here. Check pg_hba.conf, the grant of "
        "CONNECT, and whether SAYSO_STORE needs ?sslmode=require."
    ),
    ("does not support ssl",): (
        "This Postgres has no TLS. If its network is private, add ?sslmode=disable to SAYSO_STORE."
    ),
    ("is already closed", "is not open yet"): "Open the pool that PostgresStore was given.",
}
CROWDED = ("too many", "connection slots", "no more connections", "max client", "query_wait_time")


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise _meaning(error) from error


def _meaning(error: psycopg.Error) -> StoreError:
    said = str(error).lower()
    if advice := BY_SQLSTATE.get(error.sqlstate or ""):
        return StoreError(advice)
    if not isinstance(error, psycopg.OperationalError):
        return StoreError(
            f"Postgres refused a statement ({type(error).__name__}). Check that the schema sayso "
            "is as `sayso create-table` made it."
        )
    for phrases, advice in BY_PHRASE.items():
        if any(phrase in said for phrase in phrases):
            return StoreError(advice)
    if any(phrase in said for phrase in CROWDED):
        return TransientError(NO_CONNECTIONS)
    if type(error).__name__ in ("PoolTimeout", "TooManyRequests"):
        return StoreError(
            "The pool that PostgresStore was given had no connection to lend. Try again; if it "
            "lasts, raise its max_size, and check that it can connect."
        )
    # Among the rest are deadlocks, failures to serialise, and a server that is restarting.
    return TransientError(NO_ANSWER)
