"""Deleting a thread: append a tombstone, then erase what it covers."""

from collections.abc import Sequence

from sayso.errors import UnreadableThreadError
from sayso.principal import Principal
from sayso.threads import audit
from sayso.threads.journal import Journal
from sayso.threads.plans import deleting as plans
from sayso.threads.records import Batch, Deleted


async def delete(journal: Journal, owner: Principal) -> None:
    """At the owner's wish. The tombstone keeps the audit entries of gated calls."""

    def tombstone(batches: Sequence[tuple[int, Batch]], at: float) -> Deleted:
        return Deleted(audit=audit.kept_after_deletion(audit.fold(batches)[1], owner.id, at))

    try:
        while True:
            await journal.commit(plans.come_to_rest)
            batches = await journal.batches()
            if await journal.commit(plans.burying(batches, tombstone)):
                break
    except UnreadableThreadError:
        await journal.bury_damaged(owner, tombstone)
    await finish_deleting(journal)


async def retire(journal: Journal, before: float, last_use_by: float) -> bool:
    """Remove the whole thread if it was last used `before`.

    `last_use_by` is what its list entry says of that, for when its journal can't be read.
    """
    try:
        if not await journal.commit(lambda write: plans.retire(write, before)):
            return False
    except UnreadableThreadError:
        if last_use_by > before:
            raise
        await journal.bury_damaged(None, lambda batches, at: Deleted(whole=True))
    await finish_deleting(journal)
    return True


async def finish_deleting(journal: Journal) -> None:
    """Until this is done, the thread stays on the due list."""
    if not await journal.commit(plans.note_erasure):
        await journal.remove()
