"""httpcore's network layer, on asyncio itself.

Its stock layer goes through anyio, which opens a cancel scope and pauses the socket around every
read. With a read for each token, that costs more than everything else that a token needs.
"""

import asyncio
import ssl
from collections.abc import Iterable
from typing import Any, cast

import httpcore

CONNECT_SECONDS = 10
#: A response that comes in many small pieces is read at this interval. Clients are written to at
#: the same interval, so no token reaches them later for it.
BEAT_SECONDS = 0.02
#: That begins after this many small reads in a row, each within about one interval.
_QUICK_READS, _SMALL_BYTES = 8, 4096


class _Stream(httpcore.AsyncNetworkStream):
    """Failures are OSErrors. The caller's one timer stands in for timeouts on reads and writes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._unsent: list[bytes] = []
        self._loop = asyncio.get_running_loop()
        self._read_at = 0.0
        self._quick_reads = 0

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:
            # The body is in memory already, so waiting for it to drain would save nothing.
            if not self._writer.is_closing():
                self._writer.write(b"".join(self._unsent))
            self._unsent.clear()
            self._quick_reads = 0
        if self._quick_reads >= _QUICK_READS:
            await self._wait_for_the_beat()
        data = await self._reader.read(max_bytes)
        last, self._read_at = self._read_at, self._loop.time()
        is_quick = self._read_at - last < BEAT_SECONDS * 1.4 and len(data) < _SMALL_BYTES
        self._quick_reads = self._quick_reads + 1 if is_quick else 0
        return data

    async def _wait_for_the_beat(self) -> None:
        """Waking the loop costs more than a token does, so all streams wake at the same moments."""
        transport = cast(asyncio.Transport, self._writer.transport)
        transport.pause_reading()
        try:
            await asyncio.sleep(BEAT_SECONDS - self._loop.time() % BEAT_SECONDS)
        finally:
            transport.resume_reading()

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """A request leaves in one write, when its answer is first waited for."""
        self._unsent.append(buffer)

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        await self._writer.start_tls(
            ssl_context, server_hostname=server_hostname, ssl_handshake_timeout=CONNECT_SECONDS
        )
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":
            return self._reader.at_eof() or self._writer.is_closing()
        return self._writer.get_extra_info(info)


class AsyncioBackend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        async with asyncio.timeout(CONNECT_SECONDS):
            return _Stream(*await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25))
