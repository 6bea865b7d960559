"""The audit trail across threads, a page at a time."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from pydantic_core import to_json

from sayso.errors import NewerFormatError, UnreadableThreadError, logger
from sayso.ids import iso
from sayso.principal import Principal
from sayso.stores.base import Head
from sayso.threads import audit
from sayso.threads.audit import AuditEntry
from sayso.threads.journal import Journals
from sayso.threads.lists import every_entry, parse_sort_key
from sayso.threads.pages import MAX_PAGE_BYTES, Page, Span, split_cursor
from sayso.threads.records import Batch

MAX_ENTRIES = 10_000

_MARKS_A_READ = 100
#: A page ends after this many threads or marks, even if it is short.
_MAX_LOOKED_AT = 5_000
_CACHED_TRAILS = 16

#: Where a group of entries ends, as a cursor, and those entries.
Group = tuple[str, list[AuditEntry]]


class _Trail(NamedTuple):
    head: Head
    by_time: dict[str, list[AuditEntry]]


class Trails:
    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        #: A long thread has entries on page after page.
        self._recent: OrderedDict[str, _Trail] = OrderedDict()

    async def page(
        self,
        tenant: str | None,
        owner: Principal | None,
        span: Span,
        cursor: str | None,
        limit: int,
    ) -> Page[AuditEntry]:
        """In order of time. One person's are thread by thread."""
        after, skip = split_cursor(cursor, limit, MAX_ENTRIES)
        groups = self._of(owner, span, after) if owner else self._in(tenant, span, after)
        page, size, looked_at = list[AuditEntry](), 0, 0
        async with aclosing(groups):
            async for end, entries in groups:
                for index, entry in enumerate(entries[skip:], skip):
                    size += len(to_json(entry))
                    if page and (len(page) >= limit or size > MAX_PAGE_BYTES):
                        return Page(page, f"{after}.{index}")
                    page.append(entry)
                after, skip, looked_at = end, 0, looked_at + 1
                if looked_at >= _MAX_LOOKED_AT:
                    return Page(page, after)
        return Page(page, None)

    async def _in(self, tenant: str | None, span: Span, after: str) -> AsyncGenerator[Group, None]:
        store, name = self._journals.store, self._journals.keys.audit(tenant)
        after = max(after, span.first_sort_key)
        while read := await store.entries(name, after, _MARKS_A_READ):
            marks = [mark for mark in read if mark.slot.sort_key < span.end_sort_key]
            keys = list({parse_sort_key(mark)[1] for mark in marks})
            trails = dict(zip(keys, await asyncio.gather(*map(self._trail, keys)), strict=True))
            for mark in marks:
                after = mark.slot.sort_key
                yield after, trails[parse_sort_key(mark)[1]].get(mark.value.decode(), [])
            if len(marks) < _MARKS_A_READ:
                return

    async def _of(self, owner: Principal, span: Span, after: str) -> AsyncGenerator[Group, None]:
        keys, (since, until) = self._journals.keys, map(iso, span)
        for letter, name in (("a", keys.threads_of(owner)), ("b", keys.deleted_of(owner))):
            if letter < after[:1]:
                continue
            start = after[1:] if after.startswith(letter) else ""
            async for listed in every_entry(self._journals.store, name, after=start):
                trail = await self._trail(parse_sort_key(listed)[1])
                entries = [e for at, each in trail.items() if since <= at < until for e in each]
                yield f"{letter}{listed.slot.sort_key}", entries

    async def _trail(self, key: str) -> dict[str, list[AuditEntry]]:
        known, store = self._recent.pop(key, None), self._journals.store
        try:
            if not known or (await store.read(key, known.head.position)).head != known.head:
                known = _trail_of(await self._journals.open(key).batches())
        except (UnreadableThreadError, NewerFormatError) as error:
            logger.error("The audit trail leaves out the thread %s: %s", key, error.message)
            return {}
        self._recent[key] = known
        if len(self._recent) > _CACHED_TRAILS:
            self._recent.popitem(last=False)
        return known.by_time


def _trail_of(batches: list[tuple[int, Batch]]) -> _Trail:
    """A thread that format 1 deleted no longer says whose it was, and is left out."""
    thread, entries = audit.fold(batches)
    trail = _Trail(thread.head, defaultdict(list))
    if owner := thread.last_owner:
        whose = {"owner": owner.id, "owner_source": owner.source, "thread_id": thread.last_id}
        for entry in entries:
            trail.by_time[entry["at"]].append({**entry, **whose})
    return trail
