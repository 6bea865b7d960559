"""The buffered entry on AWS Lambda: API Gateway, load balancers, wake-ups and the sweep.

`lambda_streaming` serves the same handler's app to a Function URL, as a stream.
"""

import asyncio
import math
import re
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any
from urllib.parse import quote, unquote

from mangum import Mangum
from mangum.types import LambdaContext, LambdaEvent
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.errors import ConfigError
from sayso.ids import now
from sayso.invocation import Invocation
from sayso.platforms.lambda_waker import WAKE_UP, LambdaWaker, WakeUp
from sayso.settings import Settings
from sayso.threads import Threads
from sayso.waking import EARLY_SECONDS

# How long each waits for an answer by default, whatever the function's own timeout.
API_GATEWAY_SECONDS = 29
LOAD_BALANCER_SECONDS = 60


class LambdaHandler:
    """`handler = LambdaHandler(app)`.

    `gateway_timeout` is the seconds that an API Gateway or load balancer in front waits, if not
    its default. `sweep` is Sayso's own app, if `app` is another that mounts it.
    """

    def __init__(
        self, app: ASGIApp, *, gateway_timeout: float | None = None, sweep: ASGIApp | None = None
    ) -> None:
        self.app = app
        self._swept = sweep or app
        self._gateway_timeout = gateway_timeout
        #: One loop for the instance's life, since pooled connections belong to the loop.
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        # Mangum would run the lifespan around every request, and so close those connections.
        self.mangum = Mangum(self._serve, lifespan="off")

    def __call__(self, event: LambdaEvent, context: LambdaContext) -> dict[str, Any]:
        if isinstance(event, dict) and event.get("detail-type") == "Scheduled Event":
            return self.loop.run_until_complete(self._sweep(context))
        if isinstance(event, dict) and WAKE_UP in event:
            if wake_up := WakeUp.of(event):
                self.loop.run_until_complete(self._wake(wake_up, context))
            return {}
        if not isinstance(event, dict) or "requestContext" not in event:
            raise ConfigError(
                "This event is neither an HTTP request nor a schedule's. Invoke the function "
                "through its URL, API Gateway or a load balancer."
            )
        # Mangum runs on the thread's current loop, which any asyncio.run() since has unset.
        asyncio.set_event_loop(self.loop)
        return self.mangum(event, context)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        event, seconds = scope["aws.event"], seconds_left(scope["aws.context"])
        if not is_from_function_url(event):
            balanced = "elb" in event["requestContext"]
            usual = LOAD_BALANCER_SECONDS if balanced else API_GATEWAY_SECONDS
            seconds = min(seconds, self._gateway_timeout or usual)
        routes = getattr(self._swept, "routes", ())
        async with Invocation(seconds):
            await self.app(with_raw_path(scope, routes), receive, send)

    async def _sweep(self, context: LambdaContext) -> dict[str, Any]:
        async with Invocation(_budget(context)):
            return dict(await self._threads.sweep())

    async def _wake(self, wake_up: WakeUp, context: LambdaContext) -> None:
        """If this raises, as it does while the store is away, Lambda tries it twice more."""
        if 0 < (early := wake_up.at - now()) <= EARLY_SECONDS:
            await asyncio.sleep(early)
        waker = self._threads.waker
        with waker.woken_by(wake_up) if isinstance(waker, LambdaWaker) else nullcontext():
            async with Invocation(_budget(context)):
                await self._threads.wake(wake_up.key)

    @property
    def _threads(self) -> Threads:
        threads: Threads | None = getattr(self._swept, "threads", None)
        if threads is None:
            raise ConfigError("Pass the app from create_app() as LambdaHandler(app, sweep=...).")
        return threads


def _budget(context: LambdaContext) -> float:
    return min(seconds_left(context), Settings.read().time_budget or math.inf)


def seconds_left(context: LambdaContext) -> float:
    return context.get_remaining_time_in_millis() / 1000


def with_raw_path(scope: Scope, routes: Iterable[BaseRoute] = ()) -> Scope:
    """Add the path as it was sent, which Mangum drops. It shows which slashes are part of an id."""
    event = scope["aws.event"]
    given = event.get("rawPath") or event.get("path") or "/"
    # Only an HTTP API's events and a Function URL's have a version. The first come decoded.
    if "version" in event and not is_from_function_url(event):
        raw = _escape_again(quote(given, errors="replace"), scope["method"], routes)
        return {**scope, "path": given, "raw_path": raw.encode()}
    return {**scope, "path": unquote(given), "raw_path": given.encode()}


def _escape_again(path: str, method: str, routes: Iterable[BaseRoute]) -> str:
    """Escape the slashes in the path's id: the shortest id with which some route fits."""
    ids = []
    for route in routes:
        if isinstance(route, Route) and "{id}" in route.path and method in (route.methods or ()):
            pattern = re.sub(r"\{\w+\}", "[^/]+", route.path.replace("{id}", "(.+?)"))
            if found := re.search(f"{pattern}/?$", path):
                ids.append(found.span(1))
    start, end = min(ids, default=(0, 0))
    return path[:start] + path[start:end].replace("/", "%2F") + path[end:]


def is_from_function_url(event: object) -> bool:
    """An HTTP API's events have the same shape. Only the domain tells them apart."""
    match event:
        case {"requestContext": {"domainName": str(domain)}}:
            return ".lambda-url." in domain
    return False
