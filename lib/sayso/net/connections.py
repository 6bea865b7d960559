"""Connections to models and to the webhook. A model's are kept open between requests."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from functools import cache
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

import httpcore

from sayso.errors import ConfigError
from sayso.net.sockets import AsyncioBackend

#: Older connections are dropped unused: a router may have forgotten them, and then says nothing.
IDLE_SECONDS = 30
#: What a request on one of these connections raises. Their messages may quote a header.
NETWORK_ERRORS = (OSError, httpcore.ProtocolError, httpcore.ProxyError)

Connection = httpcore.AsyncConnectionInterface
_ssl_context = cache(httpcore.default_ssl_context)


class Pool:
    """Idle connections to one server, for one event loop.

    httpcore's own pool looks at every connection for each request, which is slow with hundreds
    of streams, so it only makes them.
    """

    def __init__(self, url: httpcore.URL) -> None:
        self._origin = url.origin
        self._maker = httpcore.AsyncConnectionPool(
            # Loading the trusted certificates is slow, so it is done once, and only for https.
            ssl_context=_ssl_context() if url.scheme == b"https" else None,
            proxy=_proxy(url),
            network_backend=AsyncioBackend(),
        )
        #: Oldest first, each with the wall clock's time, which runs while a function is frozen.
        self._idle: list[tuple[float, Connection]] = []
        self.closer = self._close_with_loop()

    def new(self) -> Connection:
        return self._maker.create_connection(self._origin)

    async def take_idle(self) -> Connection | None:
        while self._idle:
            is_stale = time.time() - self._idle[0][0] > IDLE_SECONDS
            _, connection = self._idle.pop(0 if is_stale else -1)
            if not is_stale and not connection.has_expired():
                return connection
            await connection.aclose()
        return None

    async def give_back(self, connection: Connection) -> None:
        if connection.is_idle() and not connection.is_closed():
            self._idle.append((time.time(), connection))
        else:
            await connection.aclose()

    async def close_idle(self) -> None:
        while self._idle:
            await self._idle.pop()[1].aclose()

    async def _close_with_loop(self) -> AsyncIterator[None]:
        """A loop closes its async generators as it ends, which is the only notice that it gives."""
        try:
            yield
        finally:
            await self.close_idle()


_Key = tuple[asyncio.AbstractEventLoop, bytes, bytes, int | None]
_pools: dict[_Key, Pool] = {}


def _key(url: httpcore.URL) -> _Key:
    return asyncio.get_running_loop(), url.scheme, url.host, url.port


async def pool_for(url: httpcore.URL) -> Pool:
    key = _key(url)
    if key not in _pools:
        for ended in [old for old in list(_pools) if old[0].is_closed()]:
            _pools.pop(ended, None)
        _pools[key] = Pool(url)
        await anext(_pools[key].closer)
    return _pools[key]


async def close_idle(url: httpcore.URL) -> None:
    """Close this loop's idle connections to a server. Requests under way are left to finish."""
    if pool := _pools.get(_key(url)):
        await pool.close_idle()


def _proxy(url: httpcore.URL) -> httpcore.Proxy | None:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    scheme, proxies = url.scheme.decode(), getproxies()
    address = (proxies.get(scheme) or proxies.get("all") or "").strip()
    host = url.host.decode()
    if not address or proxy_bypass(f"{host}:{url.origin.port}"):
        return None
    if any(_is_in_range(host, entry) for entry in proxies.get("no", "").replace(",", " ").split()):
        return None
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme not in ("http", "https") or not proxy.hostname:
            raise ValueError(proxy.scheme)
        login = unquote(proxy.username or "").encode(), unquote(proxy.password or "").encode()
        where = httpcore.URL(scheme=proxy.scheme, host=proxy.hostname, port=proxy.port, target="/")
    except (ValueError, TypeError):
        raise ConfigError(
            f"{scheme.upper()}_PROXY or ALL_PROXY must be an http:// or https:// URL."
        ) from None
    return httpcore.Proxy(where, auth=login if proxy.username else None)


def _is_in_range(host: str, entry: str) -> bool:
    """urllib knows only names in NO_PROXY. curl and Go also take ranges, such as 10.0.0.0/8."""
    try:
        return ip_address(host.strip("[]")) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
