"""The streaming entry on AWS Lambda: a loop that takes the place of the managed runtime's.

The managed Python runtime buffers every response. `sayso package` puts a script in the zip that
runs this module instead, and AWS_LAMBDA_EXEC_WRAPPER names that script.
"""

import asyncio
import json
import os
import pkgutil
import sys
from typing import Any

from starlette.datastructures import Headers
from starlette.types import Message

from sayso.errors import ConfigError, UnexpectedError, logger
from sayso.invocation import Invocation
from sayso.platforms.aws_lambda import (
    LambdaHandler,
    is_from_function_url,
    seconds_left,
    with_raw_path,
)
from sayso.platforms.lambda_runtime_api import Context, Exchange, RuntimeApi
from sayso.web.bodies import refusal

END_OF_PRELUDE = b"\0" * 8


class StreamedCycle:
    """The server's side of one ASGI call, written to Lambda as it comes."""

    def __init__(self, body: bytes, exchange: Exchange) -> None:
        self._body: bytes | None = body
        self._exchange = exchange
        self._start: Message = {}
        self.begun = False
        self.complete = asyncio.Event()

    async def receive(self) -> Message:
        if self._body is not None:
            body, self._body = self._body, None
            return {"type": "http.request", "body": body, "more_body": False}
        # Lambda never says that a client has left.
        await self.complete.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
            return
        data, more = message.get("body", b""), message.get("more_body", False)
        if not self.begun and (data or not more):
            # A Function URL can hang on a response with no body, so that one gets a line end.
            data = self._prelude(padded=not data) + (data or b"\n")
            self.begun = True
        await self._exchange.write(data)
        if not more:
            self.complete.set()

    def _prelude(self, padded: bool) -> bytes:
        given = Headers(raw=list(self._start.get("headers", ())))
        dropped = {"set-cookie", "content-length"} if padded else {"set-cookie"}
        prelude = {
            "statusCode": self._start["status"],
            "headers": {n: ", ".join(given.getlist(n)) for n in given if n not in dropped},
            "cookies": given.getlist("set-cookie"),
        }
        return json.dumps(prelude).encode() + END_OF_PRELUDE


async def stream(api: RuntimeApi, handler: LambdaHandler, event: Any, context: Context) -> None:
    request = handler.mangum.infer(event, context)
    scope, body = with_raw_path(request.scope), request.body
    # Lambda freezes the process when the stream ends, so it stays open until all work is done.
    async with api.stream(context) as exchange:
        cycle = StreamedCycle(body, exchange)
        try:
            async with Invocation(seconds_left(context), needs_body=True):
                await handler.app(scope, cycle.receive, cycle.send)
            if not cycle.complete.is_set():
                raise RuntimeError("The app returned before its response was complete.")
        except Exception as error:
            told = UnexpectedError.logged("The request failed", error)
            if not cycle.begun:
                await refusal(told)(scope, cycle.receive, cycle.send)
            elif not cycle.complete.is_set():
                exchange.fail(told)


def serve_one(api: RuntimeApi, handler: LambdaHandler) -> None:
    run = handler.loop.run_until_complete
    event, context = run(api.next())
    # Where AWS's SDKs look for the trace to continue.
    os.environ["_X_AMZN_TRACE_ID"] = context.headers.get("lambda-runtime-trace-id", "")
    try:
        if is_from_function_url(event):
            run(stream(api, handler, event, context))
        else:
            run(api.respond(context, handler(event, context)))
    except Exception as error:
        logger.exception("The invocation failed.")
        run(api.fail(context, error))


def load_handler(name: str) -> LambdaHandler:
    handler = pkgutil.resolve_name(name.replace("/", "."))
    if not isinstance(handler, LambdaHandler):
        raise ConfigError(f"To stream, the handler {name} must be a LambdaHandler(app).")
    return handler


def main() -> None:
    api = RuntimeApi(os.environ["AWS_LAMBDA_RUNTIME_API"])
    try:
        handler = load_handler(os.environ["_HANDLER"])
    except Exception as error:
        logger.exception("The function could not start.")
        asyncio.run(api.fail(None, error))
        sys.exit(1)
    while True:
        serve_one(api, handler)


if __name__ == "__main__":
    main()
