"""A completion, streamed or whole."""

from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Message, Send

from sayso.errors import SaysoError
from sayso.protocols.openai import HEADERS, OpenAIProtocolHandler
from sayso.web.bodies import answer, refusal, status_of
from sayso.web.completions.share import Share
from sayso.web.completions.submitting import has_acted
from sayso.web.streaming import WatchResponse


def respond(share: Share, model: str) -> Response:
    handler = OpenAIProtocolHandler(
        model,
        include_usage=share.asked.include_usage,
        conversation_id=share.watch.journal.state.id,
        withheld=share.withheld,
        agents_of=share.agents_of,
    )
    return (_StreamedResponse if share.asked.stream else _WholeResponse)(share, handler)


class _StreamedResponse(WatchResponse):
    def __init__(self, share: Share, handler: OpenAIProtocolHandler) -> None:
        super().__init__(share.watch, lambda burst: handler.encode(share.of(burst)), HEADERS)
        self._share = share

    async def _stream(self, send: Send) -> None:
        async def noting_delivery(message: Message) -> None:
            if message.get("more_body") is False:  # Any later, and the next request may be first.
                await self._share.note_delivery()
            await send(message)

        await super()._stream(noting_delivery)


class _WholeResponse(WatchResponse):
    """It watches as a stream does, so that the thread knows whether its answer was delivered."""

    def __init__(self, share: Share, handler: OpenAIProtocolHandler) -> None:
        super().__init__(share.watch, handler.encode, {})
        self._share = share
        self._handler = handler

    async def _stream(self, send: Send) -> None:
        share = self._share
        async with aclosing(share.watch.events()) as bursts:
            told = [event async for burst in bursts for event in share.of(burst)]
        try:
            whole = answer(self._handler.completion(told))
            await share.note_delivery()
        except SaysoError as error:
            own = share.watch.error
            whole = refusal(share.view.error(own), status_of(own)) if own else refusal(error, 504)
            if has_acted(share.watch.journal.state.history.reply(share.watch.reply_id)):
                whole.headers["x-should-retry"] = "false"
                del whole.headers["retry-after"]
        head = {"status": whole.status_code, "headers": whole.raw_headers}
        await send({"type": "http.response.start", **head})
        await send({"type": "http.response.body", "body": whole.body})
