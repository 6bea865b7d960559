"""The measured app, with routes beside it that let the benchmark look inside its process."""

import asyncio
import gc
import os
import threading
from operator import sub
from pathlib import Path
from time import thread_time

from starlette.responses import JSONResponse

import sayso as ai
from sayso.threads.journal import Journal
from sayso.threads.timers import Timers
from tests.bench.wide.agent import agent, take_tokens

inner = ai.create_app(agent)
_wake = Timers.wake
#: The CPU time at the start and the end of each full collection.
_collections = []
gc.callbacks.append(lambda _, info: info["generation"] == 2 and _collections.append(thread_time()))


async def forget():
    """Know no thread, as a new instance would, but keep the imports and the connections."""
    global inner
    await inner.threads.waker.aclose()
    inner = ai.create_app(agent, model=inner.threads.model, store=inner.threads.store)


async def tokens():
    return take_tokens()


async def lose_wake_ups():
    Timers.wake = lambda timers, key, at: asyncio.sleep(0)


async def keep_wake_ups():
    Timers.wake = _wake


async def longest_collection():
    """In milliseconds, since this was last asked."""
    times, _collections[:] = _collections[:], []
    return max(map(sub, times[1::2], times[::2]), default=0) * 1000


async def vitals():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    gc.collect()
    objects = gc.get_objects()
    journals = [each for each in objects if type(each) is Journal]
    return {
        "resident MB": pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
        "objects": len(objects),
        "cached threads": len(journals),
        "cached MB": sum(journal.state.size for journal in journals) / 1e6,
        "tasks": len(asyncio.all_tasks()),
        "OS threads": threading.active_count(),
        "open files": len(os.listdir("/proc/self/fd")),
    }


ROUTES = {
    f"/bench/{route.__name__}": route
    for route in (forget, tokens, lose_wake_ups, keep_wake_ups, longest_collection, vitals)
}


async def app(scope, receive, send):
    own = ROUTES.get(scope.get("path"))
    await (JSONResponse(await own()) if own else inner)(scope, receive, send)
