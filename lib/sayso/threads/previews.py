"""Keeping what a client is sent small: a big result goes as a preview, with a link to all of it."""

from collections.abc import Callable, Sequence

from pydantic_core import to_json

from sayso.messages import Message, Part, ToolResult

#: Stock `useChat` posts its whole history back, and platforms cap a request near 4 MB.
PREVIEW_OVER_BYTES = 256 * 1024
_PREVIEW_CHARACTERS = 8_000

#: From a call's id to where its whole result can be fetched.
Link = Callable[[str], str]


def previewed(messages: Sequence[Message], link: Link) -> list[Message]:
    def part(old: Part) -> Part:
        if old.type == "tool-call" and old.result:
            return old.model_copy(update={"result": preview(old.id, old.result, link)})
        return old

    return [m.model_copy(update={"parts": tuple(map(part, m.parts))}) for m in messages]


def preview(call_id: str, result: ToolResult, link: Link) -> ToolResult:
    if (result.size or 0) <= PREVIEW_OVER_BYTES:
        return result
    text = result.output if isinstance(result.output, str) else to_json(result.output).decode()
    cut = {"truncated": True, "bytes": result.size, "preview": text[:_PREVIEW_CHARACTERS]}
    return ToolResult(status=result.status, output={**cut, "url": link(call_id)})
