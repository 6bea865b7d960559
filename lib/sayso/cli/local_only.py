"""Keeps web pages from driving `sayso dev`, whose callers need no key and have every role."""

import re
from collections.abc import Collection
from functools import partial

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
        await app(scope, receive, partial(_send_unframed, send))

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # DNS rebinding: a site that points its domain at 127.0.0.1 would pass the Origin check.
        if not LOOPBACK.fullmatch(host):
            return "sayso dev answers only as localhost or 127.0.0.1."
        if "origin" in headers:
            allowed = headers["origin"].lower() in {f"http://{host}", *self._front_ends}
        else:
            # Images, frames and links send no Origin. Only opening a page is harmless.
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            is_page = headers.get("sec-fetch-dest") in ("document", "iframe", "frame")
            allowed = (is_page and "/api/" not in scope["path"]) or not foreign
        if allowed:
            return None
        return "sayso dev answers only its own page. Name your front end in SAYSO_CORS_ORIGIN."


async def _send_unframed(send: Send, message: Message) -> None:
    """No other site may frame a page, unless that page itself says who may."""
    if message["type"] == "http.response.start":
        headers = MutableHeaders(raw=list(message.get("headers", ())))
        if "frame-ancestors" not in "".join(headers.getlist("content-security-policy")):
            headers.append("content-security-policy", "frame-ancestors 'self'")
        message = {**message, "headers": headers.raw}
    await send(message)
