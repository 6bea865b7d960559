"""`create_app`: an agent, the settings and the parts that they name, put together."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from sayso.agent import Agent
from sayso.errors import ConfigError, MissingSettingError, logger
from sayso.lifespan import Lifespan
from sayso.models import Model, one_model
from sayso.providers import get_model
from sayso.settings import Settings, text
from sayso.stores import Store, open_store
from sayso.threads import Threads
from sayso.threads.config import Config
from sayso.threads.notices import Courier, Notice
from sayso.threads.service import Limits
from sayso.threads.token_limits import TokenLimits
from sayso.threads.turn import turn_log
from sayso.tracing import Tracer
from sayso.waking import Waker
from sayso.web.application import App
from sayso.web.auth.keys import KeyRing
from sayso.web.auth.sign_in import Authenticate, SignIn
from sayso.web.page import Page

Part = TypeVar("Part")


def create_app(
    agent: Agent,
    *,
    model: Model | str | Sequence[Model | str] | None = None,
    store: Store | str | None = None,
    name: str | None = None,
    authenticate: Authenticate | None = None,
    context: type[BaseModel] | None = None,
    on_notice: Callable[[Notice], Any] | None = None,
    tracer: Tracer | None = None,
    page: Page | None = None,
    lifespan: Callable[[App], AbstractAsyncContextManager[Any]] | None = None,
    waker: Waker | None = None,
) -> App:
    """A Starlette app that runs `agent`. Each argument overrides its setting.

    A wrong setting raises ConfigError. With one missing, the app starts, and answers with what
    to set.
    """
    if not isinstance(agent, Agent):
        raise ConfigError("create_app takes an ai.Agent.")
    if context is not None and not (isinstance(context, type) and issubclass(context, BaseModel)):
        raise ConfigError("context= takes a pydantic model: the class, not an instance.")
    settings, missing = Settings.read(), list[str]()

    def attempt(build: Callable[[], Part]) -> Part | None:
        try:
            return build()
        except MissingSettingError as error:
            logger.error("%s", error.message)
            missing.append(error.message)
            return None

    name = settings.app_name(name)
    sign_in = attempt(lambda: _sign_in(settings, authenticate))
    ready_model = attempt(lambda: _model(settings, model))
    ready_store = attempt(lambda: _store(settings, store))
    # A turn may go untraced. It may not run without the notices that it would owe.
    tracer = tracer or attempt(_tracer) or Tracer()
    has_webhook = not on_notice and _any_set("SAYSO_WEBHOOK_")
    on_notice = attempt(_webhook) if has_webhook else on_notice
    threads = None
    if ready_model and ready_store and (on_notice or not has_webhook):
        shared = Lifespan((lambda: lifespan(app)) if lifespan else None)
        lease, url = settings.lease_seconds, lambda: _public_url(settings, app)
        threads = Threads(
            Config(name, agent, ready_model, context, lease, tracer, shared, url),
            ready_store,
            _limits(settings),
            courier=_courier(settings, name, on_notice),
            waker=waker or _waker(settings),
        )
    _show_turn_log()
    app: App = App(
        threads,
        sign_in,
        missing,
        time_budget=settings.time_budget,
        cors_origins=settings.cors_origins,
        cron_secret=settings.cron_secret,
        trusts_oidc_header=settings.platform == "Vercel",
        page=page,
    )
    return app


def _limits(settings: Settings) -> Limits:
    tokens = TokenLimits(settings.tokens_per_day, settings.guest_tokens_per_day)
    return Limits(settings.turns_per_minute, tokens, settings.time_budget, settings.retention_days)


def _waker(settings: Settings) -> Waker | Literal["timers"] | None:
    """None in a project that hasn't set waking up, where the sweep does that work."""
    if settings.platform == "Vercel":
        from sayso.platforms.vercel_waker import SUBSCRIBER, VercelWaker

        return VercelWaker() if os.path.exists(SUBSCRIBER) else None
    if settings.platform == "Lambda":
        from sayso.platforms.lambda_waker import LambdaWaker

        return LambdaWaker(settings.wake_role) if settings.wake_role else None
    return "timers"


def _public_url(settings: Settings, app: App) -> str:
    from sayso.platforms.address import own_address

    return settings.public_url or own_address(settings.platform, app)


def _sign_in(settings: Settings, authenticate: Authenticate | None) -> SignIn:
    if authenticate:
        return SignIn(others=[authenticate])
    keys = KeyRing(listed) if (listed := text("SAYSO_KEYS")) else None
    if _any_set("SAYSO_JWT_"):
        from sayso.web.auth.jwt import JwtSignIn

        return SignIn(keys=keys, others=[JwtSignIn()])
    if keys:
        return SignIn(keys=keys)
    if settings.development:
        return SignIn(is_local=True)
    raise MissingSettingError(
        "Nobody can sign in. Set SAYSO_KEYS to the output of `sayso key NAME`, set the "
        "SAYSO_JWT_* settings, or pass authenticate= to create_app."
    )


def _model(settings: Settings, given: Model | str | Sequence[Model | str] | None) -> Model:
    listed = [given] if isinstance(given, Model | str) else given or [settings.model_name()]
    return one_model([get_model(each) if isinstance(each, str) else each for each in listed])


def _store(settings: Settings, given: Store | str | None) -> Store:
    store = given if isinstance(given, Store) else open_store(given or settings.store_url())
    if store.is_local and settings.platform:
        raise settings.no_lasting_store()
    return store


def _webhook() -> Callable[[Notice], Any]:
    from sayso.webhook import Webhook

    return Webhook()


def _tracer() -> Tracer | None:
    if (text("OTEL_SDK_DISABLED") or "").lower() == "true":
        return None
    endpoint = text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or text("OTEL_EXPORTER_OTLP_ENDPOINT")
    exports = endpoint and "otlp" in (text("OTEL_TRACES_EXPORTER") or "otlp").lower()
    # Only code that imported this can have set a global provider. Importing it just to ask would
    # slow every cold start.
    if not exports and "opentelemetry.trace" not in sys.modules:
        return None
    from sayso.otel import OtelTracer, global_provider

    return OtelTracer() if exports or global_provider() else None


def _any_set(prefix: str) -> bool:
    return any(name.startswith(prefix) and text(name) for name in os.environ)


def _courier(
    settings: Settings, name: str, on_notice: Callable[[Notice], Any] | None
) -> Courier | None:
    def link(view: str, id: str) -> str:
        return f"{settings.public_url}/#/{view}/{quote(id, safe='')}"

    return Courier(name, on_notice, link) if on_notice else None


def _show_turn_log() -> None:
    """One bare JSON line a turn on standard error, unless that logger has been set up."""
    if not turn_log.handlers and turn_log.level == logging.NOTSET:
        turn_log.addHandler(logging.StreamHandler())
        turn_log.setLevel(logging.INFO)
        turn_log.propagate = False
