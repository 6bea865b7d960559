"""/api/approvals: what a person may decide, in anyone's thread."""

from contextlib import suppress
from typing import Any

from pydantic import ConfigDict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.data import Data
from sayso.errors import CannotRunError, UnavailableError
from sayso.threads import access
from sayso.threads.previews import preview
from sayso.threads.views import View
from sayso.web.bodies import answer, read_model
from sayso.web.chat import conversation, whole_result
from sayso.web.site import PAGING, paging, parameter, result_link, signed_in


class DecisionBody(Data):
    # A misspelt `input` must not approve the arguments that it was meant to replace.
    model_config = ConfigDict(extra="forbid")

    granted: bool | None = None
    reason: str | None = None
    input: dict[str, Any] | None = None
    data: Any = None


async def inbox(request: Request) -> Response:
    threads, principal = await signed_in(request, *PAGING)
    page = await threads.approvals(principal, *paging(request))
    return answer({"approvals": page.items, "next": page.next, "count": page.total})


async def read(request: Request) -> Response:
    threads, principal = await signed_in(request)
    thread, wait = await threads.read_approval(principal, parameter(request))
    may_vote = access.may_vote(thread, principal, wait)
    may_edit = may_vote and access.may_edit(thread, principal, wait)
    tool = None
    with suppress(CannotRunError, UnavailableError):
        tool = await threads.config.tool_for(thread, wait) if may_edit else None
    view, link = View(thread, principal), result_link(request, "approvals", wait.hook_id)
    return answer(
        {
            **view.approval(wait),
            "may_decide": may_vote,
            "may_edit": tool is not None,
            "may_audit": principal.holds("admin") or thread.is_owned_by(principal),
            "source": thread.owner.source,
            "input_schema": tool and tool.spec.schema,
            "messages": conversation(view, access.conversation_for(thread, principal, wait), link),
        }
    )


async def decide(request: Request) -> Response:
    threads, principal = await signed_in(request)
    body = await read_model(request, DecisionBody)
    approval, result, reply = await threads.decide(principal, parameter(request), **dict(body))
    link = result_link(request, "approvals", approval["id"])
    error = reply.error and {"code": reply.error.code, "message": reply.error.message}
    return answer(
        {
            **approval,
            "output": result and preview(approval["call_id"] or "", result, link).output,
            "reply": {"id": reply.id, "status": reply.status, "text": reply.text, "error": error},
            "continue": reply.continues,
        }
    )


async def result(request: Request) -> Response:
    threads, principal = await signed_in(request)
    thread, wait = await threads.read_approval(principal, parameter(request))
    return whole_result(request, access.conversation_for(thread, principal, wait))


routes = [
    Route("/api/approvals", inbox),
    Route("/api/approvals/{id}", read),
    Route("/api/approvals/{id}", decide, methods=["POST"]),
    Route("/api/approvals/{id}/results/{call}", result),
]
