"""The receiving end of `vercel_waker`. Vercel builds it into a function that has no address."""

import json
import pkgutil
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from vercel import queue

from sayso.errors import ConfigError
from sayso.ids import now
from sayso.invocation import Invocation
from sayso.platforms.vercel_waker import TOPIC, client, request_header
from sayso.settings import VERCEL_SECONDS, Settings
from sayso.threads import Threads

#: A wake-up that fails, as it does while the store is away, comes again each minute for an hour.
RETRIES = {"retry_after": 60, "max_attempts": 60}


def subscriber(app: str) -> Callable[[Any], Awaitable[None]]:
    """`app` is the one from `create_app`, as MODULE:NAME.

    It is named, not imported, because Vercel's build runs this too, without the app's settings.
    """

    def threads() -> Threads:
        found = getattr(pkgutil.resolve_name(app), "threads", None)
        if not isinstance(found, Threads):
            raise ConfigError(f"subscriber() takes the app from create_app(), and {app} isn't one.")
        return found

    async def wake(message: queue.Message[bytes]) -> None:
        if key := _key_in(message.payload):
            async with Invocation(_seconds_left()):
                await threads().wake(key)
        # The package's own acknowledgement would name this deployment, which the message doesn't.
        await client(queue).acknowledge(message)
        raise queue.Handoff

    if "vercel_runtime" in sys.modules:
        pkgutil.resolve_name(app)  # Not the build. Import it as the web function does, at start-up.
    queue.subscribe(topic=TOPIC, consumer_group="sayso", **RETRIES)(wake)
    return wake


def _key_in(payload: bytes) -> str | None:
    try:
        key = json.loads(payload)["key"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return key if isinstance(key, str) else None


def _seconds_left() -> float:
    """vercel.json doesn't set this function's duration, so the budget alone can't be trusted."""
    budget = Settings.read().time_budget or VERCEL_SECONDS
    # Older runtimes pass Vercel's header on. Newer ones take it, and have a function for it.
    header = request_header("x-vercel-internal-deadline")
    get_deadline = getattr(sys.modules.get("vercel_runtime"), "get_deadline", lambda: None)
    deadline = datetime.fromisoformat(header) if header else get_deadline()
    return min(budget, deadline.timestamp() - now() if deadline else VERCEL_SECONDS)
