"""Plans that end a thread with a tombstone."""

from collections.abc import Sequence

from sayso.threads.notice_facts import kept_after_deletion
from sayso.threads.plans.closing import refuse_if_running, stop
from sayso.threads.records import Batch, Deleted, Erased
from sayso.threads.write import Plan, Write


def come_to_rest(write: Write) -> None:
    """Open calls are closed first, so that the audit trail says how each of them ended."""
    write.frees_space = True
    refuse_if_running(write)
    if not write.thread.tombstone:
        stop(write)


def burying(batches: Sequence[Batch], tombstone: Deleted) -> Plan[bool]:
    """The plan is True if the thread is gone, and False if it has changed since `batches`."""

    def plan(write: Write) -> bool:
        thread = write.thread
        write.frees_space = True
        is_unchanged = batches and batches[-1].token == thread.head.token
        if is_unchanged and thread.id is not None and thread.status(write.now) == "idle":
            notices = kept_after_deletion(thread) or None
            whose = {"owner": thread.owner.bare, "thread_id": thread.id}
            write.add(tombstone.model_copy(update={"notices": notices, **whose}))
        return write.thread.id is None

    return plan


def retire(write: Write, before: float) -> bool:
    thread, write.frees_space = write.thread, True
    if thread.head.position and thread.status(write.now) != "running" and thread.used_at <= before:
        owner = thread.last_owner
        write.add(Deleted(whole=True, owner=owner.bare if owner else None))
    return bool(write.records)


def note_erasure(write: Write) -> bool:
    """The journal erases what a tombstone covers before it appends anything after it."""
    write.frees_space = True
    if write.thread.tombstone and not write.thread.tombstone.whole:
        write.add(Erased())
    return bool(write.records)
