"""Short ways to fill a journal, and to hold a request on its way."""

import asyncio
import threading
from contextlib import asynccontextmanager
from itertools import count

from sayso.testing.journals import entry, grow, noise

__all__ = ["entry", "grow", "noise", "pause_at"]


@asynccontextmanager
async def pause_at(backend, number, call):
    """Start a call, and hold its `number`th request for the length of the block."""
    reached, resume, numbers = threading.Event(), threading.Event(), count(1)

    def hold(request):
        if next(numbers) == number:
            reached.set()
            resume.wait()

    backend.intercept = hold
    task = asyncio.ensure_future(call)
    try:
        assert await asyncio.to_thread(reached.wait, 20)
        yield task
    finally:
        resume.set()
