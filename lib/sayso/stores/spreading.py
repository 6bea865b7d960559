"""A wide list, kept as several shards: plain lists that share its entries by a hash."""

import asyncio
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from functools import lru_cache
from math import isqrt
from zlib import crc32

from sayso.stores.base import Entry, Slot, ways_of

#: `Store.entries`, for one shard.
ReadShard = Callable[[str, str, int], Awaitable[list[Entry]]]

#: Half of a store's threads, so that appends don't wait behind the reading of one list.
READS_AT_ONCE = 16


def shard_of(slot: Slot) -> str:
    shards = _shards(slot.list_name)
    return shards[crc32(slot.sort_key.encode()) % len(shards)]


async def merged(list_name: str, after: str, limit: int, read: ReadShard) -> list[Entry]:
    """A list's first entries. Each shard gives a small share, and more only if it may matter."""
    first: list[Entry] = []
    # The shards that may have more, each with the last sort key that it gave.
    cursors = dict.fromkeys(_shards(list_name), after)
    reading = asyncio.Semaphore(READS_AT_ONCE)

    async def take(shard: str, count: int) -> None:
        async with reading:
            entries = await read(shard, cursors.pop(shard), count)
        first.extend(Entry(Slot(list_name, slot.sort_key), value) for slot, value in entries)
        if len(entries) == count:
            cursors[shard] = entries[-1].slot.sort_key

    def places_after(sort_key: str) -> int:
        return limit - bisect_right(first, sort_key, key=lambda entry: entry.slot.sort_key)

    # A shard's part of the first entries differs from the mean by about the mean's square root.
    mean = limit // len(cursors)
    share, next_share = mean + 1, isqrt(mean) + 1
    while wanted := {shard: n for shard, key in cursors.items() if (n := places_after(key))}:
        reads = [asyncio.create_task(take(shard, min(share, n))) for shard, n in wanted.items()]
        try:
            await asyncio.gather(*reads)
        finally:
            for task in reads:
                task.cancel()
        first.sort()
        del first[limit:]
        share, next_share = next_share, next_share * 2
    return first


@lru_cache(maxsize=256)
def _shards(list_name: str) -> tuple[str, ...]:
    """No list's own name has a `#`."""
    ways = ways_of(list_name)
    return tuple(f"{list_name}#{number}" for number in range(ways)) if ways > 1 else (list_name,)
