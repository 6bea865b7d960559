"""A conversation as a client reads it: a page of messages from its end, and what they link to."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from sayso.conversation import attachments
from sayso.conversation.big_values import put_back
from sayso.data import text_of
from sayso.errors import NotFoundError
from sayso.ids import iso, now
from sayso.messages import Message
from sayso.protocols.vercel.history import UIMessage, groups, ui_message
from sayso.protocols.vercel.javascript import readable
from sayso.threads.journal import Journal
from sayso.threads.pages import MAX_PAGE_BYTES
from sayso.threads.previews import Link, Previewer, file_id
from sayso.threads.views import View
from sayso.web.bodies import PRIVATE, answer
from sayso.web.site import numeric_cursor, parameter

#: Fields of the history format that `validateUIMessages` drops unless they are in `metadata`.
_COPIED_TO_METADATA = ("finish_reason", "processing_time_ms", "feedbacks", "created_at", "usage")
#: The fields of a message that can be long.
_LONG = ("text", "input", "output", "errorText", "data", "arguments", "details", "earlier_calls")


class Reading(NamedTuple):
    """The part of a thread that one person may read."""

    journal: Journal
    view: View
    messages: Sequence[Message]

    async def page(
        self, request: Request, link: Link, room: int = MAX_PAGE_BYTES
    ) -> tuple[list[UIMessage], str | None]:
        """The newest messages that fit, before the request's `cursor`, and the next cursor."""
        cursor, thread = numeric_cursor(request), self.view.thread
        page, end = list[UIMessage](), None
        for group in reversed(groups(self.messages)):
            at = thread.position_of(group[0])
            if cursor is not None and at >= cursor:
                continue
            shown = await self._message(group, link)
            if (size := len(to_json(shown))) > room and page:
                return page[::-1], str(end)
            page += [shown if size <= room else _shrunk(shown, room)] if shown["parts"] else []
            room, end = room - size, at
        return page[::-1], None

    async def result(self, request: Request) -> Response:
        call_id = parameter(request, "call")
        for call in (call for step in self.view.messages(self.messages) for call in step.calls):
            if call.id == call_id and call.result:
                values = await self.journal.values(self.view.thread, call.result.stored)
                return answer(put_back(call.result, values).output)
        raise NotFoundError("There is no result with this id here.")

    async def file(self, request: Request) -> Response:
        id, thread = parameter(request, "file"), self.view.thread
        for message in self.view.messages(self.messages):
            for index, part in enumerate(message.parts):
                if part.type == "file" and file_id(thread, message, index) == id:
                    whole = put_back(part, await self.journal.values(thread, part.stored))
                    return _download(whole.url, whole.media_type, whole.filename or "attachment")
        raise NotFoundError("There is no file with this id here.")

    async def _message(self, group: list[Message], link: Link) -> UIMessage:
        view, thread = self.view, self.view.thread
        ui = ui_message(await Previewer(self.journal, link).show(thread, view.messages(group)))
        if ui["role"] == "user":
            reply_id = thread.replies.get(ui["id"])
            failure = thread.failures.get(reply_id) if reply_id else None
            # A turn that failed before its first word has no message of its own to say so.
            if failure and not thread.history.positions_of(reply_id):
                ui["metadata"] = {"error": view.failure(failure)}
            elif reply_id in thread.stopped and not thread.history.positions_of(reply_id):
                ui["metadata"] = {"stopped": True}
            return ui
        if view.is_owners and (rated := thread.ratings.get(ui["id"])):
            said, at = rated
            ui["feedbacks"] = [
                {"rating": said.rating, "comment": said.comment, "created_at": iso(at)}
            ]
        failure = thread.failures.get(ui["id"])
        ui["has_errors"] |= failure is not None
        is_last = ui["id"] == thread.reply_id
        is_owed = is_last and thread.owes_reply and thread.status(now()) == "unfinished"
        ui["metadata"] = {
            **{name: ui[name] for name in _COPIED_TO_METADATA},
            **readable(view.reply_metadata(group)),
            **({"error": view.failure(failure)} if failure else {}),
            **({"stopped": True} if ui["id"] in thread.stopped else {}),
            "continue": is_owed and failure is None,
        }
        return ui


def _shrunk(message: UIMessage, room: int) -> UIMessage:
    """One message that is larger than a page: its longest values are cut until it fits."""
    longest = room
    while len(to_json(message)) > room:
        longest //= 2
        if longest < 100:
            kept = message["parts"][len(message["parts"]) // 2 + 1 :]
            message = {**message, "parts": kept, "tool_calls": [], "metadata": {}}
        message = _cut(message, max(longest, 100))
    return message


def _cut(value: Any, longest: int, name: str = "") -> Any:
    if name in _LONG and len(text := text_of(value)) > longest:
        if isinstance(value, str):
            return f"{text[: longest - 50]}\n\n[The rest is too long to show.]"
        cut = {"truncated": True, "preview": text[: longest // 2]}
        return [] if name == "earlier_calls" else cut
    if isinstance(value, dict) and name not in _LONG:
        return {key: _cut(item, longest, key) for key, item in value.items()}
    if isinstance(value, list) and name not in _LONG:
        return [_cut(item, longest) for item in value]
    return value


def _download(url: str, media_type: str, filename: str) -> Response:
    """A file is its sender's, so the browser must never run it as one of this site's pages."""
    if not attachments.is_data_url(url):
        raise NotFoundError("This file is not kept here. Its part has its address.")
    is_shown = media_type in attachments.READABLE
    headers = {
        **PRIVATE,
        "content-disposition": f"{'inline' if is_shown else 'attachment'}; "
        f"filename*=UTF-8''{quote(filename[:200], safe='')}",
        "content-security-policy": "default-src 'none'; sandbox",
    }
    data = attachments.content_of(url)
    kind = media_type if is_shown else "text/plain" if media_type.startswith("text/") else None
    return Response(data, 200, {**headers, "content-type": kind or "application/octet-stream"})
