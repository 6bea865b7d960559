"""Keeps other sites from acting with a visitor's cookies: ours, or the deployer's own.

Browsers say where a request came from, in headers that no page can set. A request with neither
header is not a browser's, and so carries no one else's cookies. That needs no token, so `curl`
and stock `useChat` work as they are.
"""

from starlette.requests import Request

from sayso.errors import ForbiddenError


def refuse_if_forged(request: Request) -> None:
    if not _is_trusted(request):
        raise ForbiddenError(
            "This request came from another site. If that site is yours, name its origin in "
            "SAYSO_CORS_ORIGIN.",
            code="cross_site",
        )


def _is_trusted(request: Request) -> bool:
    headers = request.headers
    origin, site = headers.get("origin"), headers.get("sec-fetch-site")
    if site in ("same-origin", "none") or origin in request.app.cors_origins:
        return True
    if site or origin is None:
        return not site
    # Browsers leave Sec-Fetch-Site out over plain HTTP.
    return origin.partition("://")[2] in (headers.get("host"), headers.get("x-forwarded-host"))
