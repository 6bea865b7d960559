"""How soon a server acts with no client: on a vote that was only stored, and on an expiry.

python -m tests.bench.waking
"""

import asyncio
import statistics
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path

import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from tests.platforms.on_uvicorn import Site
from tests.support.chat import Chat

RUNS = 30


async def time_of(site, chat, what):
    while what not in site.noted(chat):
        await asyncio.sleep(0.002)
    return time.time()


async def vote(site):
    chat = await Chat(site.http()).say("refund()")
    began = time.time()
    await site.vote(chat)
    return await time_of(site, chat, "refund") - began


async def expiry(site):
    chat = await Chat(site.http()).say("refund(expires_in=0.5)")
    (approval,) = chat.reply["metadata"]["approvals"].values()
    due = datetime.fromisoformat(approval["expires_at"]).timestamp()
    return await time_of(site, chat, "approval.expired") - due


async def main():
    print(f"{'ms':16}{'median':>8}{'longest':>8}")
    for name, label in (("app", "alone"), ("site", "mounted")):
        with (
            tempfile.TemporaryDirectory() as folder,
            Site(name, Path(folder)).running(subprocess.DEVNULL) as site,
        ):
            for job in (vote, expiry):
                times = [await job(site) * 1000 for _ in range(RUNS)]
                figures = f"{statistics.median(times):8.0f}{max(times):8.0f}"
                print(f"{job.__name__:8}{label:8}{figures}")


if __name__ == "__main__":
    asyncio.run(main())
