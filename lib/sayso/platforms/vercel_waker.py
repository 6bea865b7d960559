"""Waking on Vercel: a message in Vercel Queues, which `vercel_subscriber` receives."""

import asyncio
import math
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from sayso import invocation
from sayso.errors import ConfigError, UnavailableError
from sayso.ids import now
from sayso.settings import text
from sayso.waking import EARLY_SECONDS, Waker

TOPIC = "sayso-wake-ups"
#: A project that has this file gets wake-ups. The build checks that it is deployed.
SUBSCRIBER = "api/vercel_queue.py"

#: The queue keeps a message for a day. That is one hop of a long wait, and time for retries.
HOP_SECONDS = 12 * 3600
#: A hop may arrive this much too early and still count, so that the next hop is asked for.
_SLACK_SECONDS = 60


class VercelWaker(Waker):
    def __init__(self) -> None:
        invocation.find_oidc_token = _token

    async def wake(self, key: str, at: float) -> None:
        queue = await _sdk()
        # Hops are counted back from `at`, so every instance asks for the same times.
        at -= max(0, (at - now() - _SLACK_SECONDS) // HOP_SECONDS) * HOP_SECONDS
        delay = max(0, at - now())
        # A message for the present may have been delivered already, so it is never a repeat.
        name = f"{key}:{math.ceil(at * 1000)}" if delay > EARLY_SECONDS else None
        try:
            with suppress(queue.DuplicateIdempotencyKeyError):
                await client(queue).send(
                    TOPIC, {"key": key}, delay=math.ceil(delay), idempotency_key=name
                )
        except Exception as error:
            told = f"Vercel Queues didn't take the message ({type(error).__name__}): {error}"
            raise UnavailableError(told) from error


def request_header(name: str) -> str | None:
    """Vercel's runtime puts each request's headers in this module, if it has been imported."""
    module = sys.modules.get("vercel.headers")
    return (module.get_headers() or {}).get(name) if module else None


def _token() -> str | None:
    return request_header("x-vercel-oidc-token")


def client(queue: Any) -> Any:
    """In production, a message names no deployment, so the one that is live by then gets it.

    Previews of every branch share one queue. There, it names the deployment that sends it.
    """
    called, is_preview = invocation.current(), text("VERCEL_ENV") == "preview"
    return queue.QueueClient(
        token=called.oidc_token if called else _token(),
        # Only off Vercel, as in `sayso check`, is the region unknown.
        region=text("VERCEL_REGION") or "iad1",
        deployment=(is_preview and text("VERCEL_DEPLOYMENT_ID")) or queue.ALL_DEPLOYMENTS,
    )


async def _sdk() -> Any:
    """It is slow to import, so that waits for the first wake-up, and stalls no other request."""
    try:
        return await asyncio.to_thread(import_module, "vercel.queue")
    except ModuleNotFoundError:
        raise ConfigError(
            "Waking on Vercel needs vercel-queue, from the `vercel` group in pyproject.toml. "
            "`uv run` installs it."
        ) from None
