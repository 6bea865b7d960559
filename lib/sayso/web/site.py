"""What every route is given: the threads, the caller, and the request's own parameters."""

import re
from collections.abc import Sequence
from typing import Any, Protocol, cast
from urllib.parse import quote, unquote, urlencode

from pydantic_core import to_json
from starlette.requests import Request

from sayso.errors import BadRequestError
from sayso.principal import Principal
from sayso.threads import Threads
from sayso.threads.pages import MAX_PAGE_BYTES, NUMBER, checked_cursor
from sayso.threads.previews import Link
from sayso.web.auth.sign_in import SignIn

PAGING = ("cursor", "limit")
WHOSE = ("owner", "source")

#: Parameters that change what some route does.
_MEANINGFUL = {
    *("owner", "source", "status", "since", "until", "format", "cursor", "limit"),
    *("granted", "input", "data", "reason", "remember", "drive", "messageid"),
}
#: Any of these may be meant to make a deletion narrower.
_NARROWING = {
    *("tenant", "user", "userid", "person", "id", "thread", "threadid", "chat", "chatid"),
    *("message", "call", "callid", "before", "after", "only", "except", "keep", "dryrun"),
}


class Site(Protocol):
    cors_origins: tuple[str, ...]

    @property
    def threads(self) -> Threads: ...

    @property
    def sign_in(self) -> SignIn: ...


def site(request: Request) -> Site:
    return cast(Site, request.app)


def require_sign_in_settings(request: Request) -> None:
    """For routes that need no sign-in. An app with none set up serves nothing but health."""
    _ = site(request).sign_in


async def signed_in(request: Request, *takes: str) -> tuple[Threads, Principal]:
    """The first line of every API route, and the only way that one gets the threads.

    `takes` names the query parameters that the route reads.
    """
    app = site(request)
    principal = await app.sign_in.principal(request)
    if request.scope.get("query_string"):
        _check_query(request, takes)
    return app.threads, principal


def _check_query(request: Request, takes: tuple[str, ...]) -> None:
    """Refuse a parameter that was meant to change what the request does, and would be ignored.

    Any other passes, since platforms and sign-ins add their own.
    """
    names = [name for name, _ in request.query_params.multi_items()]
    meaningful = _MEANINGFUL | (_NARROWING if request.method == "DELETE" else set())
    for name in names:
        if name not in takes and re.sub(r"[\s_-]", "", name.lower()) in meaningful:
            taken = f"It takes {', '.join(f'`{each}`' for each in takes)}." if takes else ""
            raise BadRequestError(
                f"This request takes no `{name}`, and did nothing. {taken}".strip()
            )
        if name in takes and names.count(name) > 1:
            raise BadRequestError(f"`{name}` is given more than once.")


def parameter(request: Request, name: str = "id") -> str:
    """Routes match the path as it was sent, so that an id may hold a slash."""
    return unquote(request.path_params[name])


def choice(request: Request, name: str, *allowed: str) -> str:
    """A query parameter that has one of the `allowed` values. The first is the default."""
    given = request.query_params.get(name, "").strip().lower() or allowed[0]
    if given not in allowed:
        raise BadRequestError(f"`{name}` is {' or '.join(allowed)}.")
    return given


def paging(request: Request, default: int = 50) -> tuple[str | None, int]:
    query = request.query_params
    limit = query.get("limit", "").strip() or str(default)
    if not (limit.isdecimal() and len(limit) < 9):
        raise BadRequestError("`limit` must be a whole number.")
    return query.get("cursor"), int(limit)


def numeric_cursor(request: Request) -> int | None:
    cursor = checked_cursor(request.query_params.get("cursor"), NUMBER)
    return int(cursor) if cursor else None


def page_of(request: Request, items: Sequence[Any]) -> dict[str, Any]:
    """As `entries`, the items from the request's `cursor` on that fit one response."""
    start, size = numeric_cursor(request) or 0, 0
    for at in range(start, len(items)):
        if (size := size + len(to_json(items[at]))) > MAX_PAGE_BYTES and at > start:
            return {"entries": items[start:at], "next": str(at)}
    return {"entries": items[start:], "next": None}


def whose(request: Request, caller: Principal) -> Principal | None:
    """The person that `?owner=` and `?source=` name. Either defaults to the caller's own."""
    owner, source = (request.query_params.get(name, "").strip() for name in WHOSE)
    return person_named(request, owner or caller.id, caller) if owner or source else None


def person_named(request: Request, id: str, caller: Principal) -> Principal:
    """In the caller's tenant. They sign in as the caller does, unless `?source=` says otherwise."""
    source = request.query_params.get("source", "").strip() or caller.source
    return Principal(id.strip(), tenant=caller.tenant, source=source)


def link_under(request: Request, collection: str, id: str) -> Link:
    """Links to the results and files of a thread or an approval, for those who may read that."""
    base = f"{request.scope.get('root_path', '')}/api/{collection}/{quote(id, safe='')}"
    owner = [(name, value) for name, value in request.query_params.items() if name in WHOSE]
    query = f"?{urlencode(owner)}" if owner else ""
    return lambda kind, item: f"{base}/{kind}/{item}{query}"
