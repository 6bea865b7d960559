"""One request to a model and its streamed response, with their time and size limits."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterable
from contextlib import aclosing, suppress

import httpcore

from sayso.conversation.draft import cut
from sayso.errors import ModelError
from sayso.net.connections import NETWORK_ERRORS, Connection, Pool, pool_for
from sayso.providers.decoding import Decoder
from sayso.providers.failures import Rejection, endless

#: How long a finished answer waits for its body to end, so that the connection can be used again.
DRAIN_SECONDS = 0.25
MAX_BYTES = 256_000_000
MAX_BYTES_WITHOUT_OUTPUT = 32_000_000
_MAX_ERROR_BYTES = 65_536


class Exchange:
    """One request and its response, under one timer. A timer for each read would cost more."""

    def __init__(self, decoder: Decoder, timeout: float, timeout_to_answer: float) -> None:
        self._decoder = decoder
        #: Seconds that may pass without output, and before the response begins.
        self._timeout = timeout
        self._timeout_to_answer = timeout_to_answer
        self._loop = asyncio.get_running_loop()
        self._limit = asyncio.timeout(None)
        self._output_at = self._heard_at = self._loop.time()
        self._answered = False

    async def run(self, post: httpcore.Request) -> None:
        """Raises ModelError and Rejection."""
        try:
            async with self._limit:
                self._set_timer()
                await self._send(post)
        except NETWORK_ERRORS as error:
            if not self._decoder.done:
                # No cause is attached, since httpcore's own message may quote a header.
                raise self._explain(error, post.url.host.decode()) from None
        finally:
            self._timer.cancel()
        self._decoder.close()

    @property
    def _seconds_allowed(self) -> float:
        return self._timeout if self._answered else self._timeout_to_answer

    def _set_timer(self) -> None:
        due = self._output_at + self._seconds_allowed
        self._timer = self._loop.call_at(due, self._on_timer)

    def _on_timer(self) -> None:
        if self._output_at + self._seconds_allowed > self._loop.time():
            self._set_timer()
        else:
            self._limit.reschedule(self._loop.time())

    async def _send(self, post: httpcore.Request) -> None:
        pool = await pool_for(post.url)
        if idle := await pool.take_idle():
            try:
                return await self._send_on(pool, idle, post)
            except NETWORK_ERRORS:
                # No answer means that the connection died while idle, as in a frozen function.
                if self._answered:
                    raise
        return await self._send_on(pool, pool.new(), post)

    async def _send_on(self, pool: Pool, connection: Connection, post: httpcore.Request) -> None:
        try:
            async with aclosing(await connection.handle_async_request(post)) as response:
                self._answered = True
                assert isinstance(response.stream, AsyncIterable)
                if response.status != 200:
                    raise await _rejection(response, response.stream)
                await self._read(response.stream)
        finally:
            await pool.give_back(connection)

    async def _read(self, chunks: AsyncIterable[bytes]) -> None:
        decoder, events, clock = self._decoder, self._decoder.draft.events, self._loop.time
        told = received = received_at_output = 0
        async for chunk in chunks:
            if decoder.done:
                continue
            decoder.feed(chunk)
            received += len(chunk)
            self._heard_at = clock()
            if (count := len(events)) > told:
                told, received_at_output, self._output_at = count, received, self._heard_at
            if decoder.done:
                self._timer.cancel()
                self._limit.reschedule(self._heard_at + DRAIN_SECONDS)
            elif received > MAX_BYTES or received - received_at_output > MAX_BYTES_WITHOUT_OUTPUT:
                raise endless()

    def _explain(self, error: Exception, host: str) -> ModelError:
        if self._limit.expired():
            if self._heard_at > self._output_at + self._timeout / 2:
                return endless()
            return ModelError(
                f"The model wrote nothing for {self._seconds_allowed:g} s. Try again.",
                code="model_timeout",
                retryable=True,
            )
        if self._answered:
            return cut()
        untrusted = isinstance(error, ssl.SSLCertVerificationError)
        cause = "its certificate is not trusted" if untrusted else type(error).__name__
        return ModelError(
            f"The model at {host} could not be reached ({cause}). Check its base URL and "
            "the network.",
            code="model_unreachable",
            retryable=not untrusted,
        )


async def _rejection(response: httpcore.Response, chunks: AsyncIterable[bytes]) -> Rejection:
    body = b""
    with suppress(*NETWORK_ERRORS):
        async with asyncio.timeout(5):
            async for chunk in chunks:
                body += chunk
                if len(body) > _MAX_ERROR_BYTES:
                    break
    headers = {name.lower(): value.decode("latin-1") for name, value in response.headers}
    return Rejection(
        body, response.status, _retry_after(headers), headers.get(b"x-amzn-errortype", "")
    )


def _retry_after(headers: dict[bytes, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    value = headers.get(b"retry-after", "")
    with suppress(ValueError):
        return max(0, float(headers.get(b"retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
