"""The measured app, with routes beside it that let the benchmark look inside its process."""

import asyncio
import gc
import os
import threading
from pathlib import Path

from starlette.responses import JSONResponse

import sayso as ai
from sayso.threads.journal import Journal
from tests.bench.wide.agent import agent, tokens

inner = ai.create_app(agent)


def forget():
    """Know no thread, as a new instance would, but keep the imports and the connections."""
    global inner
    inner = ai.create_app(agent, model=inner.threads.model, store=inner.threads.store)


def take_tokens():
    taken, tokens[:] = tokens[:], []
    return taken


def vitals():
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


async def app(scope, receive, send):
    routes = {"/bench/forget": forget, "/bench/tokens": take_tokens, "/bench/vitals": vitals}
    own = routes.get(scope.get("path"))
    await (JSONResponse(own()) if own else inner)(scope, receive, send)
