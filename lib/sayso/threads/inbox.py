"""Reading the inboxes: what a person may decide, in anyone's thread."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import NamedTuple

from pydantic_core import from_json, to_json

from sayso.errors import NewerFormatError, UnreadableThreadError
from sayso.ids import now
from sayso.messages import Wait
from sayso.principal import Principal
from sayso.stores.base import Entry, Store
from sayso.threads import access, lists, pages
from sayso.threads.journal import Journals
from sayso.threads.keys import newest_first
from sayso.threads.pages import MAX_PAGE, MAX_PAGE_BYTES, NUMBER, SORT_KEY
from sayso.threads.state import Thread
from sayso.threads.views import ApprovalView, View

#: Entries that the person can't act on are passed over, up to this many in one request.
_MAX_ENTRIES_READ = 10_000

#: Builds an approval's view when called. One that is only counted is never built.
LazyView = Callable[[], ApprovalView]


class Inbox(NamedTuple):
    items: list[ApprovalView]
    #: Pass it as `cursor` for the next page. None on the last.
    next: str | None
    #: How many there are from this page on, up to 100.
    total: int


async def read(
    journals: Journals, person: Principal, cursor: str | None, limit: int, *, decided: bool
) -> Inbox:
    """Newest first. One thread's approvals stay on one page, unless they pass its bytes."""
    pages.check_limit(limit)
    after, skip = pages.split_cursor(cursor, rf"({SORT_KEY})?(\.{NUMBER})?")
    page, size, total, rest = list[ApprovalView](), 0, 0, None
    async for sort_key, items in (_voted_on if decided else _by_thread)(journals, person, after):
        if items is None:
            return Inbox(page, rest or after, min(total, MAX_PAGE))
        total += len(items[skip:])
        if rest is None and items and len(page) >= limit:
            rest = after
        for index in range(skip, len(items)):
            if rest is not None:
                break
            size += len(to_json(view := items[index]()))
            if size > MAX_PAGE_BYTES and page:
                rest = f"{after}.{index}"
            else:
                page.append(view)
        if rest is not None and total >= MAX_PAGE:
            break
        after, skip = sort_key, 0
    return Inbox(page, rest, min(total, MAX_PAGE))


async def _by_thread(
    journals: Journals, person: Principal, after: str
) -> AsyncIterator[tuple[str, list[LazyView] | None]]:
    """Each thread's sort key and open approvals. None in their place means too much was read."""
    keys, tenant = journals.keys, person.tenant
    names = {keys.inbox_of(person), keys.many_roles(tenant)}
    names |= {keys.inbox_for(tenant, role) for role in person.roles}
    if person.holds("reviewer"):
        names |= {keys.inbox_for(tenant, "reviewer"), keys.confirmations(tenant)}
    read = 0
    async for sort_key, entries in _merged(journals.store, sorted(names), after):
        if (read := read + 1) > _MAX_ENTRIES_READ:
            yield sort_key, None
        yield sort_key, await _items(journals, person, entries)


async def _voted_on(
    journals: Journals, person: Principal, after: str
) -> AsyncIterator[tuple[str, list[LazyView] | None]]:
    """The approvals that they have voted on, each at the time of their latest vote on it."""
    name = journals.keys.decided_by(*person.identity)
    threads: dict[str, Thread | None] = {}
    async for entry in lists.every_entry(journals.store, name, after=after):
        key, sort_key = lists.parse_sort_key(entry)[1], entry.slot.sort_key
        if key not in threads:
            threads = {key: await _readable(journals, key)}
        items: list[LazyView] = []
        if thread := threads[key]:
            view = View(thread, person)
            for id, ballot in thread.ballots.items():
                vote, wait = ballot.last_vote_of(person), thread.history.find(id)
                is_here = vote is not None and newest_first(vote.at, key) == sort_key
                if is_here and isinstance(wait, Wait) and wait.asks_people:
                    items.append(partial(view.approval, wait))
        yield sort_key, items


async def _merged(
    store: Store, names: list[str], after: str
) -> AsyncIterator[tuple[str, list[Entry]]]:
    """Several inboxes in one order, grouped by thread, which has the same sort key in each."""
    size = MAX_PAGE + 1
    while True:
        read = await asyncio.gather(*(store.entries(name, after, size) for name in names))
        # Past the end of a full read, that list may have entries which haven't been seen.
        end = min((each[-1].slot.sort_key for each in read if len(each) == size), default=None)
        by_key: dict[str, list[Entry]] = {}
        for entry in (entry for each in read for entry in each):
            by_key.setdefault(entry.slot.sort_key, []).append(entry)
        for sort_key in sorted(key for key in by_key if end is None or key <= end):
            yield sort_key, by_key[sort_key]
        if end is None:
            return
        after, size = end, 1_000


async def _items(journals: Journals, person: Principal, entries: list[Entry]) -> list[LazyView]:
    """One thread's approvals, from its inbox entries, or from its journal if those don't say."""
    found: dict[str, LazyView] = {}
    for value in (from_json(entry.value) for entry in entries):
        if isinstance(value, dict) and not any(map(person.holds, value["roles"])):
            continue
        is_inline = isinstance(value, list) and all("format" in item for item in value)
        if person.is_guest or not is_inline:
            return await _items_from_journal(journals, person, lists.parse_sort_key(entries[0])[1])
        for item in value:
            is_open = item["until"] is None or item["until"] > now()
            if is_open and all(id != person.id for _, id in item["not_for"]):
                found[item["view"]["id"]] = item["view"].copy
    return list(found.values())


async def _readable(journals: Journals, key: str) -> Thread | None:
    try:
        return await journals.open(key).refresh()
    except (UnreadableThreadError, NewerFormatError):
        return None


async def _items_from_journal(journals: Journals, person: Principal, key: str) -> list[LazyView]:
    if (thread := await _readable(journals, key)) is None:
        return []
    view = View(thread, person)
    waits = (
        wait for wait in thread.undecided() if wait.asks_people and not wait.has_expired(now())
    )
    return [partial(view.approval, wait) for wait in waits if access.may_vote(thread, person, wait)]
