"""The Starlette app: its routes, its errors, health and the sweep."""

import hmac
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from sayso.errors import (
    BadRequestError,
    ForbiddenError,
    MissingSettingError,
    SaysoError,
    StoreError,
    UnavailableError,
    UnexpectedError,
    logger,
)
from sayso.invocation import Invocation
from sayso.threads import Threads
from sayso.web import admin, approvals, callbacks, chat, markdown, openai
from sayso.web.auth import session
from sayso.web.auth.forgery import refuse_if_forged
from sayso.web.auth.sign_in import SignIn, bearer
from sayso.web.bodies import answer, refusal, status_of
from sayso.web.page import Page
from sayso.web.page.routes import page_routes
from sayso.web.site import require_sign_in_settings, signed_in

#: Health is public, so it asks the store no more often than this.
_HEALTH_SECONDS = 5


class App(Starlette):
    def __init__(
        self,
        threads: Threads | None,
        sign_in: SignIn | None,
        missing: list[str],
        *,
        time_budget: float | None,
        cors_origins: tuple[str, ...],
        cron_secret: str | None,
        trusts_oidc_header: bool,
        page: Page | None = None,
    ) -> None:
        #: What must be set before the app can serve, in sentences.
        self.missing = missing
        self.cors_origins = cors_origins
        self._threads = threads
        self._sign_in = sign_in
        self._time_budget = time_budget
        self._cron_secret = cron_secret
        self._trusts_oidc_header = trusts_oidc_header
        self._store_health: tuple[float, str | None] = (float("-inf"), None)
        own = [Route("/api/health", self._health), Route("/api/sweep", self._sweep)]
        parts = (chat, approvals, openai, session, markdown, callbacks, admin)
        # Starlette's own last resort answers outside CORS, and has the server log the error again.
        last_resort = Middleware(ExceptionMiddleware, handlers={Exception: self._refuse})
        super().__init__(
            routes=[*(route for part in parts for route in part.routes), *page_routes(page), *own],
            middleware=[*_cors(cors_origins), last_resort],
            exception_handlers=dict.fromkeys((SaysoError, HTTPException), self._refuse),
            lifespan=lambda app: self.running(),
        )
        self.router.redirect_slashes = False
        if threads:
            with suppress(RuntimeError):  # No event loop is running yet.
                threads.start()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start up and shut down. A server does this itself, but not for a mounted app."""
        if threads := self._threads:
            threads.start()
            with suppress(UnavailableError):  # It is logged, and the next use tries again.
                await threads.config.lifespan.deps()
        try:
            yield
        finally:
            if threads:
                await threads.aclose()

    @property
    def threads(self) -> Threads:
        if self._threads is None:
            raise MissingSettingError(" ".join(self.missing))
        return self._threads

    @property
    def sign_in(self) -> SignIn:
        if self._sign_in is None:
            raise MissingSettingError(" ".join(self.missing))
        return self._sign_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        if self._threads:
            self._threads.start()
        token = None
        if self._trusts_oidc_header:
            token = Request(scope).headers.get("x-vercel-oidc-token")
        async with Invocation(self._time_budget, oidc_token=token):
            return await super().__call__({**scope, "path": _path(scope)}, receive, send)

    async def _health(self, request: Request) -> Response:
        if self._threads and time.monotonic() - self._store_health[0] > _HEALTH_SECONDS:
            self._store_health = (time.monotonic(), self._store_health[1])
            try:
                await self._threads.store.read("health")
                self._store_health = (time.monotonic(), None)
            except StoreError as error:
                self._log_failure(error)
            # A load balancer sends an unhealthy instance no requests, so only this can retry it.
            await self._threads.config.lifespan.try_again()
        lifespan_problem = self._threads.config.lifespan.problem if self._threads else None
        missing = [*self.missing, *filter(None, (self._store_health[1], lifespan_problem))]
        return answer({"ok": not missing, "missing": missing})

    async def _sweep(self, request: Request) -> Response:
        require_sign_in_settings(request)
        secret = (self._cron_secret or "").encode()
        if not (secret and hmac.compare_digest(bearer(request).encode(), secret)):
            refuse_if_forged(request)  # GETs are not checked, but this one starts work.
            _, principal = await signed_in(request)
            if not principal.holds("admin"):
                raise ForbiddenError("The sweep takes `Bearer $CRON_SECRET`, or an admin.")
        return answer(await self.threads.sweep())

    async def _refuse(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            if error.status_code == 405 and (allowed := self._other_methods(request)):
                return _wrong_method(request.method, allowed)
            code = "not_found" if error.status_code == 404 else "refused"
            response = refusal(SaysoError(f"{error.detail}.", code=code), error.status_code)
            response.headers.update(error.headers or {})
            return response
        if isinstance(error, ClientDisconnect):
            error = BadRequestError("The request ended before its body did.")
        if not isinstance(error, SaysoError):
            return refusal(UnexpectedError.logged("The request failed", error))
        if status_of(error) >= 500:
            self._log_failure(error)
        return refusal(error)

    def _other_methods(self, request: Request) -> set[str]:
        """Starlette names only those of the first route that has this path."""
        return {
            method
            for route in self.routes
            if isinstance(route, Route) and route.matches(request.scope)[0] is Match.PARTIAL
            for method in route.methods or ()
        }

    def _log_failure(self, error: SaysoError) -> None:
        logger.error("%s: %s", error.code, error.message)
        if isinstance(error, StoreError):
            self._store_health = (time.monotonic(), error.message)


def _wrong_method(used: str, allowed: set[str]) -> Response:
    told = f"This address takes {' or '.join(sorted(allowed - {'HEAD'}))}, not {used}."
    response = refusal(SaysoError(told, code="method_not_allowed"), 405)
    response.headers["allow"] = ", ".join(sorted(allowed))
    return response


def _path(scope: Scope) -> str:
    """The path to route by: still escaped below the app's root, and with no trailing slash."""
    path, root = scope["path"], scope.get("root_path", "").rstrip("/")
    root = root if path.startswith(root) else ""
    raw = (scope.get("raw_path") or b"").partition(b"?")[0].decode(errors="replace")
    below = quote(path[len(root) :], errors="replace")
    if "%2f" in raw.lower():
        below = "/" + "/".join(raw.split("/")[root.count("/") + 1 :])
    return str(root + (below.rstrip("/") or "/"))


def _cors(origins: tuple[str, ...]) -> list[Middleware]:
    if not origins:
        return []
    from starlette.middleware.cors import CORSMiddleware

    allowed = Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
        allow_credentials=True,
        expose_headers=["retry-after", "x-should-retry", "x-next-cursor", "x-needs-backfill"],
    )
    return [allowed]
