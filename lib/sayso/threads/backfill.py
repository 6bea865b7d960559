"""Bringing threads of format 1 into the lists of the audit trail and of usage."""

from collections import Counter
from functools import partial
from typing import Literal

from sayso.errors import NewerFormatError, UnreadableThreadError, logger
from sayso.stores.base import EMPTY, Entry
from sayso.threads import erasing, format1
from sayso.threads.bulk import Progress, visit
from sayso.threads.deleting import finish_deleting
from sayso.threads.lists import chunks_of, parse_sort_key
from sayso.threads.plans import deleting as plans
from sayso.threads.turns import Turns
from sayso.threads.write import Write

#: What became of a thread. Format 1 didn't keep whose a deleted one was, so that is `ownerless`.
Outcome = Literal["listed", "running", "failed", "ownerless", "purged"]


async def backfill(turns: Turns, progress: Progress, *, purge_deleted: bool) -> Counter[Outcome]:
    """Each thread leaves format 1's list as it is done, so this is safe to interrupt."""
    store, keys = turns.journals.store, turns.journals.keys
    counts, done = Counter[Outcome](), 0
    async for outcomes in visit(store, format1.used(keys), partial(_list_thread, turns)):
        counts.update(filter(None, outcomes))
        progress(done := done + len(outcomes))
    if purge_deleted:
        async for removed in visit(store, keys.ownerless, lambda e: erasing.remove(turns, e, None)):
            counts["purged"] += len(removed)
            progress(done := done + len(removed))
    else:
        async for entries in chunks_of(store, keys.ownerless):
            counts["ownerless"] += len(entries)
    return counts


async def _list_thread(turns: Turns, listed: Entry) -> Outcome | None:
    journal = await turns.open(key := parse_sort_key(listed)[1])
    try:
        await journal.refresh()
        while await journal.commit(_list_more):
            pass
        if journal.state.tombstone:
            await finish_deleting(journal)
    except (UnreadableThreadError, NewerFormatError) as error:
        logger.error("The thread %s was not listed: %s", key, error.message)
        return "failed"
    if journal.state.head == EMPTY:
        await turns.journals.store.remove(key, EMPTY, [listed.slot])
    if journal.state.format == 1:
        return "running"
    return "listed" if journal.state.last_owner else None


def _list_more(write: Write) -> bool:
    """Skip a thread that 0.1.0 is running, which couldn't save its turn after this write."""
    is_running_on_0_1 = write.thread.format == 1 and write.thread.status(write.now) == "running"
    return not is_running_on_0_1 and plans.list_more(write)
