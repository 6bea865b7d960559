"""The page as it is sent: one document that holds its script, styles and logo, and its policy."""

import gzip
from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from string import Template
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from sayso.web.page import Page, linking

_HEADERS = {
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "vary": "accept-encoding",
    "x-content-type-options": "nosniff",
}
#: An address holds the files' version, so browsers and CDNs never need to ask for it again.
_CACHE_FOREVER = "public, max-age=31536000, s-maxage=31536000, immutable"


class Served:
    """A file that is compressed once, and then served with its ETag."""

    def __init__(self, text: str, media_type: str, headers: dict[str, str]) -> None:
        self._plain = text.encode()
        self._compressed = gzip.compress(self._plain, mtime=0)
        self._media_type = media_type
        self._tag = sha256(self._plain + repr(headers).encode()).hexdigest()[:16]
        self._headers = {**_HEADERS, **headers, "etag": f'W/"{self._tag}"'}

    def response(self, request: Request) -> Response:
        if self._tag in request.headers.get("if-none-match", ""):
            return Response(None, 304, self._headers)
        # API Gateway's REST APIs, whose events name a resource, pass only text unless set up to.
        takes_bytes = "resource" not in request.scope.get("aws.event", ())
        if takes_bytes and "gzip" in request.headers.get("accept-encoding", ""):
            headers = {**self._headers, "content-encoding": "gzip"}
            return Response(self._compressed, 200, headers, self._media_type)
        return Response(self._plain, 200, self._headers, self._media_type)


def whole_page(page: Page) -> Served:
    script = linking.script()
    # A browser takes the hash of a sheet as it has parsed it, and `</style` would end it.
    own_sheet = "\n".join(page.css.replace("\0", "").replace("</", "<\\/").splitlines())
    sheets = [sheet for sheet in (linking.styles(), own_sheet) if sheet]
    styles = [f"<style>{sheet}</style>" for sheet in sheets]
    if page.css_address:
        styles.append(f'<link rel="stylesheet" href="{escape(page.css_address)}" />')
    html = Template(linking.sources()["index.html"]).substitute(
        title=escape(page.title),
        logo=escape(page.logo or f"data:image/svg+xml,{quote(linking.sources()['icon.svg'])}"),
        styles="".join(styles),
        script=f'<script type="module">{script}</script>',
    )
    headers = {
        "cache-control": "no-cache",
        "content-security-policy": _policy(page, script, sheets),
    }
    if not page.frame_ancestors:
        headers["x-frame-options"] = "DENY"
    return Served(html, "text/html", headers)


def later_script(version: str, name: str) -> Served | None:
    """A module that the page loads on demand. None if the page is of another release."""
    is_known = version == linking.version() and name in linking.later_modules()
    return _later_script(name) if is_known else None


@cache
def _later_script(name: str) -> Served:
    return Served(linking.later_script(name), "text/javascript", {"cache-control": _CACHE_FOREVER})


def _policy(page: Page, script: str, sheets: list[str]) -> str:
    """Only the app's own origin, and those of the logo and the style sheet that were named."""
    styled_from = _origin(page.css_address)
    directives = {
        "default-src": ["'none'"],
        "script-src": ["'self'", _hash(script)],
        "style-src": ["'self'", *map(_hash, sheets), *styled_from],
        "img-src": ["'self'", "data:", *_origin(page.logo), *styled_from],
        "font-src": ["'self'", "data:", *styled_from],
        "connect-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'none'"],
        "frame-ancestors": [*page.frame_ancestors] or ["'none'"],
        "require-trusted-types-for": ["'script'"],
        "trusted-types": ["markdown"],
    }
    return "; ".join(" ".join([name, *values]) for name, values in directives.items())


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _origin(address: str | None) -> list[str]:
    parts = urlsplit(address or "")
    return [f"{parts.scheme}://{parts.netloc}"] if parts.netloc else []
