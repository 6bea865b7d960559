"""Going through many threads: in flat memory, a few at once, and within an invocation's time."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import TypeVar

from sayso import invocation
from sayso.errors import BadRequestError
from sayso.stores.base import Entry, Store

AT_ONCE = 16
#: The most that a store gives.
ENTRIES_A_READ = 10_000
#: A time and a thread's key, as a pattern.
SORT_KEY = r"\d{14}:[\w-]{8}:[\w-]{20}"

#: Told how many threads are done so far.
Progress = Callable[[int], object]

Item = TypeVar("Item")
Result = TypeVar("Result")


async def stretches(
    store: Store, name: str, after: str = "", before: str = "~", size: int = ENTRIES_A_READ
) -> AsyncGenerator[list[Entry], None]:
    """A list's entries between two sort keys, `size` at a time."""
    while True:
        read = await store.entries(name, after, size)
        if entries := [entry for entry in read if entry.slot.sort_key < before]:
            yield entries
        if len(entries) < size:
            return
        after = entries[-1].slot.sort_key


async def each_of(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item]) -> list[Result]:
    """Side by side. If one fails, the others end before its error is raised."""
    tasks = [asyncio.ensure_future(work(item)) for item in items]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def visit(
    store: Store, name: str, work: Callable[[Entry], Awaitable[Result]]
) -> AsyncGenerator[list[Result], None]:
    """Do `work` for each entry of a list, a few at once, and give the results of each few."""
    async for entries in stretches(store, name, size=AT_ONCE * 32):
        for start in range(0, len(entries), AT_ONCE):
            yield await each_of(work, entries[start : start + AT_ONCE])


def is_late(share: float) -> bool:
    """Whether this much of the invocation's time has gone. A command has no limit."""
    called = invocation.current()
    return called is not None and called.share_used > share


def check_cursor(cursor: str | None, form: str) -> None:
    """Another list's cursor, or part of one, would give a wrong page without a word."""
    if (given := (cursor or "").strip()) and not re.fullmatch(form, given):
        raise BadRequestError("`cursor` must be the `next` of the page before.")
