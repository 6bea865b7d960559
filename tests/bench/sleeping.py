"""What threads cost a server while they sleep for a day, beside a server that has none.

    python -m tests.bench.sleeping [THREADS]

The server's clock is run through an hour, and then to the sleeps' end. Memory is what Python holds
after the hour, over what it held before the threads began. Recent threads stay cached, to a bound.
"""

import asyncio
import gc
import logging
import sys
import tracemalloc

import sayso as ai
import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from sayso.stores import open_store
from sayso.threads.timers import SWEEP_SECONDS
from tests.bench.clock import skipping
from tests.support.chat import make_app
from tests.support.desk import DAY, follow_script, until
from tests.support.stores import Counted, fresh_store


async def measure(count, url, skip):
    woken = []

    @ai.tool(reentrant=True)
    async def remind(ctx: ai.ToolContext):
        await ctx.sleep(DAY)
        woken.append(ctx.thread_id)

    model, store = ai.testing.ScriptedModel(follow_script), Counted(open_store(url))
    threads = make_app(ai.Agent([remind]), model, store=store).threads
    await threads.send(ai.Principal("warms up"), "t", "Hello")
    gc.collect()
    tracemalloc.start()
    for number in range(count):
        await threads.send(ai.Principal(f"person {number % 100}"), str(number), "remind()")
        model.requests.clear()
        store.traffic.reset()
    for _ in range(int(3600 / SWEEP_SECONDS)):
        await skip(SWEEP_SECONDS)
    gc.collect()
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    loop = asyncio.get_running_loop()
    timers = sum(not timer.cancelled() for timer in loop._scheduled)
    asleep = store.traffic.requests, timers, len(asyncio.all_tasks()) - 1, f"{megabytes:.1f}"
    await skip(DAY)
    await until(lambda: len(woken) >= count, seconds=1800)
    await threads.aclose()
    assert len(set(woken)) == len(woken)
    print(*(f"{figure:>16}" for figure in (count, *asleep, len(woken))))


async def main(count):
    logging.getLogger("sayso.turn").setLevel(logging.WARNING)
    columns = ("threads", "requests an hour", "timers", "tasks", "MB held", "then woken")
    print(*(f"{column:>16}" for column in columns))
    with skipping(pause=0.1) as skip:
        for each in (0, count // 10, count):
            with fresh_store("sqlite") as backend:
                await measure(each, backend.url, skip)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
