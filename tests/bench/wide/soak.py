"""A steady, modest load of mixed work, under which nothing in the instance may keep growing."""

import asyncio
import random
import time
from collections import deque

from tests.bench.wide import jobs, routes
from tests.bench.wide.model import order
from tests.bench.wide.sites import cycle, instance
from tests.bench.wide.talks import Completions, UseChat

JOBS_A_SECOND = 10
SAMPLES = 20
#: By how much the last quarter's highest reading may pass that of the quarter before.
SLACK = {"resident MB": 2, "objects": 10_000, "cached threads": 10, "cached MB": 1}
USUAL_SLACK = 2


async def _work(site, talks, chance):
    """One job. Most begin a thread; the rest go back to one that may have left the cache."""
    talk = UseChat(site.newcomer())
    kind = chance.choice(["cycle"] * 3 + ["say", "tools", "v1", "image", "leave", "lapse", "old"])
    match kind:
        case "cycle":
            await cycle(talk, chance.randint(1, 3))
            talks.append(talk)
        case "say":
            await talk.ask(order("say", 200))
            await talk.regenerate()
        case "tools":
            await talk.ask(order(chance.choice(["fetch", "emit", "calls", "steps"]), 5))
        case "v1":
            await cycle(Completions(talk.http))
        case "image":
            await talk.ask(order("say", 20), jobs.image(50))
        case "leave":
            await routes.leave_running(talk, 20)
            await routes.call(talk.http, "POST", f"{talk.path}/stop")
        case "lapse":
            await talk.ask(order("lapse"))
            await routes.sweep_now(talk.http)
        case "old" if talks:
            talk = chance.choice(talks)
            await cycle(await talk.reload())
            for path in ("/api/chat", "/api/approvals", f"{talk.path}/audit"):
                await routes.call(talk.http, "GET", path)
            if chance.random() < 0.2:
                talks.remove(talk)
                await routes.call(talk.http, "DELETE", talk.path)


async def soak(seconds):
    """Caches take some three minutes to fill, so a run under six reports them as growing."""
    chance, talks, samples, done = random.Random(0), deque(maxlen=1000), [], 0
    async with instance():
        pass  # Compiling takes memory, and a bundle has done it.
    async with instance() as site:
        began = time.monotonic()
        for sample in range(1, SAMPLES + 1):
            cpu, before = site.cpu(), done
            while done == before or time.monotonic() - began < seconds * sample / SAMPLES:
                await _work(site, talks, chance)
                done += 1
                await asyncio.sleep(began + done / JOBS_A_SECOND - time.monotonic())
            row = {"seconds": time.monotonic() - began, "jobs": done}
            row["CPU ms a job"] = (site.cpu() - cpu) / (done - before) * 1000
            samples.append((await site.http.get("/bench/vitals")).json())
            row |= samples[-1]
            if sample == 1:
                print("\nsoak\n" + " ".join(f"{name:>14}" for name in row))
            print(*(f"{v:14.1f}" if type(v) is float else f"{v:14}" for v in row.values()))
    third, last = samples[SAMPLES // 2 : -SAMPLES // 4], samples[-SAMPLES // 4 :]
    rises = {name: max(s[name] for s in last) - max(s[name] for s in third) for name in last[0]}
    return [
        f"soak: {name} rose by {rise:,.1f} in the last quarter"
        for name, rise in rises.items()
        if rise > SLACK.get(name, USUAL_SLACK)
    ]
