"""Keeping what a client is sent small. What doesn't fit goes as a preview, or as a link."""

from collections.abc import Callable, Sequence
from typing import Literal

from sayso.conversation.big_values import BIG_BYTES, PREVIEW_CHARACTERS, put_back
from sayso.data import text_of
from sayso.messages import DataPart, Message, Part, TextPart, ToolResult
from sayso.threads.journal import Journal
from sayso.threads.state import Thread

#: Stock `useChat` posts its whole history back, and platforms cap a request near 4 MB.
PREVIEW_OVER_BYTES = 256 * 1024
#: How much of one prompt's or reply's results, data and long text is sent whole.
_WHOLE_BYTES = 3_000_000

#: Where a whole result or a file can be fetched, given its id.
Link = Callable[[Literal["results", "files"], str], str]


class Previewer:
    """For one prompt, or for one reply however often it is shown."""

    def __init__(self, journal: Journal, link: Link) -> None:
        self._journal = journal
        self._link = link
        self._left = _WHOLE_BYTES
        #: Each part that has been shown, and what it was shown as.
        self._shown: dict[tuple[str, int], tuple[Part, Part]] = {}

    async def show(self, thread: Thread, messages: Sequence[Message]) -> list[Message]:
        return [
            m.with_parts([await self._part(thread, m, at) for at in range(len(m.parts))])
            for m in messages
        ]

    async def _part(self, thread: Thread, message: Message, index: int) -> Part:
        part = message.parts[index]
        known, shown = self._shown.get((message.id, index), (None, part))
        if known is part:
            return shown
        shown = part
        if part.type == "tool-call" and part.result:
            result = await self._result(thread, part.id, part.result)
            shown = part if result is part.result else part.model_copy(update={"result": result})
        elif part.type == "file" and (part.stored or len(part.url) > BIG_BYTES):
            url = self._link("files", file_id(thread, message, index))
            shown = part.model_copy(update={"url": url, "stored": None})
        elif isinstance(part, TextPart | DataPart) and part.stored:
            shown = await self._text_or_data(thread, part)
        self._shown[message.id, index] = (part, shown)
        return shown

    async def _result(self, thread: Thread, call_id: str, result: ToolResult) -> ToolResult:
        size = _size(result)
        if size <= PREVIEW_CHARACTERS or (size <= PREVIEW_OVER_BYTES and self._take(size)):
            return put_back(result, await self._journal.values(thread, result.stored))
        length = PREVIEW_CHARACTERS if self._take(PREVIEW_CHARACTERS) else 200
        return _cut(call_id, result, self._link, length)

    async def _text_or_data(self, thread: Thread, part: TextPart | DataPart) -> Part:
        assert part.stored is not None
        if self._take(part.stored.size):
            return put_back(part, await self._journal.values(thread, part.stored))
        if part.type == "text":
            return TextPart(text=f"{part.text}\n\n[The rest of this text is too long to show.]")
        preview = {"truncated": True, "bytes": part.stored.size, "preview": part.data}
        return DataPart(name=part.name, id=part.id, data=preview)

    def _take(self, size: int) -> bool:
        if fits := size <= self._left:
            self._left -= size
        return fits


def preview(call_id: str, result: ToolResult, link: Link) -> ToolResult:
    """For one whole result that is sent alone."""
    is_small = _size(result) <= PREVIEW_OVER_BYTES
    return result if is_small else _cut(call_id, result, link, PREVIEW_CHARACTERS)


def _size(result: ToolResult) -> int:
    return result.stored.size if result.stored else result.size or 0


def _cut(call_id: str, result: ToolResult, link: Link, length: int) -> ToolResult:
    cut = {"truncated": True, "bytes": _size(result), "preview": text_of(result.output)[:length]}
    return ToolResult(status=result.status, output={**cut, "url": link("results", call_id)})


def file_id(thread: Thread, message: Message, index: int) -> str:
    return f"{thread.position_of(message)}-{index}"
