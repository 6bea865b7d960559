"""/api/chat: a person's threads."""

from typing import Literal

from pydantic import ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso import invocation
from sayso.data import MAX_HISTORY_VALUES, Data
from sayso.ids import now
from sayso.protocols.vercel import HEADERS, VercelProtocolHandler, parse_request
from sayso.protocols.vercel.javascript import readable
from sayso.threads.views import View
from sayso.threads.watch import Watch
from sayso.web.bodies import answer, read_model, read_object, refuse_body
from sayso.web.history import Reading
from sayso.web.site import (
    PAGING,
    WHOSE,
    choice,
    link_under,
    page_of,
    paging,
    parameter,
    signed_in,
    whose,
)
from sayso.web.streaming import HEARTBEAT, WatchResponse


class Feedback(Data):
    message_id: str = Field(validation_alias="messageId")
    rating: Literal["up", "down"]
    comment: str | None = Field(default=None, max_length=4_000)

    model_config = ConfigDict(validate_by_name=True, extra="forbid")


async def post(request: Request) -> Response:
    threads, principal = await signed_in(request)
    thread_id, submission, extra = parse_request(await read_object(request, MAX_HISTORY_VALUES))
    watch = await threads.submit(principal, thread_id, submission, extra)
    return _stream(request, thread_id, watch)


async def rejoin(request: Request) -> Response:
    threads, principal = await signed_in(request)
    if watch := await threads.rejoin(principal, parameter(request)):
        return _stream(request, parameter(request), watch)
    called = invocation.current()
    if called and called.needs_body:
        return Response(HEARTBEAT, headers=HEADERS)
    return Response(b"", 204, {"cache-control": "no-store"})


async def recent(request: Request) -> Response:
    threads, principal = await signed_in(request, *PAGING, *WHOSE)
    page = await threads.recent(principal, *paging(request), whose(request, principal))
    return answer({"threads": page.items, "next": page.next})


async def history(request: Request) -> Response:
    reading = await _reading(request, "cursor")
    view, thread = reading.view, reading.view.thread
    status, failure = thread.status(now()), thread.failures.get(thread.reply_id)
    failure = failure or thread.failures.get(None)
    messages, earlier = await reading.page(request, link_under(request, "chat", parameter(request)))
    # Rejoining replays the running reply whole, and older clients would show it twice.
    is_last = bool(messages) and messages[-1]["id"] == thread.reply_id
    is_partial = is_last and status == "running" and thread.owes_reply
    partial = messages.pop() if is_partial else None
    return answer(
        {
            "id": thread.id,
            "status": status,
            "stopping": thread.stopping,
            "messages": messages,
            "partial": partial,
            "next": earlier,
            "error": failure and view.failure(failure),
            "waits": view.waits(),
            "grants": readable(view.grants(now())),
            "removed_calls": readable(view.removed_calls()),
        }
    )


async def delete(request: Request) -> Response:
    threads, principal = await signed_in(request)
    await refuse_body(request)
    await threads.delete(principal, parameter(request))
    return answer({"id": parameter(request), "deleted": True})


async def stop(request: Request) -> Response:
    threads, principal = await signed_in(request, "only")
    only_running = choice(request, "only", "any", "running") == "running"
    status = await threads.stop(principal, parameter(request), only_running=only_running)
    return answer({"id": parameter(request), "status": status})


async def feedback(request: Request) -> Response:
    threads, principal = await signed_in(request)
    given = await read_model(request, Feedback)
    await threads.give_feedback(
        principal, parameter(request), given.message_id, given.rating, given.comment
    )
    return answer(dict(given))


async def audit(request: Request) -> Response:
    threads, principal = await signed_in(request, "cursor", *WHOSE)
    entries = await threads.audit(principal, parameter(request), whose(request, principal))
    return answer({"id": parameter(request), **page_of(request, entries)})


async def revoke(request: Request) -> Response:
    threads, principal = await signed_in(request)
    await refuse_body(request)
    await threads.revoke(principal, parameter(request))
    return answer({"id": parameter(request), "revoked": True})


async def result(request: Request) -> Response:
    return await (await _reading(request)).result(request)


async def file(request: Request) -> Response:
    return await (await _reading(request)).file(request)


async def _reading(request: Request, *takes: str) -> Reading:
    threads, principal = await signed_in(request, *takes, *WHOSE)
    thread = await threads.read(principal, parameter(request), whose(request, principal))
    return Reading(threads.journal_of(thread), View(thread, principal), thread.history.messages)


def _stream(request: Request, thread_id: str, watch: Watch) -> Response:
    link = link_under(request, "chat", thread_id)
    # A decision that came too late is no error here: the stream shows what happened instead.
    told = (error for error in watch.refusals.values() if error.code in ("forbidden", "edited"))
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
    Route("/api/chat/{id}/files/{file}", file),
    Route("/api/grants/{id}", revoke, methods=["DELETE"]),
]
