"""From events to `chat.completion.chunk`s.

A client takes every tool call for its own to answer, so the server's calls are left out. Those that
it gets are the hooks still open when the reply comes to a stop.
"""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Container, Iterable, Iterator
from typing import Any

from sayso import events
from sayso.data import present
from sayso.errors import SaysoError
from sayso.events import Event
from sayso.ids import new_id, now
from sayso.messages import Usage, Wait
from sayso.protocols.handler import ProtocolHandler, Wire
from sayso.protocols.openai.asides import Aside, awaiting, with_reference
from sayso.protocols.openai.hooks import call_of, is_asked_of_clients
from sayso.protocols.openai.retractions import Retractions, notice_code
from sayso.protocols.sse import DONE

_FINISH_REASONS: dict[str | None, str] = {"length": "length", "content-filter": "content_filter"}
_UNFINISHED = events.ErrorEvent(
    error_message="Time ran out before the reply was finished. What was done is saved: send the "
    "same request again, with the header `x-stainless-retry-count: 1`, to carry on from there.",
    error_code="unfinished",
)


class OpenAIProtocolHandler(ProtocolHandler):
    """`withheld` has the ids of hooks that the client has answered, and is not to be asked again.

    `agents_of` gives the name and task of each sub-agent that a hook is inside.
    """

    def __init__(
        self,
        model: str = "sayso",
        *,
        include_usage: bool = False,
        conversation_id: str | None = None,
        withheld: Container[str] = (),
        agents_of: Callable[[Wait], list[Any]] = lambda hook: [],
    ) -> None:
        self._head = {
            "id": new_id("chatcmpl"),
            "object": "chat.completion.chunk",
            "created": int(now()),
            "model": model,
        }
        self._ours = present(conversation_id=conversation_id)
        self._include_usage = include_usage
        self._withheld = withheld
        self._agents_of = agents_of
        self._awaited: list[Aside] = []
        self._open: dict[str | None, Wait] = {}
        self._names: dict[str, str] = {}
        self._notices: list[str] = []
        self._usage = Usage()
        self._error: events.ErrorEvent | None = None
        self._has_begun = self._has_words = self._needs_gap = self._is_done = False

    async def handle_stream(self, stream: AsyncIterable[Event]) -> AsyncIterator[dict[str, Any]]:
        async for event in stream:
            for wire in self.wires(event):
                if wire != DONE:
                    yield wire

    def completion(self, stream: Iterable[Event]) -> dict[str, Any]:
        """The same reply as one `chat.completion`. Raises SaysoError if it ends in an error."""
        message: dict[str, Any] = {"refusal": None}
        words, reason = [], None
        kept = Retractions(whole_steps=True).without(stream)
        for wire in (wire for event in kept for wire in self.wires(event) if wire != DONE):
            for choice in wire.get("choices", ()):
                message.update(choice["delta"])
                words.append(choice["delta"].get("content", ""))
                reason = choice["finish_reason"]
        if self._error or reason is None:
            error = self._error or _UNFINISHED
            raise SaysoError(error.error_message, code=error.error_code)
        message["content"] = "".join(words) or (None if "tool_calls" in message else "")
        for call in message.get("tool_calls", ()):
            del call["index"]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        whole = {"object": "chat.completion", "choices": [choice], "usage": _tokens(self._usage)}
        return {**self._head, **self._ours, **whole}

    def wires(self, event: Event) -> Iterable[Wire]:
        # By exact type, since isinstance on a pydantic model is slow, and this runs for each token.
        if type(event) is events.TextChunkEvent and self._has_words and not self._needs_gap:
            return (self._chunk({"content": event.content}),)
        return self._other(event)

    def _other(self, event: Event) -> Iterator[Wire]:
        if not self._has_begun:
            self._has_begun = True
            # Python's SDK joins a repeated role, and reads our own fields from this chunk alone.
            yield {**self._chunk({"role": "assistant"}), **self._ours}
        match event:
            case events.TextChunkEvent():
                yield self._words(event.content)
            case events.StepStartEvent():
                self._needs_gap = True
            case events.ToolInputCompleteEvent():
                self._names[event.tool_call_id] = event.tool_name
            case events.ToolOutputEvent(status="unknown"):
                name = self._names.get(event.tool_call_id, "A tool")
                yield self._aside(f"{name}: {event.tool_output}")
            case events.HookEvent():
                self._track(event.hook)
            case events.DataEvent(data_type="notice", data={"message": str(notice)}, id=None):
                self._notices.append(notice)
                if notice_code(event) == "invalid_output":
                    yield self._aside(notice)
            case Aside(waits_for=None):
                yield self._aside(event.text)
            case Aside():
                self._awaited.append(event)
            case events.AbortEvent():
                yield self._aside("The turn was stopped.")
            case events.ErrorEvent():
                yield self._fail(event)
            case events.MessageEndEvent(finish_reason="interrupted") if not self._error:
                yield self._fail(_UNFINISHED)
            case events.MessageEndEvent() if not self._error:
                yield from self._finish(event)
            case events.StreamEndEvent() if not self._is_done:
                self._is_done = True
                yield DONE

    def _track(self, hook: Wait) -> None:
        # An edit gives an approval a new id, so it is known by its call.
        key = hook.tool_call_id if hook.kind == "approval" else hook.hook_id
        if hook.status == "pending":
            self._open[key] = hook
        else:
            self._open.pop(key, None)

    def _finish(self, event: events.MessageEndEvent) -> Iterator[Wire]:
        hooks = self._open.values()
        awaited = [*(awaiting(hook) for hook in hooks if not self._asks(hook)), *self._awaited]
        asked = [call_of(hook, self._agents_of(hook)) for hook in hooks if self._asks(hook)]
        for aside in () if asked else awaited:
            yield self._aside(with_reference(aside))
        last = present(
            tool_calls=[{"index": n, **call} for n, call in enumerate(asked)] or None,
            waiting_for=[aside.waits_for for aside in awaited] or None,
            notices=self._notices or None,
        )
        if last:
            yield self._chunk(last)
        reason = "tool_calls" if asked else _FINISH_REASONS.get(event.finish_reason, "stop")
        yield self._chunk({}, reason)
        self._usage = event.usage or Usage()
        if self._include_usage:
            yield {**self._head, "choices": [], "usage": _tokens(self._usage)}

    def _asks(self, hook: Wait) -> bool:
        return is_asked_of_clients(hook) and hook.hook_id not in self._withheld

    def _fail(self, error: events.ErrorEvent) -> Wire:
        self._error = error
        said = {"message": error.error_message, "code": error.error_code}
        return {"error": {**said, "type": "server_error", "param": None}}

    def _words(self, text: str) -> Wire:
        gap = "\n\n" if self._has_words and self._needs_gap else ""
        self._has_words, self._needs_gap = True, False
        return self._chunk({"content": gap + text})

    def _aside(self, text: str) -> Wire:
        self._needs_gap = True
        chunk = self._words(f"[{text}]")
        self._needs_gap = True
        return chunk

    def _chunk(self, delta: dict[str, Any], reason: str | None = None) -> dict[str, Any]:
        return {**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def _tokens(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
