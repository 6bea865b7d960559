"""Erasing a person."""

from contextlib import aclosing, suppress
from typing import TypedDict

from sayso.errors import UnreadableThreadError
from sayso.ids import new_id
from sayso.principal import Principal
from sayso.stores.base import EMPTY, Entry
from sayso.threads.bulk import Progress, is_late, visit
from sayso.threads.deleting import finish_deleting
from sayso.threads.journal import Journals
from sayso.threads.lists import has_entries, parse_sort_key
from sayso.threads.plans import deleting as plans
from sayso.threads.records import Deleted
from sayso.threads.turns import Turns


class Erasure(TypedDict):
    #: How many threads were removed, deleted ones included.
    erased: int
    #: Time ran out. Ask again.
    more: bool


async def erase(turns: Turns, person: Principal, by: Principal, progress: Progress) -> Erasure:
    """Remove their threads whole. It can be interrupted and repeated."""
    journals, done = turns.journals, 0
    await _refuse_if_acting(turns, person)
    if await is_known(journals, person):
        await _record(journals, person, by)
    # A thread that is used meanwhile moves in its list and may be missed, so go on until empty.
    while await has_entries(journals.store, *_lists_of(journals, person)):
        for name in _lists_of(journals, person):
            removing = visit(journals.store, name, lambda entry: remove(turns, entry, person))
            async with aclosing(removing):
                async for removed in removing:
                    progress(done := done + len(removed))
                    if is_late(0.8):
                        return {"erased": done, "more": True}
    await journals.shelf.erase_all(person)
    return {"erased": done, "more": False}


async def is_known(journals: Journals, person: Principal) -> bool:
    """Deleted threads leave audit entries, and a message that failed may leave its attachment."""
    names = (*_lists_of(journals, person), journals.keys.values_of(person))
    return await has_entries(journals.store, *names)


async def remove(turns: Turns, listed: Entry, owner: Principal | None) -> None:
    """Take a thread out of the store whole."""
    journal = await turns.open(parse_sort_key(listed)[1])
    try:
        await journal.commit(lambda write: plans.erase(write, owner))
    except UnreadableThreadError:
        await journal.bury_damaged(owner, lambda batches, at: Deleted(whole=True))
    await finish_deleting(journal)
    # If the store had lost the journal, its list entry is still there, with the thread's title.
    await turns.journals.store.remove(journal.key, EMPTY, [listed.slot])


def _lists_of(journals: Journals, person: Principal) -> tuple[str, str]:
    return journals.keys.threads_of(person), journals.keys.deleted_of(person)


async def _refuse_if_acting(turns: Turns, person: Principal) -> None:
    """Look for a call that is under way first, so that a refusal leaves every thread as it was.

    If time is short, only the newest threads are looked at. Each is checked again as it is removed.
    """

    async def check(listed: Entry) -> None:
        with suppress(UnreadableThreadError):
            await (await turns.open(parse_sort_key(listed)[1])).commit(plans.refuse_if_acting)

    checking = visit(turns.journals.store, turns.journals.keys.threads_of(person), check)
    async with aclosing(checking):
        async for _ in checking:
            if is_late(0.3):
                return


async def _record(journals: Journals, person: Principal, by: Principal) -> None:
    """Put the erasure in the audit trail, as a thread that holds only that entry."""
    recorder = Principal(by.id, (), by.tenant, source="erasure")
    journal = journals.open(journals.keys.thread(recorder, new_id("erasure")))
    await journal.commit(lambda write: plans.record_erasure(write, recorder, by, person))
    await finish_deleting(journal)
