"""Going through many threads: in flat memory, a few at once, and within an invocation's time."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import TypeVar

from sayso import invocation
from sayso.stores.base import Entry, Store
from sayso.threads.lists import chunks_of

AT_ONCE = 16

#: Called with the number of threads that are done so far.
Progress = Callable[[int], object]

Item = TypeVar("Item")
Result = TypeVar("Result")


async def each_of(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item]) -> list[Result]:
    """Do `work` for all the items at once. An error is raised only when all have ended."""
    tasks = [asyncio.ensure_future(work(item)) for item in items]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def visit(
    store: Store, name: str, work: Callable[[Entry], Awaitable[Result]]
) -> AsyncGenerator[list[Result], None]:
    """Do `work` for each entry of a list, AT_ONCE at a time, and yield each group's results."""
    async for entries in chunks_of(store, name, size=AT_ONCE * 32):
        for start in range(0, len(entries), AT_ONCE):
            yield await each_of(work, entries[start : start + AT_ONCE])


def is_late(share: float) -> bool:
    """Whether this much of the invocation's time has gone. A command has no limit."""
    called = invocation.current()
    return called is not None and called.share_used > share
