"""`sayso check`: try the app's settings and parts for real, and say what to fix."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import aclosing, contextmanager

from sayso.agent.definition import Definition, Offer
from sayso.agent.subagents import SubAgent
from sayso.cli.check_waking import Note, try_waking
from sayso.cli.project import load_app, read_dotenv
from sayso.conversation.draft import Draft
from sayso.errors import (
    ConfigError,
    MissingSettingError,
    SaysoError,
    StoreError,
    UnavailableError,
    logger,
)
from sayso.ids import new_id
from sayso.messages import user_message
from sayso.models import Model, ModelRequest
from sayso.principal import Principal
from sayso.settings import Settings, text
from sayso.stores.base import EMPTY, Head, Store
from sayso.threads import Threads
from sayso.tools import ToolContext
from sayso.web.application import App

#: The variable by which an app knows that it is on each platform.
PLATFORM_VARIABLES = {"vercel": "VERCEL", "lambda": "AWS_LAMBDA_FUNCTION_NAME"}
MODEL_SECONDS = 60
MIN_SECRET = 16


def check(name: str | None, platform: str | None) -> None:
    sys.exit(0 if _passes(name, platform) else 1)


def _passes(name: str | None, platform: str | None) -> bool:
    read_dotenv()
    if platform:
        variable = PLATFORM_VARIABLES[platform]
        os.environ[variable] = text(variable) or "sayso-check"
    # The app would log its missing settings, and the report lists them anyway.
    logger.addHandler(logging.NullHandler())
    try:
        app = load_app(name)
    except SaysoError as error:
        return _say("FAIL", "settings", error.message)
    if not isinstance(app, App):
        raise ConfigError("Name the app that create_app() returned, as in MODULE:APP.")
    passed = [_say("FAIL", "settings", sentence) for sentence in app.missing]
    passed = passed or [_say("ok", "settings", "Sign-in, a store and a model are set.")]
    passed.append(_check_cron_secret(settings := Settings.read()))
    try:
        threads = app.threads
    except MissingSettingError:
        _say("note", "next", "Set those and run this again, to try the store and the model.")
        return False
    return asyncio.run(_check_parts(threads, settings.platform)) and all(passed)


def _check_cron_secret(settings: Settings) -> bool:
    advice = f"Set CRON_SECRET to {MIN_SECRET} or more random letters and digits."
    if secret := settings.cron_secret:
        if len(secret) < MIN_SECRET or not (secret.isascii() and secret.isprintable()):
            return _say("FAIL", "sweep", f"The secret is short, or no header can hold it. {advice}")
        return _say("ok", "sweep", "CRON_SECRET is set.")
    if settings.platform == "Lambda":
        return _say("ok", "sweep", "Lambda's schedule needs no CRON_SECRET.")
    verdict = "FAIL" if settings.platform == "Vercel" else "note"
    return _say(verdict, "sweep", f"On Vercel, the cron can't sign in to run the sweep. {advice}")


async def _check_parts(threads: Threads, platform: str | None) -> bool:
    async with aclosing(threads):
        passed = [await _report("sign-in", _try_keys())] if text("SAYSO_JWT_ISSUER") else []
        passed.append(await _report("store", _try_store(threads.store)))
        passed.append(await _report("waking", try_waking(threads.waker, platform)))
        try:
            with _showing_log("lifespan"):
                deps = await threads.config.lifespan.deps()
        except UnavailableError:
            return _say("FAIL", "lifespan", "Mend it and run this again, to try the model.")
        if deps is not None:
            _say("ok", "lifespan", f"It was entered, and gave a {type(deps).__name__}.")
        ctx = ToolContext(Principal("sayso-check"), deps=deps)
        async for whose, models, request in _requests(threads.config.agent, threads.model, ctx):
            for model in models.choices:
                passed.append(await _report("model", _try_model(model, request, whose)))
    return all(passed)


async def _try_keys() -> str:
    from sayso.web.auth.jwt import JwtSignIn

    await JwtSignIn().keys.download()
    return "The provider's public keys were fetched."


async def _try_store(store: Store) -> str:
    """Two writers claim one journal. Exactly one must win, or a tool could run twice."""
    key, first = new_id("check"), Head(1, new_id("first"))
    won = await store.append(key, EMPTY, first.token, b"check")
    # If the store's reply was lost, its client retried and saw a conflict. The head says who won.
    won = won or (await store.read(key)).head == first
    doubled = await store.append(key, EMPTY, new_id("second"), b"check")
    head = (await store.read(key)).head
    await store.remove(key, head)
    if doubled or not won or head != first:
        raise StoreError(
            "The store doesn't honour conditional writes, so a tool could run twice. "
            "Set SAYSO_STORE to another."
        )
    if store.is_local:
        return "A conditional write works. This store is local: Vercel and Lambda need another."
    return "A conditional write works."


async def _requests(
    root: Definition, model: Model, ctx: ToolContext
) -> AsyncIterator[tuple[str, Model, ModelRequest]]:
    """The first step of the agent, and of each sub-agent that has a model of its own.

    It is what a reply would send, so that a model refuses now what it would then.
    """
    agents: list[tuple[str, Definition, Model | None]] = [("the agent", root, model)]
    # By name, since a function may make its sub-agents anew each time, and without end.
    seen = set[str]()
    for whose, agent, own_model in agents:
        offer = await _offer(agent, ctx)
        for tool in offer.tools.values():
            if isinstance(tool, SubAgent) and tool.name not in seen:
                seen.add(tool.name)
                agents.append((f"the sub-agent {tool.name}", tool.agent, tool.model))
        if own_model:
            request = ModelRequest(
                [user_message("Say OK.")],
                instructions=offer.instructions,
                tools=[tool.spec for tool in offer.tools.values()],
                settings=agent.settings,
                output_schema=agent.output_schema,
            )
            yield whose, own_model, request


async def _offer(agent: Definition, ctx: ToolContext) -> Offer:
    try:
        with _showing_log("tools"):
            return await agent.offer(ctx)
    except Exception as error:
        # The agent's own functions may need a real person, or a client's context.
        _say("note", "tools", f"Not tried: listing them for a made-up user raised {error!r}.")
        return Offer({}, None, None)


@contextmanager
def _showing_log(part: str) -> Iterator[None]:
    """Shows what a running app would only log, such as why a toolset's tools are missing."""

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
            _say("note", part, record.getMessage() + cause)

    logger.addHandler(notes := Notes(logging.WARNING))
    try:
        yield
    finally:
        logger.removeHandler(notes)


async def _try_model(model: Model, request: ModelRequest, whose: str) -> str:
    """One step. Whatever the model calls in it is not run."""
    draft = Draft()
    try:
        async with asyncio.timeout(MODEL_SECONDS):
            await model.generate(request, draft)
    except TimeoutError:
        raise ConfigError(f"{model.id} took over {MODEL_SECONDS} s. Check its address.") from None
    draft.message(model.id)
    return f"{model.id} answered, with {whose}'s settings and {len(request.tools)} of its tools."


async def _report(part: str, attempt: Awaitable[str | Note]) -> bool:
    try:
        said = await attempt
    except SaysoError as error:
        return _say("FAIL", part, error.message)
    return _say("note", part, said.words) if isinstance(said, Note) else _say("ok", part, said)


def _say(verdict: str, part: str, words: str) -> bool:
    print(f"{verdict:5} {part:9} {words}", flush=True)
    return verdict != "FAIL"
