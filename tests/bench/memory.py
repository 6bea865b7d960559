"""An instance's peak memory when its first request is for a very large thread, on SQLite.

    python -m tests.bench.memory

Each thread ends in an open approval. Each request goes to a new process under uvicorn. It needs
Linux.
"""

import asyncio
import logging
import os
import re
from pathlib import Path
from unittest.mock import patch

import sayso as ai
import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from sayso.testing import ScriptedModel, call
from sayso.threads.plans.prompting import MAX_THREAD_BYTES
from tests.bench.wide.jobs import image
from tests.bench.wide.sites import SECRETS, settings
from tests.support.chat import client
from tests.support.server import Server
from tests.support.stores import fresh_store

#: The holder of the first of the served app's keys.
OWNER = SECRETS[0]
REQUESTS = {
    "idle": ("GET", "/api/health"),
    "read": ("GET", "/api/chat/big"),
    "Stop": ("POST", "/api/chat/big/stop"),
    "delete": ("DELETE", "/api/chat/big"),
}


@ai.tool
async def dump(size: int) -> str:
    return os.urandom(size // 2).hex()


@ai.tool(require_approval=True)
async def pay() -> None: ...


def script(request):
    model.requests.clear()
    match request.messages[-1].text.split():
        case ["dump", count, size]:
            return [call("dump", size=int(size))] * int(count)
        case ["pay"]:
            return call("pay")
    return "Seen."


model = ScriptedModel(script)


def text(words):
    return {"type": "text", "text": words}


async def photos(say):
    for _ in range(34):
        await say({"type": "file", "mediaType": "image/png", "url": image(2250)})


async def results(say):
    for _ in range(20):
        await say(text("dump 20 250000"))


async def tiny_calls(say):
    while await say(text("dump 250 20")) < MAX_THREAD_BYTES * 0.99:
        pass


THREADS = {
    "100 MB of photos": photos,
    "100 MB of 250 KB results": results,
    "a full journal of tiny calls": tiny_calls,
}


async def build(fill):
    app = ai.create_app(ai.Agent([dump, pay]), model=model)
    http = client(app, OWNER)
    person = (await http.get("/api/session")).json()["person"]
    owner = ai.Principal(person["id"], source=person["source"])

    async def say(*parts):
        """Returns the journal's size."""
        body = {"id": "big", "message": {"role": "user", "parts": parts}}
        (await http.post("/api/chat", json=body)).raise_for_status()
        return (await app.threads.read(owner, "big")).size

    await fill(say)
    await say(text("pay"))
    await app.threads.aclose()


async def peak_megabytes(method, path):
    with Server("tests.bench.wide.served:app") as server:
        async with client(server.url, OWNER) as http:
            (await http.request(method, path)).raise_for_status()
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


async def main():
    logging.getLogger("sayso.turn").setLevel(logging.WARNING)
    print(f"{'peak MB':30}", *(f"{name:>8}" for name in REQUESTS))
    for name, fill in THREADS.items():
        with fresh_store("sqlite"), patch.dict(os.environ, settings()):
            await build(fill)
            await peak_megabytes(*REQUESTS["read"])  # This one also compiles the code.
            peaks = [await peak_megabytes(*request) for request in REQUESTS.values()]
        print(f"{name:30}", *(f"{peak:8.0f}" for peak in peaks), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
