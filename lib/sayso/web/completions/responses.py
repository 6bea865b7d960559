"""One request's share of a reply, streamed or whole."""

from collections.abc import Iterable, Iterator
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Send

from sayso import events
from sayso.errors import SaysoError
from sayso.events import Event
from sayso.messages import Message, total_usage
from sayso.protocols.openai import HEADERS, CompletionRequest, OpenAIProtocolHandler
from sayso.threads import access
from sayso.threads.keys import split_approval_id
from sayso.threads.watch import Watch
from sayso.web.bodies import answer, refusal
from sayso.web.completions.submitting import has_acted
from sayso.web.streaming import WatchResponse


class Share:
    """The steps after those whose hooks the request answers. The client has had the others."""

    def __init__(self, watch: Watch, asked: CompletionRequest) -> None:
        self.watch = watch
        self.asked = asked
        thread = watch.journal.state
        answered = {
            thread.history.step_of(access.any_wait(thread, id).hook_id).id for id in asked.answers
        }
        steps = self._steps()
        self._first = max((n + 1 for n, step in enumerate(steps) if step.id in answered), default=0)
        # A step that broke off is asked again, and its words would be read twice.
        broken = (n for n, step in enumerate(steps) if step.finish_reason == "interrupted")
        self._silent = {*range(self._first), *broken}
        self._step = -1

    @property
    def withheld(self) -> set[str]:
        """Asking again for what the client has answered, and can't settle, would be a loop."""
        thread = self.watch.journal.state
        waits = {wait.hook_id: wait for wait in thread.undecided()}
        named = ((id, waits.get(split_approval_id(id)[0])) for id in self.asked.call_ids)
        return {
            id for id, wait in named if wait and not access.may_vote(thread, thread.owner, wait)
        }

    def of(self, burst: Iterable[Event]) -> Iterator[Event]:
        for event in burst:
            if type(event) is events.StepStartEvent:
                self._step += 1
            elif type(event) is events.TextChunkEvent and self._step in self._silent:
                continue
            elif type(event) is events.MessageEndEvent:
                event = event.model_copy(
                    update={"usage": total_usage(self._steps()[self._first :])}
                )
            yield event

    def _steps(self) -> list[Message]:
        return [step for step in self.watch.steps if step.role == "assistant"]


def respond(share: Share, model: str) -> Response:
    handler = OpenAIProtocolHandler(
        model,
        include_usage=share.asked.include_usage,
        conversation_id=share.watch.journal.state.id,
        withheld=share.withheld,
    )
    if share.asked.stream:
        return WatchResponse(share.watch, lambda burst: handler.encode(share.of(burst)), HEADERS)
    return _WholeResponse(share, handler)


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
        except SaysoError as error:
            whole = refusal(share.watch.error) if share.watch.error else refusal(error, 504)
            if has_acted(share.watch.steps):
                whole.headers["x-should-retry"] = "false"
                del whole.headers["retry-after"]
        head = {"status": whole.status_code, "headers": whole.raw_headers}
        await send({"type": "http.response.start", **head})
        await send({"type": "http.response.body", "body": whole.body})
