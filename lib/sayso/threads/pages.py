"""Reading the lists a page at a time: a person's threads, and their inbox."""

import asyncio
import re
from typing import Any, NamedTuple

from pydantic_core import from_json

from sayso.errors import BadRequestError, NewerFormatError, UnreadableThreadError
from sayso.ids import now
from sayso.principal import Principal
from sayso.stores.base import Entry
from sayso.threads import lists
from sayso.threads.journal import Journals

MAX_PAGE = 100


class Page(NamedTuple):
    items: list[dict[str, Any]]
    #: Pass it as `cursor` for the next page. None on the last.
    next: str | None


async def threads_of(journals: Journals, owner: Principal, cursor: str | None, limit: int) -> Page:
    name = journals.keys.threads_of(owner)
    entries = await journals.store.entries(name, _checked(cursor, limit), limit + 1)
    more = entries[limit - 1].slot.sort_key if len(entries) > limit else None
    return Page([from_json(entry.value) for entry in entries[:limit]], more)


async def inbox(journals: Journals, person: Principal, cursor: str | None, limit: int) -> Page:
    """What `person` may decide now, from the newest `limit` threads that have any."""
    store, keys = journals.store, journals.keys
    names = {keys.inbox_of(person), *(keys.inbox_for(person.tenant, role) for role in person.roles)}
    if person.holds("reviewer"):
        names |= {keys.inbox_for(person.tenant, "reviewer"), keys.confirmations(person.tenant)}
    found: dict[str, dict[str, Any]] = {}
    after: str | None = _checked(cursor, limit)
    # Entries that the person can't act on leave a page short. A few more reads fill it.
    for _ in range(5):
        if after is None or len(found) >= limit:
            break
        wanted = limit - len(found)
        read = await asyncio.gather(*(store.entries(n, after, wanted + 1) for n in sorted(names)))
        entries = sorted((entry for each in read for entry in each), key=lambda e: e.slot.sort_key)
        sort_keys = sorted({entry.slot.sort_key for entry in entries})
        after = sort_keys[wanted - 1] if len(sort_keys) > wanted else None
        for entry in entries:
            if after is None or entry.slot.sort_key <= after:
                for item in from_json(entry.value) or await _items_from_journal(journals, entry):
                    is_open = item["until"] is None or item["until"] > now()
                    if is_open and [person.source, person.id] not in item["not_for"]:
                        found[item["view"]["id"]] = item["view"]
    return Page(list(found.values()), after)


async def _items_from_journal(journals: Journals, entry: Entry) -> list[dict[str, Any]]:
    try:
        thread = await journals.open(lists.parse_sort_key(entry)[1]).refresh()
    except (UnreadableThreadError, NewerFormatError):
        return []
    return lists.inboxes(journals.keys, thread, thread.undecided()).get(entry.slot.list_name, [])


def _checked(cursor: str | None, limit: int) -> str:
    if not 1 <= limit <= MAX_PAGE:
        raise BadRequestError(f"`limit` is a whole number from 1 to {MAX_PAGE}.")
    if cursor and not re.fullmatch(r"[\w:-]{1,80}", cursor, re.ASCII):
        raise BadRequestError("`cursor` must be the `next` of the page before.")
    return cursor or ""
