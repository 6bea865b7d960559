"""From a response's bytes, however they are cut, to a Draft. No I/O."""

from abc import ABC, abstractmethod
from typing import Any

from sayso.conversation.draft import Draft, cut
from sayso.data import parse_json
from sayso.messages import FinishReason, Usage
from sayso.providers.failures import Rejection, bad_output, filtered, malformed

#: What reading JSON of the wrong shape raises. Checking each field first would cost more a token.
_WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
#: Every vendor's words for a step that was stopped early. Any other means that it ended itself.
_STOPPED: dict[str, FinishReason] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "content_filter": "content-filter",
    "content_filtered": "content-filter",
    "guardrail_intervened": "content-filter",
}


def openai_usage(usage: dict[str, Any], read: str, written: str) -> Usage:
    """OpenAI's two formats count alike, under different names for the input and the output."""
    of_input = usage.get(f"{read}_details") or {}
    of_output = usage.get(f"{written}_details") or {}
    return Usage(
        input_tokens=usage.get(read) or 0,
        output_tokens=usage.get(written) or 0,
        cached_tokens=of_input.get("cached_tokens") or 0,
        # The second is the Gateway's name for it.
        cache_write_tokens=of_input.get("cache_write_tokens")
        or usage.get("cache_creation_input_tokens")
        or 0,
        reasoning_tokens=of_output.get("reasoning_tokens") or 0,
    )


class Decoder(ABC):
    """Reads one response. It raises only ModelError and Rejection."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        #: Whether the provider's last event has come. Later bytes are ignored.
        self.done = False

    def feed(self, data: bytes) -> None:
        try:
            self._read(data)
        except _WRONG_SHAPE as error:
            raise malformed() from error

    def close(self) -> None:
        """The body has ended. Raises unless the step has too."""
        if self.draft.finish_reason is None:
            raise cut()
        if self.draft.finish_reason == "content-filter" and not self.draft.events:
            raise filtered()

    @abstractmethod
    def _read(self, data: bytes) -> None: ...

    def _finish(self, reason: str, *, mid_call: bool = False) -> None:
        reason = reason.lower()
        if reason == "refusal":
            # Anthropic's classifiers stop every later request that holds the same turn.
            raise filtered()
        if "malformed" in reason or reason == "schema_enforcement_failed":
            raise bad_output()
        if mid_call and reason not in _STOPPED:
            raise cut()
        self.draft.finish_reason = _STOPPED.get(reason, "stop")

    def _keep_hosted(self, item: dict[str, Any]) -> None:
        """Keep the record of a tool that the vendor ran itself, and its place among the parts."""
        self.draft.end_block()
        self.draft.state = self.draft.state or {"hosted": []}
        self.draft.state["hosted"].append([len(self.draft.blocks), item])


class SseSplitter:
    """Server-sent events. Only CR and LF end a line: U+2028 and its kin are text."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_cr = False

    def split(self, chunk: bytes) -> list[bytes]:
        """The data of each event that `chunk` completes."""
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)
        events, data = [], self._data
        for line in lines:
            if not line:
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                data.append(line.partition(b":")[2].removeprefix(b" "))
        return events


class SseDecoder(Decoder):
    """A stream of JSON events. Every vendor repeats an event's name in its data."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._splitter = SseSplitter()
        self._head = b""

    def _read(self, data: bytes) -> None:
        if len(self._head) < 4096:
            self._head += data[:4096]
        for event in self._splitter.split(data):
            if self.done:
                return
            if len(event) > 16 or event.strip() not in (b"", b"[DONE]"):
                self._event(parse_json(event))
            elif event.strip():
                self._end()

    def close(self) -> None:
        head = self._head.lstrip()
        if head.startswith((b"{", b"[", b"<")):
            raise Rejection(head) if b'"error"' in head and head[:1] != b"<" else malformed()
        try:
            # Some servers leave out the last blank line.
            self._read(b"\n\n")
        except _WRONG_SHAPE as error:
            raise cut() from error
        super().close()

    def _end(self) -> None:
        self.done = True

    @abstractmethod
    def _event(self, event: dict[str, Any]) -> None: ...
