"""/api/approvals: what a person may decide, in anyone's thread."""

from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, Field
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.conversation.submissions import Decision
from sayso.data import Data
from sayso.errors import CannotRunError, SaysoError, UnavailableError
from sayso.ids import now
from sayso.messages import Wait
from sayso.principal import Principal
from sayso.threads import Threads, access
from sayso.threads.deciding import MAX_DECISIONS
from sayso.threads.pages import MAX_PAGE_BYTES
from sayso.threads.previews import preview
from sayso.threads.views import View
from sayso.web.bodies import answer, read_model, refuse_body
from sayso.web.history import Reading
from sayso.web.site import PAGING, choice, link_under, page_of, paging, parameter, signed_in


class DecisionBody(Data):
    # A misspelt `input` must not approve the arguments that it was meant to replace.
    model_config = ConfigDict(extra="forbid")

    granted: bool | None = None
    reason: str | None = None
    input: dict[str, Any] | None = None
    data: Any = None
    remember: bool = False


class OneOfMany(Data):
    model_config = ConfigDict(extra="forbid")

    id: str
    granted: bool
    reason: str | None = None


class ManyBody(Data):
    model_config = ConfigDict(extra="forbid")

    decisions: list[OneOfMany] = Field(min_length=1, max_length=MAX_DECISIONS, fail_fast=True)


async def inbox(request: Request) -> Response:
    threads, principal = await signed_in(request, "status", *PAGING)
    decided = choice(request, "status", "pending", "decided") == "decided"
    page = await threads.approvals(principal, *paging(request), decided=decided)
    return answer({"approvals": page.items, "next": page.next, "count": page.total})


async def read(request: Request) -> Response:
    threads, principal = await signed_in(request, "cursor")
    reading, wait = await _reading(request, threads, principal)
    thread, tool = reading.view.thread, None
    may_vote = access.may_vote(thread, principal, wait)
    if may_vote and access.may_edit(thread, principal, wait):
        with suppress(CannotRunError, UnavailableError):
            tool = await threads.config.tool_for(thread, wait)
    approval = {
        **reading.view.approval(wait),
        "may_decide": may_vote,
        "may_edit": tool is not None,
        "may_audit": access.may_audit(thread, principal, wait),
        "grant": next((g for g in reading.view.grants(now()) if g["id"] == wait.hook_id), None),
        "may_revoke": access.may_revoke(thread, principal, wait),
        "source": thread.owner.source,
        "input_schema": tool and tool.spec.schema,
    }
    link = link_under(request, "approvals", wait.hook_id)
    messages, earlier = await reading.page(request, link, MAX_PAGE_BYTES - len(to_json(approval)))
    return answer({**approval, "messages": messages, "next": earlier})


async def decide(request: Request) -> Response:
    threads, principal = await signed_in(request)
    body = await read_model(request, DecisionBody)
    approval, result, reply = await threads.decide(principal, parameter(request), **dict(body))
    link = link_under(request, "approvals", approval["id"])
    error = _error(reply.error)
    return answer(
        {
            **approval,
            "output": result and preview(approval["call_id"] or "", result, link).output,
            "reply": {"id": reply.id, "status": reply.status, "text": reply.text, "error": error},
            "continue": reply.continues,
        }
    )


async def decide_many(request: Request) -> Response:
    threads, principal = await signed_in(request)
    body = await read_model(request, ManyBody)
    decisions = [Decision(each.id, each.granted, each.reason) for each in body.decisions]
    results = await threads.decide_many(principal, decisions)
    return answer({"results": [{**each, "error": _error(each["error"])} for each in results]})


async def withdraw(request: Request) -> Response:
    threads, principal = await signed_in(request)
    await refuse_body(request)
    await threads.withdraw(principal, parameter(request))
    return answer({"id": parameter(request), "status": "superseded"})


async def audit(request: Request) -> Response:
    threads, principal = await signed_in(request, "cursor")
    entries = await threads.audit_of(principal, parameter(request))
    return answer({"id": parameter(request), **page_of(request, entries)})


async def result(request: Request) -> Response:
    reading, _ = await _reading(request, *await signed_in(request))
    return await reading.result(request)


async def file(request: Request) -> Response:
    reading, _ = await _reading(request, *await signed_in(request))
    return await reading.file(request)


async def _reading(request: Request, threads: Threads, person: Principal) -> tuple[Reading, Wait]:
    thread, wait = await threads.read_approval(person, parameter(request))
    messages = access.conversation_for(thread, person, wait)
    return Reading(threads.journal_of(thread), View(thread, person), messages), wait


def _error(error: SaysoError | None) -> dict[str, str] | None:
    return {"code": error.code, "message": error.message} if error else None


routes = [
    Route("/api/approvals", inbox),
    Route("/api/approvals", decide_many, methods=["POST"]),
    Route("/api/approvals/{id}", read),
    Route("/api/approvals/{id}", decide, methods=["POST"]),
    Route("/api/approvals/{id}", withdraw, methods=["DELETE"]),
    Route("/api/approvals/{id}/audit", audit),
    Route("/api/approvals/{id}/results/{call}", result),
    Route("/api/approvals/{id}/files/{file}", file),
]
