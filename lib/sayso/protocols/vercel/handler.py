"""From events to the stream's parts. It writes only what every client from `ai` 6.0.0 takes."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from sayso import events
from sayso.data import present
from sayso.events import Event
from sayso.ids import iso
from sayso.messages import QuestionWait, Wait
from sayso.protocols import sse
from sayso.protocols.handler import ProtocolHandler, Wire
from sayso.protocols.sse import DONE
from sayso.protocols.vercel.javascript import readable

if TYPE_CHECKING:
    from sayso.protocols.vercel.parts import StreamPart

HEADERS = {**sse.HEADERS, "x-vercel-ai-ui-message-stream": "v1"}

CUT_OFF = "The call was cut off, and was not run."
#: Stands in for an output. It can't be a `preliminary` one, which newer clients' helpers skip.
WAITING = "[Waiting. This call has no result yet.]"

_FINISH_REASONS = ("stop", "length", "content-filter", "tool-calls", "error")


class VercelProtocolHandler(ProtocolHandler):
    def __init__(self) -> None:
        #: The kind and id of the open text or reasoning block.
        self._open: tuple[str, str] | None = None
        self._blocks = 0
        #: The names of calls whose arguments are still arriving, by id.
        self._arriving: dict[str, str] = {}
        self._is_done = False

    async def handle_stream(self, stream: AsyncIterable[Event]) -> AsyncIterator["StreamPart"]:
        from sayso.protocols.vercel.parts import from_wire

        async for event in _unwrapped(stream):
            for wire in self.wires(event):
                yield from_wire(wire)

    def sse(self, stream: AsyncIterable[Event]) -> AsyncIterator[str]:
        return super().sse(_unwrapped(stream))

    def wires(self, event: Event) -> Iterable[Wire]:
        # By exact type, since isinstance on a pydantic model is slow, and this runs for each token.
        if type(event) is events.TextChunkEvent:
            return self._delta("text", event.content)
        if type(event) is events.ReasoningChunkEvent:
            return self._delta("reasoning", event.content)
        return map(readable, _HANDLERS[type(event)](self, event))

    def _delta(self, kind: str, delta: str) -> list[Wire]:
        opening: list[Wire] = []
        if self._open is None or self._open[0] != kind:
            opening += self._close_block()
            self._blocks += 1
            self._open = (kind, f"{kind}-{self._blocks}")
            opening.append({"type": f"{kind}-start", "id": self._open[1]})
        return [*opening, {"type": f"{kind}-delta", "id": self._open[1], "delta": delta}]

    def _close_block(self) -> Iterator[Wire]:
        if self._open:
            (kind, id), self._open = self._open, None
            yield {"type": f"{kind}-end", "id": id}

    def _close_all(self) -> Iterator[Wire]:
        yield from self._close_block()
        while self._arriving:
            id, name = self._arriving.popitem()
            cut = {"input": {}, "errorText": CUT_OFF}
            yield {"type": "tool-input-error", "toolCallId": id, "toolName": name, **cut}

    def _start(self, event: events.MessageStartEvent) -> Iterator[Wire]:
        yield present(type="start", messageId=event.message_id, messageMetadata=event.metadata)

    def _start_step(self, event: events.StepStartEvent) -> Iterator[Wire]:
        yield from self._close_all()
        yield {"type": "start-step"}

    def _end_step(self, event: events.StepEndEvent) -> Iterator[Wire]:
        yield from self._close_all()
        yield {"type": "finish-step"}

    def _start_call(self, event: events.ToolCallStartEvent) -> Iterator[Wire]:
        yield from self._close_block()
        self._arriving[event.tool_call_id] = event.tool_name
        yield _of_call("tool-input-start", event.tool_call_id, toolName=event.tool_name)

    def _input_delta(self, event: events.ToolInputDeltaEvent) -> Iterator[Wire]:
        yield _of_call("tool-input-delta", event.tool_call_id, inputTextDelta=event.delta)

    def _input(self, event: events.ToolInputCompleteEvent) -> Iterator[Wire]:
        if self._arriving.pop(event.tool_call_id, None) is None:
            yield from self._close_block()
        fields = {"toolName": event.tool_name, "input": event.tool_input}
        yield _of_call("tool-input-available", event.tool_call_id, **fields)

    def _output(self, event: events.ToolOutputEvent) -> Iterator[Wire]:
        id, output = event.tool_call_id, event.tool_output
        self._arriving.pop(id, None)
        if event.status in ("denied", "expired", "superseded"):
            yield _of_call("tool-output-denied", id)
        elif event.status != "ok":
            yield _of_call("tool-output-error", id, errorText=str(output))
        else:
            yield _of_call("tool-output-available", id, output=output)

    def _waiting(self, event: events.ToolWaitingEvent) -> Iterator[Wire]:
        yield _of_call("tool-output-available", event.tool_call_id, output=WAITING)

    def _hook(self, event: events.HookEvent) -> Iterator[Wire]:
        hook = event.hook
        if isinstance(hook, QuestionWait):
            yield {"type": "data-hook", "id": hook.hook_id, "data": _question(hook)}
        elif hook.kind == "approval" and hook.status == "pending":
            asked = {"approvalId": hook.hook_id, "toolCallId": hook.tool_call_id}
            yield {"type": "tool-approval-request", **asked}
        elif hook.kind in ("callback", "time"):
            yield {"type": "data-wait", "id": hook.hook_id, "data": _wait(hook)}

    def _data(self, event: events.DataEvent) -> Iterator[Wire]:
        yield {**present(type=f"data-{event.data_type}", id=event.id), "data": event.data}

    def _suggestions(self, event: events.SuggestionEvent) -> Iterator[Wire]:
        yield {"type": "data-suggestions", "data": {"suggestions": event.suggestions}}

    def _progress(self, event: events.ProgressEvent) -> Iterator[Wire]:
        yield {"type": "data-progress", "id": "progress", "data": dict(event)}

    def _source(self, event: events.SourceEvent) -> Iterator[Wire]:
        cited = None if event.index is None else {"citation": {"index": event.index}}
        yield present(
            type="source-url" if event.url else "source-document",
            sourceId=event.source_id or event.url or event.title,
            url=event.url or None,
            mediaType=None if event.url else event.media_type,
            title=event.title,
            providerMetadata=cited,
        )

    def _file(self, event: events.FileEvent) -> Iterator[Wire]:
        yield {"type": "file", "url": event.url, "mediaType": event.media_type}

    def _metadata(self, event: events.MetadataEvent) -> Iterator[Wire]:
        yield {"type": "message-metadata", "messageMetadata": event.metadata}

    def _error(self, event: events.ErrorEvent) -> Iterator[Wire]:
        yield from self._close_all()
        yield {"type": "error", "errorText": event.error_message}

    def _abort(self, event: events.AbortEvent) -> Iterator[Wire]:
        yield from self._close_all()
        yield {"type": "abort"}

    def _finish(self, event: events.MessageEndEvent) -> Iterator[Wire]:
        yield from self._close_all()
        reason = event.finish_reason and event.finish_reason.replace("_", "-")
        if reason is not None and reason not in _FINISH_REASONS:
            reason = "other"
        yield present(type="finish", finishReason=reason, messageMetadata=event.metadata)

    def _done(self, event: events.StreamEndEvent) -> Iterator[Wire]:
        if not self._is_done:
            self._is_done = True
            yield from self._close_all()
            yield DONE


_HANDLERS: dict[type[Event], Callable[[VercelProtocolHandler, Any], Iterator[Wire]]] = {
    events.MessageStartEvent: VercelProtocolHandler._start,
    events.StepStartEvent: VercelProtocolHandler._start_step,
    events.StepEndEvent: VercelProtocolHandler._end_step,
    events.ToolCallStartEvent: VercelProtocolHandler._start_call,
    events.ToolInputDeltaEvent: VercelProtocolHandler._input_delta,
    events.ToolInputCompleteEvent: VercelProtocolHandler._input,
    events.ToolOutputEvent: VercelProtocolHandler._output,
    events.ToolWaitingEvent: VercelProtocolHandler._waiting,
    events.HookEvent: VercelProtocolHandler._hook,
    events.DataEvent: VercelProtocolHandler._data,
    events.SuggestionEvent: VercelProtocolHandler._suggestions,
    events.ProgressEvent: VercelProtocolHandler._progress,
    events.SourceEvent: VercelProtocolHandler._source,
    events.FileEvent: VercelProtocolHandler._file,
    events.MetadataEvent: VercelProtocolHandler._metadata,
    events.ErrorEvent: VercelProtocolHandler._error,
    events.AbortEvent: VercelProtocolHandler._abort,
    events.MessageEndEvent: VercelProtocolHandler._finish,
    events.StreamEndEvent: VercelProtocolHandler._done,
}


async def _unwrapped(stream: AsyncIterable[Event]) -> AsyncIterator[Event]:
    """Takes a result out of Haystack's envelope, as the spec's standalone handler does.

    The app doesn't, since there these keys are just what a tool returned.
    """
    async for event in stream:
        output = event.tool_output if type(event) is events.ToolOutputEvent else None
        if isinstance(output, dict) and output.keys() == {"result", "origin", "error"}:
            error = output["error"]
            inner = error if error and isinstance(error, str) else output["result"]
            status = {"status": "error"} if error else {}
            event = event.model_copy(update={"tool_output": inner, **status})
        yield event


def _of_call(kind: str, call_id: str, **fields: Any) -> Wire:
    return {"type": kind, "toolCallId": call_id, **fields}


def _question(hook: QuestionWait) -> dict[str, Any]:
    return {
        "id": hook.hook_id,
        "label": hook.label,
        "status": hook.status,
        "toolCallId": hook.tool_call_id,
        "metadata": hook.metadata,
        "schema": hook.payload_schema,
        "answer": hook.resolution,
        **present(role=hook.role, agent=hook.agent, refusal=hook.refusal),
    }


def _wait(wait: Wait) -> dict[str, Any]:
    return {
        "id": wait.hook_id,
        "kind": wait.kind,
        "status": wait.status,
        "toolCallId": wait.tool_call_id,
        "until": wait.expires_at and iso(wait.expires_at),
    }
