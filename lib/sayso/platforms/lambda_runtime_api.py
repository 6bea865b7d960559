"""A client of Lambda's Runtime API, on h11 because a late error goes out as HTTP trailers."""

import asyncio
import json
import os
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import h11

from sayso.errors import SaysoError, logger

ERROR_TYPE = "Lambda-Runtime-Function-Error-Type"
ERROR_BODY = "Lambda-Runtime-Function-Error-Body"
INVOCATION_ID = "lambda-runtime-invocation-id"


class Context:
    """One invocation, with the same attributes as the managed runtime's context object."""

    identity: Any = None
    client_context: Any = None

    def __init__(self, headers: Mapping[str, str]) -> None:
        self.aws_request_id = headers["lambda-runtime-aws-request-id"]
        self.invoked_function_arn = headers.get("lambda-runtime-invoked-function-arn", "")
        self.function_name = os.environ.get("AWS_LAMBDA_FUNCTION_NAME", "")
        self.function_version = os.environ.get("AWS_LAMBDA_FUNCTION_VERSION", "")
        self.memory_limit_in_mb = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", 0))
        self.log_group_name = os.environ.get("AWS_LAMBDA_LOG_GROUP_NAME", "")
        self.log_stream_name = os.environ.get("AWS_LAMBDA_LOG_STREAM_NAME", "")
        self.headers = headers

    def get_remaining_time_in_millis(self) -> int:
        deadline = int(self.headers["lambda-runtime-deadline-ms"])
        return max(0, deadline - int(time.time() * 1000))


class Exchange:
    """One request and its reply, on a new connection, since a freeze may break an old one."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._http = h11.Connection(h11.CLIENT)
        self.trailers: dict[str, str] = {}
        #: Whether Lambda has stopped listening, as it does when the invocation has timed out.
        self.broken = False

    async def send(self, event: h11.Event) -> None:
        data = self._http.send(event)
        if data and not self.broken:
            try:
                self._writer.write(data)
                await self._writer.drain()
            except ConnectionError:
                self.broken = True

    async def write(self, data: bytes) -> None:
        # An empty chunk would end the body.
        if data:
            await self.send(h11.Data(data=data))

    def fail(self, error: Exception) -> None:
        """Report an error that came after the body had begun."""
        self.trailers = {
            ERROR_TYPE: _type_of(error),
            ERROR_BODY: b64encode(_error_body(error)).decode(),
        }

    async def finish(self) -> tuple[h11.Response, bytes]:
        await self.send(h11.EndOfMessage(headers=list(self.trailers.items())))
        head: h11.Response | None = None
        body = bytearray()
        while True:
            match self._http.next_event():
                case h11.NEED_DATA:
                    self._http.receive_data(await self._reader.read(2**16))
                case h11.Response() as response:
                    head = response
                case h11.Data(data=data):
                    body += data
                case h11.EndOfMessage() if head:
                    return head, bytes(body)


class RuntimeApi:
    def __init__(self, address: str) -> None:
        self._address = address

    async def next(self) -> tuple[Any, Context]:
        """Wait for an event. Lambda may freeze the process here."""
        async with self._open("GET", "invocation/next", {}) as exchange:
            head, body = await exchange.finish()
        if head.status_code != 200:
            raise ConnectionError(f"Lambda's Runtime API answered {head.status_code}.")
        headers = {name.decode(): value.decode() for name, value in head.headers}
        return json.loads(body or b"{}"), Context(headers)

    async def respond(self, context: Context, result: object) -> None:
        headers = {"Content-Type": "application/json"}
        await self._post_whole(context, "response", headers, json.dumps(result).encode())

    async def fail(self, context: Context | None, error: Exception) -> None:
        """Report that an invocation failed, or with no context, that the start-up did."""
        await self._post_whole(context, "error", {ERROR_TYPE: _type_of(error)}, _error_body(error))

    @asynccontextmanager
    async def stream(self, context: Context) -> AsyncIterator[Exchange]:
        headers = {
            "Content-Type": "application/vnd.awslambda.http-integration-response",
            "Lambda-Runtime-Function-Response-Mode": "streaming",
            "Transfer-Encoding": "chunked",
            "Trailer": f"{ERROR_TYPE}, {ERROR_BODY}",
        }
        async with self._post(context, "response", headers) as exchange:
            yield exchange

    async def _post_whole(
        self, context: Context | None, what: str, headers: dict[str, str], body: bytes
    ) -> None:
        sized = headers | {"Content-Length": str(len(body))}
        async with self._post(context, what, sized) as exchange:
            await exchange.write(body)

    @asynccontextmanager
    async def _post(
        self, context: Context | None, what: str, headers: dict[str, str]
    ) -> AsyncIterator[Exchange]:
        path = f"invocation/{context.aws_request_id}/{what}" if context else f"init/{what}"
        if context and INVOCATION_ID in context.headers:
            headers = headers | {INVOCATION_ID: context.headers[INVOCATION_ID]}
        async with self._open("POST", path, headers) as exchange:
            yield exchange
            # A refusal, such as the 410 for a late answer, concerns this invocation alone.
            try:
                head, _ = await exchange.finish()
            except (ConnectionError, h11.RemoteProtocolError):
                logger.warning("Lambda hung up on %s.", path)
            else:
                if head.status_code >= 300:
                    logger.warning("Lambda answered %s to %s.", head.status_code, path)

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, headers: dict[str, str]
    ) -> AsyncIterator[Exchange]:
        host, _, port = self._address.rpartition(":")
        reader, writer = await asyncio.open_connection(host, int(port))
        try:
            exchange = Exchange(reader, writer)
            named = [("Host", self._address), ("User-Agent", "sayso"), *headers.items()]
            target = f"/2018-06-01/runtime/{path}"
            await exchange.send(h11.Request(method=method, target=target, headers=named))
            yield exchange
        finally:
            writer.close()


def _type_of(error: Exception) -> str:
    return "Function.SaysoError" if isinstance(error, SaysoError) else "Function.Unhandled"


def _error_body(error: Exception) -> bytes:
    """The error for Lambda, which may pass it to the caller. Only Sayso's own text is safe."""
    message = error.message if isinstance(error, SaysoError) else "See the function's log."
    return json.dumps({"errorType": type(error).__name__, "errorMessage": message}).encode()
