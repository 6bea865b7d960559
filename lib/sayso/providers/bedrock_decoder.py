"""Reads Bedrock's ConverseStream, whose events come in AWS's binary frames."""

from base64 import b64decode, b64encode
from struct import error as StructError

from botocore.eventstream import EventStreamBuffer, ParserError

from sayso.conversation.draft import Block, Draft
from sayso.data import parse_json
from sayso.messages import Usage
from sayso.providers.decoding import Decoder
from sayso.providers.failures import Rejection, malformed
from sayso.providers.history import Json


class BedrockDecoder(Decoder):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._frames = EventStreamBuffer()
        #: The calls that have begun and not ended. None stands for a tool that Bedrock runs.
        self._calls: dict[int, Block | None] = {}
        self._is_reasoning = False
        self._signature: list[str] = []
        self._redacted: list[bytes] = []

    def _read(self, data: bytes) -> None:
        # botocore copies all that it holds after each frame, so it is given little at a time:
        # more only while one frame goes on.
        start, size = 0, 4096
        while start < len(data):
            self._frames.add_data(data[start : start + size])
            start, size = start + size, size * 2
            try:
                for frame in self._frames:
                    if self.done:
                        return
                    size = 4096
                    self._frame(frame.headers, frame.payload)
            except (ParserError, StructError) as error:
                raise malformed() from error

    def _frame(self, headers: dict[str, str], payload: bytes) -> None:
        if headers[":message-type"] != "event":
            kind = headers.get(":exception-type") or headers.get(":error-code", "")
            raise Rejection(payload or headers.get(":error-message"), kind=kind)
        event = parse_json(payload)
        match headers[":event-type"]:
            case "contentBlockDelta":
                self._delta(event.get("contentBlockIndex", 0), event["delta"])
            case "contentBlockStart" if use := event["start"].get("toolUse"):
                is_hosted = use.get("type") == "server_tool_use"
                call = None if is_hosted else self.draft.call(use["name"], use.get("toolUseId"))
                self._calls[event.get("contentBlockIndex", 0)] = call
            case "contentBlockStop":
                self._calls.pop(event.get("contentBlockIndex", 0), None)
                self._end_reasoning()
            case "messageStop":
                self._end_reasoning()
                self._finish(event["stopReason"], mid_call=any(self._calls.values()))
            case "metadata":
                self._count(event.get("usage") or {})
                self.done = self.draft.finish_reason is not None

    def _delta(self, index: int, delta: Json) -> None:
        if "text" in delta:
            self.draft.text(delta["text"])
        elif use := delta.get("toolUse"):
            if call := self._calls[index]:
                self.draft.arguments(call, use["input"])
        elif citation := delta.get("citation"):
            page = (citation.get("location") or {}).get("web") or {}
            self.draft.source(page.get("url") or citation.get("source"), citation.get("title"))
        elif thought := delta.get("reasoningContent"):
            self._is_reasoning = True
            self.draft.reasoning(thought.get("text", ""))
            if signature := thought.get("signature"):
                self._signature.append(signature)
            if redacted := thought.get("redactedContent"):
                self._redacted.append(b64decode(redacted))

    def _end_reasoning(self) -> None:
        if self._redacted:
            self.draft.seal("reasoning", {"redacted": b64encode(b"".join(self._redacted)).decode()})
        elif self._signature:
            self.draft.seal("reasoning", {"signature": "".join(self._signature)})
        elif self._is_reasoning:
            self.draft.end_block()
        self._is_reasoning, self._signature, self._redacted = False, [], []

    def _count(self, usage: Json) -> None:
        count = usage.get
        read, written = count("cacheReadInputTokens") or 0, count("cacheWriteInputTokens") or 0
        self.draft.usage = Usage(
            input_tokens=count("inputTokens", 0) + read + written,
            output_tokens=count("outputTokens", 0),
            cached_tokens=read,
            cache_write_tokens=written,
        )
