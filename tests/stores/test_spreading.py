import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.errors import StoreError
from sayso.stores.base import ways_of, wide
from sayso.stores.memory import MemoryStore
from sayso.stores.spreading import READS_AT_ONCE, merged, shard_of
from tests.stores.journals import entry


class Shards(MemoryStore):
    """A wide list, and a count of what is read from it."""

    def __init__(self, entries):
        super().__init__()
        self.requests = self.items = 0
        for slot, value in entries:
            self.lists.setdefault(shard_of(slot), {})[slot.sort_key] = value

    async def entries(self, *arguments):
        found = await super().entries(*arguments)
        self.requests += 1
        self.items += len(found)
        return found


def listed(name, numbers):
    return [entry(f"{number:09}", list_name=name) for number in sorted(numbers)]


@given(st.integers(1, 9), st.sets(st.integers(0, 300)), st.integers(0, 300), st.integers(0, 60))
def test_shards_merge_into_the_list(ways, numbers, after, limit):
    name = wide("list", ways)
    found = merged(name, f"{after:09}", limit, Shards(listed(name, numbers)).entries)
    assert asyncio.run(found) == listed(name, (n for n in numbers if n > after))[:limit]


@pytest.mark.parametrize("ways", [32, 64])
@pytest.mark.parametrize("limit", [1, 100, 1000, 10_000])
async def test_little_more_than_the_limit_is_read(ways, limit):
    name = wide("list", ways)
    entries = listed(name, random.Random(0).sample(range(10**9), 15_000))
    shards = Shards(entries)
    assert await merged(name, "", limit, shards.entries) == entries[:limit]
    assert shards.items <= 1.25 * limit + 2 * ways
    assert shards.requests <= 3 * ways


async def test_a_list_that_fell_into_one_shard_takes_few_rounds():
    name = wide("list", 64)
    entries = [it for it in listed(name, range(70_000)) if shard_of(it.slot).endswith("#7")]
    shards = Shards(entries)
    assert await merged(name, "", 1000, shards.entries) == entries[:1000]
    assert shards.requests <= 64 + 10


async def test_shards_are_read_side_by_side_and_a_failure_ends_the_rest():
    started = []

    async def read(shard, after, limit):
        started.append(shard)
        await asyncio.sleep(0 if shard.endswith("#0") else 60)
        raise StoreError("Down.")

    with pytest.raises(StoreError):
        await merged(wide("list", 64), "", 100, read)
    await asyncio.sleep(0.01)
    assert READS_AT_ONCE <= len(started) <= READS_AT_ONCE + 1
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_only_a_wide_name_is_spread():
    assert [ways_of(name) for name in (wide("a", 64), "a", "a.x0", "a.x8:b")] == [64, 1, 1, 1]
    with pytest.raises(ValueError, match="1 to 999"):
        wide("a", 0)
