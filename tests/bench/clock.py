"""Running an app through hours in seconds."""

import asyncio
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch


@contextmanager
def skipping(pause):
    """Gives `await skip(seconds)`. After each, the app has `pause` real seconds to catch up."""
    ahead = 0

    async def skip(seconds):
        nonlocal ahead
        ahead += seconds - pause
        await asyncio.sleep(pause)

    with (
        patch.object(asyncio.get_running_loop(), "time", lambda: time.monotonic() + ahead),
        patch("sayso.ids.time", SimpleNamespace(time=lambda: time.time() + ahead)),
    ):
        yield skip
