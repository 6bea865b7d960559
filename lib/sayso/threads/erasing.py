"""Erasing a person, and bringing threads of format 1 into today's lists."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from sayso import invocation
from sayso.errors import NewerFormatError, UnreadableThreadError, logger
from sayso.ids import new_id
from sayso.principal import Principal
from sayso.threads import format1
from sayso.threads.deleting import finish_deleting
from sayso.threads.lists import every_entry, parse_sort_key
from sayso.threads.plans import deleting as plans
from sayso.threads.records import Deleted
from sayso.threads.turns import Turns

#: Told how many threads are done so far.
Progress = Callable[[int], object]


async def erase(
    turns: Turns, person: Principal, by: Principal, progress: Progress
) -> dict[str, int]:
    """Remove their threads whole. If time runs out there is `more`, and it can be repeated."""
    journals, called = turns.journals, invocation.current()
    lists = (journals.keys.threads_of(person), journals.keys.deleted_of(person))
    keys = [key async for key in _keys_in(turns, *lists)]
    for key in keys:
        with suppress(UnreadableThreadError):
            await (await turns.open(key)).commit(plans.refuse_if_acting)
    if keys:
        recorder = Principal(by.id, (), by.tenant, source="erasure")
        record = journals.open(journals.keys.thread(recorder, new_id("erasure")))
        await record.commit(lambda write: plans.record_erasure(write, recorder, by, person))
        await finish_deleting(record)
    for done, key in enumerate(keys):
        if called and called.share_used > 0.8:
            return {"erased": done, "more": True}
        await _remove(turns, key, person)
        progress(done + 1)
    await journals.shelf.erase_all(person)
    return {"erased": len(keys), "more": False}


async def backfill(turns: Turns, progress: Progress, *, purge_deleted: bool) -> Counter[str]:
    """Each thread leaves format 1's list as it is done, so this is safe to interrupt."""
    keys, counts = turns.journals.keys, Counter(threads=0, failed=0, ownerless=0, purged=0)
    async for key in _keys_in(turns, format1.used(keys)):
        try:
            journal = await turns.open(key)
            while await journal.commit(plans.list_more):
                pass
            if journal.state.tombstone:
                await finish_deleting(journal)
            counts["threads"] += 1
        except (UnreadableThreadError, NewerFormatError) as error:
            logger.error("The thread %s was not listed: %s", key, error.message)
            counts["failed"] += 1
        progress(counts["threads"] + counts["failed"])
    async for key in _keys_in(turns, keys.ownerless):
        if purge_deleted:
            await _remove(turns, key, None)
        counts["purged" if purge_deleted else "ownerless"] += 1
    return counts


async def _keys_in(turns: Turns, *lists: str) -> AsyncIterator[str]:
    for name in lists:
        async for entry in every_entry(turns.journals.store, name):
            yield parse_sort_key(entry)[1]


async def _remove(turns: Turns, key: str, owner: Principal | None) -> None:
    journal = await turns.open(key)
    try:
        await journal.commit(lambda write: plans.erase(write, owner))
    except UnreadableThreadError:
        await journal.bury_damaged(owner, lambda batches, at: Deleted(whole=True))
    await finish_deleting(journal)
