"""A response that watches a turn. Losing it does nothing to the turn."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sayso.errors import SaysoError
from sayso.events import Event, StreamEndEvent
from sayso.threads.pace import GAP_SECONDS
from sayso.threads.previews import Link
from sayso.threads.watch import Watch

HEARTBEAT = b": keep-alive\n\n"


class WatchResponse(Response):
    def __init__(
        self,
        watch: Watch,
        encode: Callable[[list[Event]], bytes],
        headers: Mapping[str, str],
        link: Link | None = None,
        refusal: SaysoError | None = None,
    ) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers(headers)
        self._watch = watch
        self._encode = encode
        self._link = link
        self._refusal = refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A quick turn is over before there is any need to listen.
        loop, listeners = asyncio.get_running_loop(), list[asyncio.Task[None]]()
        timer = loop.call_later(
            GAP_SECONDS, lambda: listeners.append(loop.create_task(self._listen(receive)))
        )
        try:
            # Some servers raise OSError when the client has gone.
            with suppress(OSError):
                await self._stream(send)
        finally:
            timer.cancel()
            for listener in listeners:
                listener.cancel()

    async def _stream(self, send: Send) -> None:
        headers = self.raw_headers
        async with aclosing(self._watch.events(self._link, self._refusal)) as bursts:
            async for burst in bursts:
                body = self._encode(burst) or HEARTBEAT
                is_last = bool(burst) and type(burst[-1]) is StreamEndEvent
                if headers:
                    # A reply that is whole at once needs no chunks, which saves a write.
                    headers += [(b"content-length", b"%d" % len(body))] if is_last else []
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                    headers = []
                await send({"type": "http.response.body", "body": body, "more_body": not is_last})

    async def _listen(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._watch.leave()
