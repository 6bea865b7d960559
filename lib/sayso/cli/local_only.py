"""Keeps web pages from driving `sayso dev`, whose callers need no key and have every role."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.errors import ForbiddenError
from sayso.web.bodies import refusal

LOOPBACK = re.compile(r"(localhost\.?|127\.0\.0\.1|\[::1\])(:\d+)?")


class LocalOnly:
    def __init__(self, app: ASGIApp, front_ends: Collection[str]) -> None:
        self._app = app
        self._front_ends = front_ends

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = None if scope["type"] == "lifespan" else self._objection(scope)
        app = refusal(ForbiddenError(objection)) if objection else self._app
        await app(scope, receive, send)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # DNS rebinding: a site that points its domain at 127.0.0.1 would pass the Origin check.
        if not LOOPBACK.fullmatch(host):
            return "sayso dev answers only as localhost or 127.0.0.1."
        if "origin" in headers:
            allowed = headers["origin"].lower() in {f"http://{host}", *self._front_ends}
        else:
            # Images, frames and links send no Origin. Only a link to a page is harmless.
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            link = headers.get("sec-fetch-dest") == "document" and "/api/" not in scope["path"]
            allowed = link or not foreign
        if allowed:
            return None
        return "sayso dev answers only its own page. Name your front end in SAYSO_CORS_ORIGIN."
