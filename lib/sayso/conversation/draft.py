"""A model step as it arrives: the one fold from a provider's pieces to a message.

Decoders write here, and whoever watches the run reads `events`.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from sayso.data import plain, well_formed
from sayso.errors import ModelError
from sayso.events import (
    Event,
    ReasoningChunkEvent,
    TextChunkEvent,
    ToolCallStartEvent,
    ToolInputDeltaEvent,
)
from sayso.ids import new_id, now
from sayso.messages import (
    FinishReason,
    Message,
    Part,
    ProviderState,
    ReasoningPart,
    SourcePart,
    TextPart,
    ToolCallPart,
    ToolResult,
    Usage,
)

MAX_CHARACTERS = 8_000_000
MAX_CALLS = 256
MAX_SOURCES = 256


def cut() -> ModelError:
    return ModelError(
        "The model's answer broke off before its end. Try again.", code="cut_stream", retryable=True
    )


class Block:
    """One run of text, of reasoning, or of a call's arguments."""

    def __init__(self, kind: Literal["text", "reasoning", "call"]) -> None:
        self.kind = kind
        self.pieces: list[str] = []
        self.state: ProviderState | None = None
        self.id = new_id("call") if kind == "call" else ""
        self.name = ""
        self.provider_id: str | None = None
        self._half = ""

    def add(self, piece: str) -> str:
        """Return what can be shown now. Half a surrogate pair waits for its other half."""
        is_plain = piece.isascii()
        self.pieces.append(piece)
        if is_plain and not self._half:
            return piece
        piece, self._half = self._half + piece, ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half = piece[:-1], piece[-1]
        return well_formed(piece)

    @property
    def content(self) -> str:
        return well_formed("".join(self.pieces))


class EventLog(Sequence[Event]):
    """Keeps each event's words, and builds the event when it is read.

    An event is ten times the size of its words, and a long answer would hold them all.
    """

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._pieces: list[str] = []

    def add(self, block: Block, piece: str) -> None:
        """An empty piece stands for the start of a call."""
        self._blocks.append(block)
        self._pieces.append(piece)

    def __len__(self) -> int:
        return len(self._pieces)

    @overload
    def __getitem__(self, at: int) -> Event: ...
    @overload
    def __getitem__(self, at: slice) -> list[Event]: ...
    def __getitem__(self, at: int | slice) -> Event | list[Event]:
        if isinstance(at, slice):
            return list(map(_event, self._blocks[at], self._pieces[at]))
        return _event(self._blocks[at], self._pieces[at])


def _event(block: Block, piece: str) -> Event:
    if block.kind == "text":
        return TextChunkEvent(content=piece)
    if block.kind == "reasoning":
        return ReasoningChunkEvent(content=piece)
    if piece:
        return ToolInputDeltaEvent(tool_call_id=block.id, delta=piece)
    return ToolCallStartEvent(tool_call_id=block.id, tool_name=block.name)


class Draft:
    def __init__(self, on_event: Callable[["Draft"], None] = lambda draft: None) -> None:
        self.id = new_id("msg")
        #: Once this is not empty, output may have been delivered, and the step can't be retried.
        self.events = EventLog()
        self._on_event = on_event
        self._began = now()
        self.restart()

    def restart(self) -> None:
        """Forget an attempt that delivered nothing."""
        self.blocks: list[Block] = []
        #: Provider state that belongs to the step as a whole.
        self.state: ProviderState | None = None
        self.usage: Usage | None = None
        #: Set by the decoder when the provider has said that the step is over.
        self.finish_reason: FinishReason | None = None
        self._sources: dict[str, SourcePart] = {}
        self._open: Block | None = None
        self._characters = self._calls = 0

    def text(self, piece: str) -> None:
        if piece:
            self._add(self._current("text"), piece)

    def reasoning(self, piece: str) -> None:
        if piece:
            self._add(self._current("reasoning"), piece)

    def seal(self, kind: Literal["text", "reasoning"], state: ProviderState | None) -> None:
        """End the open block of this kind, or add an empty one, and keep `state` with it."""
        self._current(kind).state = state
        self._open = None

    def end_block(self) -> None:
        """Have the next text or reasoning begin a part of its own."""
        self._open = None

    def call(self, name: str = "", provider_id: str | None = None) -> Block:
        """Begin a call. Its name may come later, through `name_call`."""
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise ModelError(
                f"The model made more than {MAX_CALLS} calls in one step, so none was run.",
                code="endless_stream",
            )
        call, self._open = Block("call"), None
        call.provider_id = provider_id or None
        self.blocks.append(call)
        self.name_call(call, name)
        return call

    def name_call(self, call: Block, name: str) -> None:
        if name and not call.name:
            call.name = well_formed(name)
            self._tell(call, "")
            if call.pieces:
                self._tell(call, call.content)

    def arguments(self, call: Block, piece: str) -> None:
        if piece:
            self._add(call, piece)

    def source(self, url: str | None, title: str | None, index: int | None = None) -> None:
        """Note a page or a document that the answer cites. Each is kept once."""
        # A client makes a link of the address, so any but a web page's is only a name.
        link = well_formed(url) if url and url.lower().startswith(("http://", "https://")) else None
        name = well_formed(title or url or "")[:500]
        if name and (link or name) not in self._sources and len(self._sources) < MAX_SOURCES:
            part = SourcePart(source_id=new_id("src"), title=name, url=link, index=index)
            self._sources[link or name] = part

    def message(self, model: str) -> Message:
        """The finished step. Raises if it isn't one: a half-received call must never run."""
        if self.finish_reason is None:
            raise cut()
        if self._calls and self.finish_reason in ("length", "content-filter"):
            cause = "its output limit" if self.finish_reason == "length" else "a content filter"
            raise ModelError(
                f"The model was stopped by {cause} while writing a tool call, so nothing was "
                "run. Ask for less at once, or raise the limit.",
                code="cut_call",
            )
        reason = "stop" if self.finish_reason == "tool-calls" else self.finish_reason
        try:
            return self._message(model, self.blocks, "tool-calls" if self._calls else reason)
        except ValueError as error:
            raise ModelError(
                "The model's answer held an id or a signature that can't be stored.",
                code="malformed_stream",
            ) from error

    def remains(self, model: str, reason: Literal["interrupted", "stopped"]) -> Message | None:
        """The words of a step that didn't finish, so that a reload shows what the stream did."""
        blocks = [block for block in self.blocks if block.kind != "call" and block.pieces]
        self.state = None
        for block in blocks:
            block.state = None
        return self._message(model, blocks, reason) if blocks else None

    def _message(self, model: str, blocks: list[Block], reason: FinishReason) -> Message:
        return Message(
            id=self.id,
            role="assistant",
            parts=(*map(_part, blocks), *self._sources.values()),
            created_at=self._began,
            model=model,
            state=plain(self.state),
            finish_reason=reason,
            usage=self.usage,
            duration_ms=round((now() - self._began) * 1000),
        )

    def _current(self, kind: Literal["text", "reasoning"]) -> Block:
        if self._open is None or self._open.kind != kind:
            self._open = Block(kind)
            self.blocks.append(self._open)
        return self._open

    def _add(self, block: Block, piece: str) -> None:
        self._characters += len(piece)
        if self._characters > MAX_CHARACTERS:
            raise ModelError(
                f"The model's answer passed {MAX_CHARACTERS:,} characters without ending. "
                "Set an output limit.",
                code="endless_stream",
            )
        if (shown := block.add(piece)) and (block.name or block.kind != "call"):
            self._tell(block, shown)

    def _tell(self, block: Block, piece: str) -> None:
        self.events.add(block, piece)
        self._on_event(self)


def _part(block: Block) -> Part:
    state = plain(block.state)
    if block.kind == "text":
        return TextPart(text=block.content, state=state)
    if block.kind == "reasoning":
        return ReasoningPart(text=block.content, state=state)
    try:
        args, result = _parse_arguments(block.content), None
    except (ValueError, RecursionError) as error:
        problem = f"The arguments were not a JSON object ({error}). The call was not run."
        args, result = {}, ToolResult(status="error", output=problem)
    return ToolCallPart(
        id=block.id,
        name=block.name or "unnamed",
        args=args,
        provider_id=plain(block.provider_id),
        state=state,
        result=result,
    )


def _parse_arguments(text: str) -> dict[str, Any]:
    parsed = plain(json.loads(text.strip() or "null"))
    if not isinstance(parsed, dict | None):
        raise ValueError(f"got a {type(parsed).__name__}")
    return parsed or {}
