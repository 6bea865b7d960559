"""The audit trail across threads, a page at a time.

A list says which threads to look at, and the entries are then read from their journals.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from pydantic_core import to_json

from sayso.cache import Cache
from sayso.errors import NewerFormatError, UnreadableThreadError, logger
from sayso.ids import iso
from sayso.principal import Principal
from sayso.stores.base import Head
from sayso.threads import audit, pages
from sayso.threads.audit import AuditEntry
from sayso.threads.bulk import AT_ONCE, each_of, is_late
from sayso.threads.journal import Journals
from sayso.threads.lists import chunks_of, parse_sort_key
from sayso.threads.pages import MAX_PAGE_BYTES, NUMBER, SORT_KEY, Page, Span
from sayso.threads.records import Batch

MAX_ENTRIES = 10_000

#: A page ends after this many places, even if it is short.
_MAX_PLACES = 5_000
#: A thread with this many batches is kept folded, since it has entries on page after page.
_LONG_THREAD = 50
_CACHED_BYTES = 16_000_000

#: Stands for the time in the name of a place that holds all of a thread's entries.
_ALL = "0" * 14
#: The forms of a cursor: in a tenant's trail, and in one person's.
_IN_TIME = rf"(?!{_ALL}){SORT_KEY}\.{NUMBER}"
_BY_THREAD = rf"(?={_ALL}){SORT_KEY}\.{NUMBER}"


class _Place(NamedTuple):
    """Some of one thread's entries. A cursor names a place, and how many of those were sent."""

    name: str
    key: str
    #: Only the entries made at this time. None for all of them.
    at: str | None = None


class _Trail(NamedTuple):
    head: Head
    by_time: dict[str, list[AuditEntry]]
    size: int


class Trails:
    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._long: Cache[_Trail] = Cache(max_bytes=_CACHED_BYTES)

    async def page(
        self,
        tenant: str | None,
        owner: Principal | None,
        span: Span,
        cursor: str | None,
        limit: int,
    ) -> Page[AuditEntry]:
        """A tenant's entries in order of time, or one owner's thread by thread."""
        pages.check_limit(limit, MAX_ENTRIES)
        first, sent = pages.split_cursor(cursor, _BY_THREAD if owner else _IN_TIME)
        places = (
            self._places_of(owner, first) if owner else self._places_in(tenant, span, first, limit)
        )
        page, size, looked_at = list[AuditEntry](), 0, 0
        async with aclosing(places), aclosing(self._entries(places, span)) as found:
            async for name, entries in found:
                if looked_at >= _MAX_PLACES or (looked_at and is_late(0.5)):
                    return Page(page, f"{name}.0")
                looked_at += 1
                for index in range(sent if name == first else 0, len(entries)):
                    size += len(to_json(entries[index]))
                    if page and (len(page) >= limit or size > MAX_PAGE_BYTES):
                        return Page(page, f"{name}.{index}")
                    page.append(entries[index])
        return Page(page, None)

    async def _places_in(
        self, tenant: str | None, span: Span, first: str, limit: int
    ) -> AsyncGenerator[list[_Place], None]:
        store, name = self._journals.store, self._journals.keys.audit(tenant)
        # The read starts after a key, so shorten `first` to have it included.
        after, size = max(first[:-1], span.first_sort_key), min(max(limit + 1, 100), 1_000)
        async for marks in chunks_of(store, name, after, span.end_sort_key, size):
            yield [
                _Place(mark.slot.sort_key, parse_sort_key(mark)[1], mark.value.decode())
                for mark in marks
                if mark.slot.sort_key >= first
            ]

    async def _places_of(self, owner: Principal, first: str) -> AsyncGenerator[list[_Place], None]:
        """In the order of their keys, since a thread moves on its lists when it is used."""
        keys, places = self._journals.keys, list[_Place]()
        for name in (keys.threads_of(owner), keys.deleted_of(owner)):
            async for listed in chunks_of(self._journals.store, name):
                found = (_Place(f"{_ALL}:{key}", key) for _, key in map(parse_sort_key, listed))
                wanted = {*places, *(place for place in found if place.name >= first)}
                places = sorted(wanted)[: _MAX_PLACES + 1]
        yield places

    async def _entries(
        self, places: AsyncGenerator[list[_Place], None], span: Span
    ) -> AsyncGenerator[tuple[str, list[AuditEntry]], None]:
        since, until = map(iso, span)
        async for chunk in places:
            for group, keys in _groups(chunk):
                trails = dict(zip(keys, await each_of(self._trail, keys), strict=True))
                for name, key, at in group:
                    if isinstance(trail := trails[key], str):
                        yield name, [{"at": at, "event": "unreadable", "key": key, "reason": trail}]
                    else:
                        times = [at] if at else [t for t in trail.by_time if since <= t < until]
                        yield name, [entry for t in times for entry in trail.by_time.get(t, ())]

    async def _trail(self, key: str) -> _Trail | str:
        """A thread's trail, or why it can't be read."""
        trail, store = self._long.get(key), self._journals.store
        try:
            if not trail or (await store.read(key, trail.head.position)).head != trail.head:
                trail = _trail_of(await self._journals.open(key).batches())
        except (UnreadableThreadError, NewerFormatError) as error:
            logger.error("The audit trail lacks the thread %s: %s", key, error.message)
            return error.message
        if trail.head.position >= _LONG_THREAD:
            self._long.put(key, trail, trail.size)
        else:
            self._long.drop(key)
        return trail


def _groups(places: Sequence[_Place]) -> Iterator[tuple[Sequence[_Place], list[str]]]:
    """Split places into runs that span at most AT_ONCE threads, each with those threads' keys."""
    start, keys = 0, list[str]()
    for at, place in enumerate(places):
        if place.key not in keys:
            if len(keys) == AT_ONCE:
                yield places[start:at], keys
                start, keys = at, []
            keys.append(place.key)
    yield places[start:], keys


def _trail_of(batches: list[tuple[int, Batch]]) -> _Trail:
    """A thread that format 1 deleted no longer says whose it was, and is left out."""
    thread, entries = audit.fold(batches)
    by_time = defaultdict[str, list[AuditEntry]](list)
    if owner := thread.last_owner:
        whose = {"owner": owner.id, "owner_source": owner.source, "thread_id": thread.last_id}
        for entry in entries:
            by_time[entry["at"]].append({**entry, **whose})
    return _Trail(thread.head, by_time, 1_000 + len(to_json(by_time)))
