"""What each store's maker would bill for a cycle, and for each minute that a turn runs.

    python -m tests.bench.billing [STORE ...]

A cycle is a pause and its resume, on a warm instance. A running turn looks for a Stop, and renews
its lease. Its minutes are skipped through, not waited for.

Upstash bills each command, those inside a script too: Redis counts them here. DynamoDB's units are
worked out from the requests, by AWS's rules. The others have no unit, so their requests are shown.
"""

import asyncio
import json
import sys
from collections import Counter
from contextlib import aclosing
from math import ceil

import redis

import sayso as ai
from sayso.testing import ScriptedModel, call
from tests.bench.clock import skipping
from tests.stores.workload import ADA, instance_on, item_size
from tests.support.chat import make_app
from tests.support.desk import Alarms
from tests.support.stores import KINDS, fresh_store

UNBILLED = {"auth", "client", "config", "hello", "info", "ping", "select"}


def redis_commands(backend):
    with redis.Redis.from_url(backend.redis_url, protocol=2) as server:
        stats = server.info("commandstats")
    calls = {name.removeprefix("cmdstat_"): stat["calls"] for name, stat in stats.items()}
    return Counter(
        commands=sum(n for name, n in calls.items() if name.split("|")[0] not in UNBILLED)
    )


def dynamodb_units(backend):
    """A write costs a unit for each KB of its item, and a read one for each 4 KB of its items."""
    units, sizes = Counter(), {}

    def write_units(action):
        named = action.get("Item") or action["Key"]
        key = named["pk"]["S"], named["sk"]["S"]
        before, sizes[key] = sizes.get(key, 0), item_size(action.get("Item", {}))
        return ceil(max(before, sizes[key], 1) / 1024)

    for request, reply in backend.traffic.served:
        sent, answer = json.loads(request.body), json.loads(reply.partition(b"\r\n\r\n")[2])
        if request.operation == "TransactWriteItems":
            actions = [action for step in sent["TransactItems"] for action in step.values()]
            units["write units"] += 2 * sum(map(write_units, actions))
        elif request.operation == "BatchWriteItem":
            (steps,) = sent["RequestItems"].values()
            units["write units"] += sum(write_units(step["DeleteRequest"]) for step in steps)
        else:
            items = answer.get("Items", [answer.get("Item", {})])
            units["read units"] += ceil(max(sum(map(item_size, items)), 1) / 4096)
    return units


def billed(backend):
    """The units so far. Subtract one reading from a later one."""
    meter = {"dynamodb": dynamodb_units, "kv": redis_commands, "redis": redis_commands}
    units = meter[backend.kind](backend) if backend.kind in meter else Counter()
    return Counter(requests=backend.traffic.requests) + units


async def cycle(backend, instance, thread):
    before = billed(backend)
    await instance.resume(thread, await instance.pause(thread))
    return billed(backend) - before


async def running_minute(backend, store):
    bills = []

    @ai.tool(timeout=600)
    async def work():
        for _ in range(2):
            for _ in range(240):
                await skip(0.25)
            bills.append(billed(backend))

    app = make_app(
        ai.Agent([work]), ScriptedModel([call("work"), "Done."]), store=store, waker=Alarms()
    )
    with skipping(pause=0.02) as skip:
        await app.threads.send(ADA, "running", "Work")
    return bills[1] - bills[0]


async def measure(kind):
    with fresh_store(kind) as backend:
        instance = instance_on(backend)
        async with aclosing(instance.store) as store:
            await cycle(backend, instance, "warms up")
            return {
                "a thread's first cycle": await cycle(backend, instance, "thread"),
                "a later cycle": await cycle(backend, instance, "thread"),
                "a running minute": await running_minute(backend, store),
            }


async def main(kinds):
    for kind in kinds:
        for what, bill in (await measure(kind)).items():
            print(f"{kind:10}{what:24}", ", ".join(f"{unit}: {n}" for unit, n in bill.items()))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or KINDS))
