"""Any Redis server, through redis-py."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import redis

from sayso.errors import ConfigError, StoreError
from sayso.stores.kv import KvStore, info_field, refusal
from sayso.stores.threaded import CONNECT_SECONDS, REPLY_SECONDS, TransientError, unanswered
from sayso.stores.url import split_durable

#: The settings under which a server keeps every write that it has acknowledged.
DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}


class RedisStore(KvStore):
    def __init__(self, url: str, *, prefix: str = "sayso:") -> None:
        super().__init__(prefix)
        try:
            self._client = _client(url)
        except (ValueError, TypeError, redis.RedisError):
            # The cause may quote the password.
            raise ConfigError(
                "SAYSO_STORE must be redis://[USER:PASSWORD@]HOST[:PORT][/NUMBER], or the same "
                "with rediss://. Percent-encode any of `/?#@` in the password."
            ) from None

    def _send(self, command: Sequence[str | int]) -> Any:
        try:
            return self._client.execute_command(*command)  # type: ignore[no-untyped-call]
        except redis.AuthenticationError as error:
            raise refusal("WRONGPASS") from error
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise unanswered("The Redis store") from error
        except redis.RedisError as error:
            raise refusal(str(error)) from error

    def _close(self) -> None:
        self._client.connection_pool.disconnect(inuse_connections=False)


def _client(url: str) -> redis.Redis:
    parts = urlsplit(url)
    # redis-py would take any of these for another server or database, without a word.
    split_password = "@" in parts.query + parts.fragment
    if not parts.hostname or split_password or not re.fullmatch(r"/?\d*/?", parts.path):
        raise ValueError
    url, is_vouched_for = split_durable(url)
    client: redis.Redis = redis.Redis.from_url(
        url,
        protocol=2,
        decode_responses=True,
        encoding_errors="replace",
        socket_connect_timeout=CONNECT_SECONDS,
        socket_timeout=REPLY_SECONDS,
        socket_keepalive=True,
        redis_connect_func=None if is_vouched_for else _greet_and_check,
    )
    pool = client.connection_pool
    pool.connection_class(**pool.connection_kwargs)  # Checks the URL's options, and opens nothing.
    return client


def _greet_and_check(connection: Any) -> None:
    """Each new connection checks, so a server that came back with other settings is noticed."""
    try:
        connection.on_connect()
        _require_durable(_settings(connection))
    except StoreError:
        connection.disconnect()
        raise


def _settings(connection: Any) -> dict[str, str | None]:
    """Managed services often turn CONFIG off. INFO then shows some of the settings."""
    if words := _ask(connection, "CONFIG", "GET", "*append*"):
        words += _ask(connection, "CONFIG", "GET", "maxmemory-policy") or []
        return dict(zip(words[::2], words[1::2], strict=True))
    info = _ask(connection, "INFO") or ""
    return {
        "appendonly": {"0": "no", "1": "yes"}.get(info_field(info, "aof_enabled") or ""),
        "maxmemory-policy": info_field(info, "maxmemory_policy"),
    }


def _ask(connection: Any, *command: str) -> Any:
    """The reply, or None if the server doesn't allow the command."""
    connection.send_command(*command)
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        if isinstance(busy := refusal(str(error)), TransientError):
            raise busy from error
        return None


def _require_durable(settings: dict[str, str | None]) -> None:
    unmet = [name for name, value in DURABLE.items() if settings.get(name) != value]
    wrong = ", ".join(f"`{name} {DURABLE[name]}`" for name in unmet if settings.get(name))
    hidden = ", ".join(f"`{name} {DURABLE[name]}`" for name in unmet if not settings.get(name))
    if unmet:
        raise StoreError(
            "This Redis may lose writes, and a tool could then run twice. "
            + (f"Set {wrong} on the server. " if wrong else "")
            + (f"It doesn't show whether it has {hidden}. " if hidden else "")
            + "If you know that it keeps every write and evicts nothing, add `?durable=true` to "
            "SAYSO_STORE."
        )
