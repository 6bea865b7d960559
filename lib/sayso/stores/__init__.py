"""Where threads are kept. Each backend is imported only when it is asked for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sayso.errors import ConfigError, MissingSettingError
from sayso.stores.base import Store

__all__ = ["Store", "open_store"]

CHOICES = (
    "sqlite:///PATH, postgresql://HOST/DB, dynamodb://TABLE, redis://HOST, rediss://HOST or kv"
)


def open_store(url: str) -> Store:
    """The store that a SAYSO_STORE value names. Nothing is opened until it is first used."""
    scheme, rest = split_url(url)
    if not url.strip():
        raise MissingSettingError(f"Set SAYSO_STORE to {CHOICES}.")
    if (scheme + rest).lower() == "kv":
        from sayso.stores.upstash import UpstashStore

        return UpstashStore.from_environment()
    if scheme == "sqlite":
        from sayso.stores.sqlite import SqliteStore

        return SqliteStore(_sqlite_path(rest))
    if scheme == "dynamodb":
        from sayso.stores.dynamodb import DynamoStore

        return DynamoStore(rest)
    if scheme == "postgresql":
        with needing_extra("Postgres", "postgres"):
            from sayso.stores.postgres import PostgresStore

        return PostgresStore(f"{scheme}://{rest}")
    if scheme in ("redis", "rediss"):
        with needing_extra("Redis", "redis"):
            from sayso.stores.redis import RedisStore

        return RedisStore(f"{scheme}://{rest}")
    # Any other part of the value may be a password.
    named = re.fullmatch(r"[a-z0-9+]{1,20}", scheme)
    problem = f"starts with {scheme}://, which is no store" if named else "names no store"
    raise ConfigError(f"SAYSO_STORE {problem}. Use {CHOICES}.")


def split_url(url: str) -> tuple[str, str]:
    """The scheme in its usual spelling, or "" if there is none, and the rest."""
    scheme, rest = url.strip().split("://", 1) if "://" in url else ("", url.strip())
    # SQLAlchemy's URLs name a driver too, as in postgresql+psycopg.
    is_postgres = re.fullmatch(r"(?i)postgres(ql)?(\+\w+)?", scheme)
    return "postgresql" if is_postgres else scheme.lower(), rest.rstrip("/")


@contextmanager
def needing_extra(store: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingSettingError(
            f"SAYSO_STORE names {store}, whose client isn't installed. Install Sayso's "
            f'`{extra}` extra. To deploy it, add "sayso[{extra}]" to the `deploy` group.'
        ) from error


def _sqlite_path(rest: str) -> str:
    if not rest.startswith("/") or rest == "/:memory:":
        raise ConfigError(
            "SAYSO_STORE must name a SQLite file: sqlite:///relative/path.db, "
            "or sqlite:////absolute/path.db with four slashes."
        )
    return rest[1:]
