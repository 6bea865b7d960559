"""The busiest DynamoDB partition's share of an app's writes, and the turns a second that allows.

    python -m tests.bench.partitions [JOBS]

The DynamoDB store builds each transaction, and its units are counted by AWS's rules: two for each
KB of each item. One partition key takes 1,000 a second. A thousand people share one tenant. A
pause and its resume are two turns.
"""

import asyncio
import logging
import re
import sys
from collections import Counter
from math import ceil

import sayso as ai
import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from sayso.stores.dynamodb import DynamoStore
from sayso.stores.memory import MemoryStore
from sayso.stores.threaded import Append
from tests.support.desk import REFUND, Desk

PARTITION_UNITS = 1000
#: Each one's prompt, the rule of its refund, and the role of whoever votes in the owner's place.
JOBS = {
    "an answer": ("Hello", None, None),
    "a free call": ("lookup()", None, None),
    "a confirmation": (REFUND, True, None),
    "a role's approval": (REFUND, ai.Approval(role="finance", expires_in=3600), "finance"),
}


class Metered(MemoryStore):
    """Also stands in for the table of a DynamoDB store, which is given the same appends."""

    def __init__(self):
        super().__init__()
        self.units, self._sizes = Counter(), {}
        self._dynamodb = DynamoStore("table")
        self._dynamodb._table = self

    async def append(self, *append):
        return await super().append(*append) and self._dynamodb._append(Append(*append))

    def transact(self, steps):
        for _, step in steps:
            named = step.get("Item") or step["Key"]
            key = named["pk"]["S"], named["sk"]["S"]
            before, self._sizes[key] = self._sizes.get(key, 0), size_of(step.get("Item", {}))
            self.units[key[0]] += 2 * ceil(max(before, self._sizes[key], 1) / 1024)
        return True


def size_of(item):
    """Its names and values, which are bytes or ASCII."""
    return sum(len(name) + len(*typed.values()) for name, typed in item.items())


async def measure(name, jobs):
    desk, store, turns = Desk(), Metered(), 0
    prompt, desk.rule, role = JOBS[name]
    threads = desk.start(store=store).threads
    for number in range(jobs):
        owner = ai.Principal(f"person {number % 1000}")
        voter = ai.Principal(f"staff {number % 1000}", [role]) if role else owner
        reply = await threads.send(owner, str(number), prompt)
        for approval in reply.approvals:
            await threads.decide(voter, approval["id"], granted=True)
        turns += 1 + len(reply.approvals)
        desk.model.requests.clear()
    ((busiest, units),) = store.units.most_common(1)
    total = store.units.total()
    figures = (
        f"{total / turns:.1f}",
        f"{units / total:.2%}",
        f"{PARTITION_UNITS * turns / units:,.0f}",
    )
    print(
        f"{name:18}", *(f"{figure:>14}" for figure in figures), f"  {re.split('[:.#]', busiest)[2]}"
    )


async def main(jobs):
    logging.getLogger("sayso.turn").setLevel(logging.WARNING)
    columns = ("units a turn", "busiest share", "turns a second")
    print(" " * 18, *(f"{column:>14}" for column in columns), "  its list")
    for name in JOBS:
        await measure(name, jobs)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
