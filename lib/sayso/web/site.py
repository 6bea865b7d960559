"""What every route is given: the threads, the caller, and the request's own parameters."""

from typing import Protocol, cast
from urllib.parse import quote, unquote

from starlette.requests import Request

from sayso.errors import BadRequestError
from sayso.principal import Principal
from sayso.threads import Threads
from sayso.threads.views import ResultLink
from sayso.web.auth.sign_in import SignIn


class Site(Protocol):
    cors_origins: tuple[str, ...]

    @property
    def threads(self) -> Threads: ...

    @property
    def sign_in(self) -> SignIn: ...


def site(request: Request) -> Site:
    return cast(Site, request.app)


async def signed_in(request: Request) -> tuple[Threads, Principal]:
    """The first line of every API route, and the only way that one gets the threads."""
    app = site(request)
    principal = await app.sign_in.principal(request)
    return app.threads, principal


def parameter(request: Request, name: str = "id") -> str:
    """Routes match the path as it was sent, so that an id may hold a slash."""
    return unquote(request.path_params[name])


def paging(request: Request) -> tuple[str | None, int]:
    query = request.query_params
    limit = query.get("limit", "").strip() or "50"
    if not (limit.isdecimal() and len(limit) < 9):
        raise BadRequestError("`limit` must be a whole number.")
    return query.get("cursor"), int(limit)


def result_link(request: Request, collection: str, id: str) -> ResultLink:
    root = request.scope.get("root_path", "")
    return lambda call_id: f"{root}/api/{collection}/{quote(id, safe='')}/results/{call_id}"
