"""/api/session: who the page is signed in as, and signing in and out."""

import re

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.data import Data
from sayso.errors import BadRequestError, UnauthenticatedError
from sayso.web.auth import cookies
from sayso.web.auth.forgery import refuse_if_forged
from sayso.web.bodies import answer, read_model
from sayso.web.site import require_sign_in_settings, signed_in, site


class Credentials(Data):
    key: str = ""
    #: Under `sayso dev` alone: the local person to be, and their roles, as people type a list.
    name: str = Field(default="", max_length=80)
    roles: str = Field(default="", max_length=200)


async def read(request: Request) -> Response:
    sign_in = site(request).sign_in
    ways = {"key": bool(sign_in.keys), "token": bool(sign_in.others), "local": sign_in.is_local}
    try:
        threads, principal = await signed_in(request)
    except UnauthenticatedError:
        return answer({"person": None, "ways": ways})
    person = {
        "id": principal.id,
        "roles": principal.roles,
        "source": principal.source,
        "tenant": principal.tenant,
        "is_reviewer": principal.holds("reviewer"),
        "is_guest": principal.is_guest,
        "may": [role for role in ("admin", "read-chats", "erase") if principal.holds(role)],
    }
    suggestions = threads.config.agent.suggestions
    return answer({"person": person, "ways": ways, "suggestions": suggestions})


async def begin(request: Request) -> Response:
    sign_in = site(request).sign_in
    # Otherwise another site could sign a visitor in to its own account, and read what they type.
    refuse_if_forged(request)
    given = await read_model(request, Credentials)
    if sign_in.is_local:
        if not given.name.strip():
            raise BadRequestError("Give the local person a `name`.")
        roles = re.findall(r"[^\s,+]+", given.roles)
        return _with_cookie(request, cookies.local_cookie(given.name.strip(), roles))
    if session := sign_in.sessions and sign_in.sessions.begin(given.key):
        return _with_cookie(request, session)
    raise UnauthenticatedError("That key isn't one of this app's. Check that you copied all of it.")


async def end(request: Request) -> Response:
    require_sign_in_settings(request)
    refuse_if_forged(request)
    return _with_cookie(request, "")


def _with_cookie(request: Request, value: str) -> Response:
    response = answer({"ok": True})
    cookies.write(request, response, value)
    return response


routes = [
    Route("/api/session", read),
    Route("/api/session", begin, methods=["POST"]),
    Route("/api/session", end, methods=["DELETE"]),
]
