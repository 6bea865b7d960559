"""The one place where a model is called: the POST, its time limits and its retries."""

import asyncio
import random
import ssl
import time
from abc import abstractmethod
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import ClassVar
from urllib.parse import SplitResult

import httpcore
from pydantic_core import to_json

from sayso import invocation
from sayso.conversation.draft import Draft, cut
from sayso.errors import ModelError
from sayso.models import Model, ModelRequest, ModelSettings
from sayso.net.connections import NETWORK_ERRORS, Connection, close_idle, pool_for
from sayso.providers.decoding import Decoder
from sayso.providers.failures import Rejection, Sent, endless
from sayso.providers.history import Json, binary_files, merged, without_reasoning

ATTEMPTS = 3
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30
#: How long a finished answer waits for its body to end, so that the connection can be used again.
DRAIN_SECONDS = 0.25
MAX_BYTES = 256_000_000
MAX_BYTES_WITHOUT_OUTPUT = 32_000_000
_MAX_ERROR_BYTES = 65_536
_NO_SETTINGS = ModelSettings.model_construct()


class HttpModel(Model):
    """A provider says where to send what, and how to read the answer. This does the rest."""

    decoder: ClassVar[type[Decoder]]
    #: What to do when the credentials are refused.
    key_advice: ClassVar[str]

    def __init__(self, provider: str, name: str, url: SplitResult, timeout: float) -> None:
        self.id = f"{provider}:{name}"
        self.name = name
        self.url = url
        self.host = url.hostname or ""
        self.timeout = timeout
        self._target = httpcore.URL(url.geturl())
        self.headers = {
            "host": url.netloc,
            "content-type": "application/json",
            "accept-encoding": "identity",
            "user-agent": "sayso",
        }

    @abstractmethod
    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        """The request's body, in the vendor's format."""

    @abstractmethod
    async def credentials(self, body: bytes) -> dict[str, str]:
        """The headers that prove who is asking. Their values are kept out of errors."""

    def body(self, request: ModelRequest) -> Json:
        settings = request.settings or _NO_SETTINGS
        body = self.build(request, settings)
        return merged(body, settings.extra) if settings.extra else body

    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        body = to_json(self.body(request))
        for attempt in range(1, ATTEMPTS + 1):
            credentials = await self.credentials(body)
            wait = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            try:
                return await self._attempt(body, credentials, draft)
            except Rejection as rejection:
                if rejection.is_about_reasoning and not draft.events:
                    bare = without_reasoning(request)
                    if to_json(self.body(bare)) != body:
                        draft.restart()
                        return await self.generate(bare, draft)
                wait = wait if rejection.retry_after is None else rejection.retry_after
                secrets = " ".join(credentials.values()).split()
                sent = Sent(self.body(request), binary_files(request), secrets, self.key_advice)
                error = rejection.explain(sent)
            except ModelError as failure:
                error = failure
            # A stall has used up the caller's patience already.
            stalled = error.code in ("model_timeout", "endless_stream")
            if not error.retryable or stalled or draft.events:
                break
            if attempt == ATTEMPTS or request.has_fallback or not _has_time(wait):
                break
            draft.restart()
            await asyncio.sleep(wait)
        raise error

    async def aclose(self) -> None:
        await close_idle(self._target)

    async def _attempt(self, body: bytes, credentials: dict[str, str], draft: Draft) -> None:
        headers = {**self.headers, **credentials, "content-length": str(len(body))}
        post = httpcore.Request(b"POST", self._target, headers=[*headers.items()], content=body)
        exchange = _Exchange(self.decoder(draft), self.timeout)
        try:
            await exchange.run(post)
        except NETWORK_ERRORS as error:
            if not exchange.decoder.done:
                # No cause is attached, since httpcore's own message may quote a header.
                raise exchange.explain(error, self.host) from None
        exchange.decoder.close()


class _Exchange:
    """One request and its response, under one timer. A timer for each read would cost more."""

    def __init__(self, decoder: Decoder, patience: float) -> None:
        self.decoder = decoder
        self._patience = patience
        self._loop = asyncio.get_running_loop()
        self._limit = asyncio.timeout(None)
        self._output_at = self._heard_at = self._loop.time()
        self._answered = False

    async def run(self, post: httpcore.Request) -> None:
        async with self._limit:
            self._timer = self._loop.call_later(self._patience, self._check)
            try:
                await self._send(post)
            finally:
                self._timer.cancel()

    def _check(self) -> None:
        due = self._output_at + self._patience
        if due > self._loop.time():
            self._timer = self._loop.call_at(due, self._check)
        else:
            self._limit.reschedule(due)

    async def _send(self, post: httpcore.Request) -> None:
        pool = await pool_for(post.url)
        if used := await pool.used():
            try:
                return await self._send_on(used, post)
            except NETWORK_ERRORS:
                # Unanswered, it was dropped while idle, as happens when a function is frozen.
                if self._answered:
                    raise
            finally:
                await pool.give_back(used)
        connection = pool.new()
        try:
            await self._send_on(connection, post)
        finally:
            await pool.give_back(connection)

    async def _send_on(self, connection: Connection, post: httpcore.Request) -> None:
        response = await connection.handle_async_request(post)
        self._answered = True
        assert isinstance(response.stream, AsyncIterable)
        try:
            if response.status != 200:
                raise await _rejection(response, response.stream)
            await self._read(response.stream)
        finally:
            await response.aclose()

    async def _read(self, chunks: AsyncIterable[bytes]) -> None:
        decoder, events, clock = self.decoder, self.decoder.draft.events, self._loop.time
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

    def explain(self, error: Exception, host: str) -> ModelError:
        if self._limit.expired():
            if self._heard_at > self._output_at + self._patience / 2:
                return endless()
            return ModelError(
                f"The model wrote nothing for {self._patience:g} s. Try again.",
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


def _has_time(wait: float) -> bool:
    call = invocation.current()
    if call and call.deadline is not None:
        return wait <= min(LONGEST_WAIT_SECONDS, call.deadline - asyncio.get_running_loop().time())
    return wait <= LONGEST_WAIT_SECONDS
