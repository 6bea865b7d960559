"""The lists that a thread is on.

A thread's entries are a pure function of its state, and change in the same write as its journal,
so no crash can hide it from a list. docs/format.md has every list.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any

from pydantic_core import from_json, to_json

from sayso.ids import iso
from sayso.messages import Wait
from sayso.principal import EVERY_ROLE, Principal
from sayso.stores.base import MAX_ENTRIES_A_READ, Entry, Slot, Store
from sayso.threads import format1, owing
from sayso.threads.keys import Keys, newest_first, oldest_first
from sayso.threads.records import FORMAT, Mark
from sayso.threads.state import Thread
from sayso.threads.views import View

#: An inbox's entry that would be larger than these is `null`, and its thread is read instead.
_MAX_INLINE, _INLINE_BYTES = 8, 16_000
_MAX_ROLES = 16
_ENTRIES_A_READ = 200


def entries_of(keys: Keys, key: str, thread: Thread) -> dict[Slot, bytes]:
    if thread.format == 1:
        return dict.fromkeys(format1.slots_of(keys, key, thread), b"")
    listed = {}
    if thread.head.position:
        listed[Slot(keys.used, oldest_first(thread.used_since, key))] = b""
    if (due := owing.due_time(thread)) is not None:
        listed[Slot(keys.due, oldest_first(due, key))] = b""
    if thread.marked < len(thread.marks):
        listed[format1.used_slot(keys, key, thread)] = b""  # So the backfill goes on with it.
    if (owner := thread.last_owner) and thread.is_metered and thread.spent.tokens:
        day, tokens = thread.spent
        listed[Slot(keys.spent_by(owner), f"{day:06d}:{key}")] = b"%d" % tokens
    if thread.id is None:
        if thread.deleted:
            listed[
                Slot(keys.deleted_of(owner) if owner else keys.ownerless, oldest_first(0, key))
            ] = b""
        return listed
    summary = {"id": thread.id, "title": thread.title, "updated_at": iso(thread.prompted_at)}
    own_slot = Slot(keys.threads_of(thread.owner), newest_first(thread.prompted_at, key))
    listed[own_slot] = to_json(summary)
    if asked := [wait for wait in thread.undecided() if wait.asks_people]:
        sort_key = newest_first(asked[-1].asked_at, key)
        listed |= {Slot(name, sort_key): value for name, value in _inboxes(keys, thread, asked)}
    return listed


def entry_of(keys: Keys, key: str, owner: Principal, mark: Mark) -> Entry:
    if mark.voter:
        return Entry(
            Slot(keys.decided_by(owner.tenant, *mark.voter), newest_first(mark.at, key)), b""
        )
    if mark.usage:
        slot = Slot(keys.usage(owner.tenant), f"{oldest_first(mark.at, key)}:{mark.position}")
        return Entry(slot, to_json([owner.source, owner.id, mark.usage]))
    return Entry(Slot(keys.audit(owner.tenant), oldest_first(mark.at, key)), iso(mark.at).encode())


def _inboxes(keys: Keys, thread: Thread, asked: list[Wait]) -> Iterator[tuple[str, bytes]]:
    """One entry for each audience, and few audiences, keeps a write within a transaction."""
    owner, by_role = thread.owner, defaultdict[str | None, list[Wait]](list)
    for wait in asked:
        by_role[wait.role and wait.role.casefold()].append(wait)
    audiences = [([keys.inbox_of(owner), keys.confirmations(owner.tenant)], by_role.pop(None, []))]
    if len(by_role) > _MAX_ROLES:
        yield keys.many_roles(owner.tenant), _inline({"roles": sorted(filter(None, by_role))})
    elif by_role:
        audiences += [([keys.inbox_for(owner.tenant, r or "")], own) for r, own in by_role.items()]
        audiences += [([keys.inbox_for(owner.tenant, EVERY_ROLE)], [w for w in asked if w.role])]
    view = View(thread, None)
    for names, waits in (audience for audience in audiences if audience[1]):
        is_few = len(waits) <= _MAX_INLINE
        value = _inline([_inbox_item(view, wait) for wait in waits] if is_few else None)
        yield from ((name, value) for name in names)


def _inline(items: object) -> bytes:
    return value if len(value := to_json(items)) <= _INLINE_BYTES else b"null"


def _inbox_item(view: View, wait: Wait) -> dict[str, Any]:
    barred = [vote.cast.by for vote in view.thread.ballot(wait).votes]
    barred += [view.thread.owner] if wait.role else []
    return {
        "format": FORMAT,
        "view": view.approval(wait),
        "until": wait.expires_at,
        "not_for": [[person.source, person.id] for person in barred],
    }


def parse_sort_key(entry: Entry) -> tuple[int, str]:
    """The number that an entry is sorted by, and its thread's key."""
    number, _, key = entry.slot.sort_key.partition(":")
    return int(number), key


async def chunks_of(
    store: Store, name: str, after: str = "", before: str = "~", size: int = MAX_ENTRIES_A_READ
) -> AsyncGenerator[list[Entry], None]:
    """A list's entries between two sort keys, `size` at a time. `~` sorts after every key."""
    while True:
        read = await store.entries(name, after, size)
        if entries := [entry for entry in read if entry.slot.sort_key < before]:
            yield entries
        if len(entries) < size:
            return
        after = entries[-1].slot.sort_key


async def every_entry(
    store: Store, name: str, prefix: str = "", *, after: str = ""
) -> AsyncIterator[Entry]:
    """Those whose sort keys are longer than `prefix`, and begin with it."""
    async for chunk in chunks_of(store, name, max(after, prefix), f"{prefix}~", _ENTRIES_A_READ):
        for entry in chunk:
            yield entry


async def has_entries(store: Store, *names: str) -> bool:
    return any([await store.entries(name, "", 1) for name in names])


async def search_for(store: Store, keys: Keys, key: str, owner: Principal | None) -> list[Slot]:
    """A thread's entries, found the slow way, for when its state can't be read."""
    names, slots = [keys.due, keys.used, format1.due(keys), format1.used(keys)], []
    if owner:
        names += [keys.threads_of(owner), keys.inbox_of(owner), keys.confirmations(owner.tenant)]
        names += [keys.many_roles(owner.tenant), keys.deleted_of(owner), keys.spent_by(owner)]
        names += [keys.inbox_for(owner.tenant, role) for role in ("reviewer", EVERY_ROLE)]
    for name in names:
        async for entry in every_entry(store, name):
            if parse_sort_key(entry)[1] == key:
                slots.append(entry.slot)
                items = from_json(entry.value or b"null")
                if owner and isinstance(items, list):
                    roles = filter(None, (item["view"]["role"] for item in items))
                    named = (keys.inbox_for(owner.tenant, role) for role in roles)
                    slots += [Slot(inbox, entry.slot.sort_key) for inbox in named]
    return slots
