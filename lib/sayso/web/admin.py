"""The routes that reach across people's threads: the audit trail, usage and erasure."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.errors import BadRequestError
from sayso.threads.pages import Span
from sayso.web.bodies import PRIVATE, answer, refuse_body
from sayso.web.site import PAGING, WHOSE, choice, paging, parameter, person_named, signed_in, whose


async def audit(request: Request) -> Response:
    threads, principal = await signed_in(request, "since", "until", "format", *WHOSE, *PAGING)
    is_csv = choice(request, "format", "json", "csv") == "csv"
    cursor, limit = paging(request, default=10_000 if is_csv else 100)
    owner = whose(request, principal)
    page = await threads.admin.audit(
        principal, _span(request), owner=owner, cursor=cursor, limit=limit
    )
    behind = await threads.admin.needs_backfill()
    if not is_csv:
        return answer({"entries": page.items, "next": page.next, "needs_backfill": behind})
    from sayso.web.spreadsheet import audit_csv

    headers = {**PRIVATE, "content-disposition": 'attachment; filename="audit.csv"'}
    if behind:
        headers["x-needs-backfill"] = "true"
    if page.next:
        rest = request.url.include_query_params(cursor=page.next).query
        headers |= {"x-next-cursor": page.next, "link": f'<?{rest}>; rel="next"'}
    is_first = not (cursor or "").strip()
    return Response(audit_csv(page.items, header=is_first), 200, headers, "text/csv")


async def usage(request: Request) -> Response:
    threads, principal = await signed_in(request, "since", "until", "by", "cursor")
    by_day, cursor = choice(request, "by", "owner", "day") == "day", paging(request)[0]
    page = await threads.admin.usage(principal, _span(request), cursor=cursor, by_day=by_day)
    behind = await threads.admin.needs_backfill()
    return answer({"usage": page.items, "next": page.next, "needs_backfill": behind})


async def erase(request: Request) -> Response:
    threads, principal = await signed_in(request, "source")
    await refuse_body(request)
    if not parameter(request).strip():
        raise BadRequestError("Name the person to erase in the address.")
    person = person_named(request, parameter(request), principal)
    done = await threads.admin.erase(principal, person)
    return answer({"id": person.id, "source": person.source, **done})


def _span(request: Request) -> Span:
    from sayso.web.dates import span

    return span(request.query_params.get("since"), request.query_params.get("until"))


routes = [
    Route("/api/audit", audit),
    Route("/api/usage", usage),
    Route("/api/people/{id}", erase, methods=["DELETE"]),
]
