"""What each store's maker would bill for one cycle, a pause and its resume, and for one poll.

    python -m tests.bench.billing [STORE ...]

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

from tests.stores.workload import instance_on, item_size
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


async def measure(kind):
    with fresh_store(kind) as backend:
        instance = instance_on(backend)
        async with aclosing(instance.store) as store:
            await instance.resume("warms up", await instance.pause("warms up"))
            head = (await store.read("quiet")).head
            start = billed(backend)
            await instance.resume("thread", await instance.pause("thread"))
            after_cycle = billed(backend)
            await store.poll("quiet", head)
            return after_cycle - start, billed(backend) - after_cycle


async def main(kinds):
    print(f"{'store':9} {'a cycle, warm':46} a poll")
    for kind in kinds:
        bills = await measure(kind)
        cycle, poll = (", ".join(f"{unit}: {n}" for unit, n in bill.items()) for bill in bills)
        print(f"{kind:9} {cycle:46} {poll}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or KINDS))
