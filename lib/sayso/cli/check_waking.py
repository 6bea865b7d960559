"""The part of `sayso check` that finds out whether threads will be woken."""

from pathlib import Path
from typing import NamedTuple

from sayso.errors import ConfigError
from sayso.ids import now
from sayso.platforms.vercel import waking_problem
from sayso.platforms.vercel_waker import SUBSCRIBER, VercelWaker
from sayso.settings import text
from sayso.threads.timers import Timers
from sayso.waking import EARLY_SECONDS, Waker

#: No thread has this key, so its wake-ups do nothing.
KEY = "sayso-check"

_NOT_SET_UP = "Not set up, so owed work waits for the sweep. {} says how to add it."


class Note(NamedTuple):
    """Nothing failed, but something is absent or went untried."""

    words: str


async def try_waking(waker: Waker | None, platform: str | None) -> str | Note:
    """Raises if a wake-up is refused."""
    if isinstance(waker, Timers):
        return "A server that stays up keeps timers of its own."
    if waker is None:
        return Note(_without_a_waker(platform))
    if isinstance(waker, VercelWaker):
        if problem := waking_problem(Path.cwd()):
            raise ConfigError(problem)
        if not (text("VERCEL_OIDC_TOKEN") or text("VERCEL_QUEUE_TOKEN")):
            return Note(f"{SUBSCRIBER} sets it up. To try it, run `vercel env pull` first.")
    await waker.wake(KEY, now())
    await waker.wake(KEY, now() + 2 * EARLY_SECONDS)
    return "Two wake-ups that do nothing were taken: one for now, and one for later."


def _without_a_waker(platform: str | None) -> str:
    if platform == "Vercel":
        return _NOT_SET_UP.format("docs/guides/vercel.md")
    service = Path("serverless.yml")
    if not (service.exists() and b"SAYSO_WAKE_ROLE" in service.read_bytes()):
        return _NOT_SET_UP.format("docs/guides/lambda.md")
    return (
        "serverless.yml sets it up. To try it, set SAYSO_WAKE_ROLE and AWS_LAMBDA_FUNCTION_NAME "
        "from `osls info --verbose`."
    )
