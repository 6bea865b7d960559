"""A completion, streamed or whole."""

from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Message, Send

from sayso.errors import SaysoError
from sayso.protocols.openai import HEADERS, OpenAIProtocolHandler
from sayso.web.bodies import answer, refusal, status_of
from sayso.web.completions.contents import Contents
from sayso.web.completions.submitting import has_acted
from sayso.web.streaming import WatchResponse


def respond(contents: Contents, model: str) -> Response:
    handler = OpenAIProtocolHandler(
        model,
        include_usage=contents.asked.include_usage,
        conversation_id=contents.watch.journal.state.id,
        withheld=contents.withheld,
        agents_of=contents.agents_of,
    )
    return (_StreamedResponse if contents.asked.stream else _WholeResponse)(contents, handler)


class _StreamedResponse(WatchResponse):
    def __init__(self, contents: Contents, handler: OpenAIProtocolHandler) -> None:
        super().__init__(contents.watch, lambda burst: handler.encode(contents.of(burst)), HEADERS)
        self._contents = contents

    async def _stream(self, send: Send) -> None:
        async def noting_delivery(message: Message) -> None:
            if message.get("more_body") is False:  # Before the client can send its next request.
                await self._contents.note_delivery()
            await send(message)

        await super()._stream(noting_delivery)


class _WholeResponse(WatchResponse):
    """It watches as a stream does, so that the thread knows whether its answer was delivered."""

    def __init__(self, contents: Contents, handler: OpenAIProtocolHandler) -> None:
        super().__init__(contents.watch, handler.encode, {})
        self._contents = contents
        self._handler = handler

    async def _stream(self, send: Send) -> None:
        contents = self._contents
        async with aclosing(contents.watch.events()) as bursts:
            told = [event async for burst in bursts for event in contents.of(burst)]
        try:
            whole = answer(self._handler.completion(told))
            await contents.note_delivery()
        except SaysoError as error:
            own, view = contents.watch.error, contents.view
            whole = refusal(view.error(own), status_of(own)) if own else refusal(error, 504)
            if has_acted(contents.watch.journal.state.history.reply(contents.watch.reply_id)):
                whole.headers["x-should-retry"] = "false"
                del whole.headers["retry-after"]
        head = {"status": whole.status_code, "headers": whole.raw_headers}
        await send({"type": "http.response.start", **head})
        await send({"type": "http.response.body", "body": whole.body})
