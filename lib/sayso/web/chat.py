"""/api/chat: a person's own threads."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso import invocation
from sayso.data import Data
from sayso.errors import NotFoundError
from sayso.ids import iso, now
from sayso.messages import Message
from sayso.principal import Principal
from sayso.protocols.vercel import HEADERS, VercelProtocolHandler, from_chat_messages, parse_request
from sayso.protocols.vercel.javascript import readable
from sayso.threads.previews import Link, previewed
from sayso.threads.views import View
from sayso.threads.watch import Watch
from sayso.web.bodies import MAX_HISTORY_VALUES, answer, read_model, read_object, refuse_body
from sayso.web.site import PAGING, paging, parameter, result_link, signed_in
from sayso.web.streaming import HEARTBEAT, WatchResponse

#: Fields of the history format that `validateUIMessages` drops unless they are in `metadata`.
_COPIED_TO_METADATA = ("finish_reason", "processing_time_ms", "feedbacks", "created_at", "usage")


class Feedback(Data):
    message_id: str = Field(validation_alias="messageId")
    rating: Literal["up", "down"]
    comment: str | None = Field(default=None, max_length=4_000)

    model_config = ConfigDict(validate_by_name=True, extra="forbid")


async def post(request: Request) -> Response:
    threads, principal = await signed_in(request)
    thread_id, submission, extra = parse_request(await read_object(request, MAX_HISTORY_VALUES))
    return _stream(
        request, thread_id, await threads.submit(principal, thread_id, submission, extra)
    )


async def rejoin(request: Request) -> Response:
    threads, principal = await signed_in(request)
    if watch := await threads.rejoin(principal, parameter(request)):
        return _stream(request, parameter(request), watch)
    called = invocation.current()
    return (
        Response(HEARTBEAT, headers=HEADERS)
        if called and called.needs_body
        else Response(b"", 204, {"cache-control": "no-store"})
    )


async def recent(request: Request) -> Response:
    threads, principal = await signed_in(request, *PAGING)
    page = await threads.recent(principal, *paging(request))
    return answer({"threads": page.items, "next": page.next})


async def history(request: Request) -> Response:
    threads, principal = await signed_in(request)
    thread = await threads.read(principal, parameter(request))
    status, failure = thread.status(now()), thread.failures.get(thread.reply_id)
    link = result_link(request, "chat", parameter(request))
    view = View(thread, principal)
    messages = conversation(view, thread.history.messages, link)
    # Rejoining replays the running reply whole, and older clients would show it twice.
    is_partial = status == "running" and messages[-1]["id"] == thread.reply_id
    partial = messages.pop() if is_partial else None
    return answer(
        {
            "id": thread.id,
            "status": status,
            "messages": messages,
            "partial": partial,
            "error": failure,
            "removed_calls": readable(view.removed_calls()),
        }
    )


async def delete(request: Request) -> Response:
    threads, principal = await signed_in(request)
    await refuse_body(request)
    await threads.delete(principal, parameter(request))
    return answer({"id": parameter(request), "deleted": True})


async def stop(request: Request) -> Response:
    threads, principal = await signed_in(request)
    status = await threads.stop(principal, parameter(request))
    return answer({"id": parameter(request), "status": status})


async def feedback(request: Request) -> Response:
    threads, principal = await signed_in(request)
    given = await read_model(request, Feedback)
    await threads.give_feedback(
        principal, parameter(request), given.message_id, given.rating, given.comment
    )
    return answer(dict(given))


async def audit(request: Request) -> Response:
    threads, principal = await signed_in(request, "owner", "source")
    query = request.query_params
    source = query.get("source", "").strip() or principal.source
    name = query.get("owner", "").strip() or principal.id
    owner = Principal(name, tenant=principal.tenant, source=source)
    entries = await threads.audit(principal, parameter(request), owner)
    return answer({"id": parameter(request), "entries": entries})


async def result(request: Request) -> Response:
    threads, principal = await signed_in(request)
    thread = await threads.read(principal, parameter(request))
    return whole_result(request, thread.history.messages)


def whole_result(request: Request, messages: Sequence[Message]) -> Response:
    call_id = parameter(request, "call")
    for call in (call for message in reversed(messages) for call in message.calls):
        if call.id == call_id and call.result:
            return answer(call.result.output)
    raise NotFoundError("There is no result with this id here.")


def conversation(view: View, messages: Sequence[Message], link: Link) -> list[dict[str, Any]]:
    """The spec's message format, with what the journal knows beside the messages."""
    thread, steps = view.thread, dict[str | None, list[Message]]()
    is_owner = view.person is not None and thread.is_owned_by(view.person)
    for message in messages:
        steps.setdefault(message.reply_id, []).append(message)
    shown = from_chat_messages(previewed(view.messages(messages), link))
    for ui in (each for each in shown if each["role"] == "assistant"):
        if is_owner and (rated := thread.ratings.get(ui["id"])):
            said, at = rated
            ui["feedbacks"] = [
                {"rating": said.rating, "comment": said.comment, "created_at": iso(at)}
            ]
        failure = thread.failures.get(ui["id"])
        ui["has_errors"] |= failure is not None
        is_owed = ui["id"] == thread.reply_id and thread.status(now()) == "unfinished"
        ui["metadata"] = {
            **{name: ui[name] for name in _COPIED_TO_METADATA},
            **readable(view.reply_metadata(steps.get(ui["id"], []))),
            "continue": is_owed and failure is None,
        }
    return shown


def _stream(request: Request, thread_id: str, watch: Watch) -> Response:
    link = result_link(request, "chat", thread_id)
    # Of a decision that came too late, the stream shows what really happened instead.
    told = (error for error in watch.refusals if error.code in ("forbidden", "edited"))
    return WatchResponse(watch, VercelProtocolHandler().encode, HEADERS, link, next(told, None))


routes = [
    Route("/api/chat", post, methods=["POST"]),
    Route("/api/chat", recent),
    Route("/api/chat/{id}", history),
    Route("/api/chat/{id}", delete, methods=["DELETE"]),
    Route("/api/chat/{id}/stream", rejoin),
    Route("/api/chat/{id}/stop", stop, methods=["POST"]),
    Route("/api/chat/{id}/feedback", feedback, methods=["POST"]),
    Route("/api/chat/{id}/audit", audit),
    Route("/api/chat/{id}/results/{call}", result),
]
