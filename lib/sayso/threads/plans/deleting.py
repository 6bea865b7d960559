"""Plans that end a thread with a tombstone, and keep its lists up."""

from collections.abc import Callable, Sequence

from sayso.errors import ConflictError
from sayso.ids import iso
from sayso.principal import Principal
from sayso.threads.notice_facts import kept_after_deletion
from sayso.threads.plans.closing import refuse_if_running, stop
from sayso.threads.records import FORMAT, Batch, Deleted, Erased, Listed
from sayso.threads.write import Plan, Write

#: From a thread's batches and the time, its tombstone.
Tombstone = Callable[[Sequence[tuple[int, Batch]], float], Deleted]


def come_to_rest(write: Write) -> None:
    """Open calls are closed first, so that the audit trail says how each of them ended."""
    write.frees_space = True
    refuse_if_running(write)
    if not write.thread.tombstone and stop(write) != "idle":
        stop(write)  # The first has ended the last reply, and this withdraws the rest.


def burying(batches: Sequence[tuple[int, Batch]], tombstone: Tombstone) -> Plan[bool]:
    """The plan is True if the thread is gone, and False if it has changed since `batches`."""

    def plan(write: Write) -> bool:
        thread, write.frees_space = write.thread, True
        is_unchanged = batches and batches[-1][1].token == thread.head.token
        if is_unchanged and thread.id is not None and not (thread.lease or thread.open_ids):
            notices = kept_after_deletion(thread) or None
            made = tombstone(batches, write.now).model_copy(update={"notices": notices})
            write.add(thread.carried_into(made))
        return write.thread.id is None

    return plan


def retire(write: Write, before: float) -> bool:
    """A thread that still waits for a set time is in use, however long ago it was written to."""
    thread = write.thread
    is_waiting = any(
        (wait.expires_at or 0) > write.now and not wait.asks_people for wait in thread.undecided()
    )
    is_unused = thread.status(write.now) != "running" and thread.used_at <= before
    if thread.head.position and is_unused and not is_waiting:
        _remove_whole(write)
        return True
    return False


def refuse_if_acting(write: Write) -> None:
    history = write.thread.history
    calls = (history.call(id) for id in history.open_calls if not history.inside(id))
    if write.thread.status(write.now) == "running" or any(call.has_begun for call in calls):
        raise ConflictError(
            f"Their thread {write.thread.id!r} is running, or has a call that has started and not "
            "ended. Erase them once it has.",
            code="busy",
        )


def erase(write: Write, owner: Principal | None) -> None:
    """With no owner, only a thread that format 1 deleted, and that has not been used again."""
    refuse_if_acting(write)
    if write.thread.head.position and (owner or write.thread.last_owner is None):
        _remove_whole(write)


def record_erasure(write: Write, recorder: Principal, by: Principal, person: Principal) -> None:
    """It is a journal of its own, which holds nothing but this audit entry."""
    who = {"by": by.id, "source": by.source, "person": person.id, "person_source": person.source}
    if not write.thread.head.position:
        entry = {"at": iso(write.now), "event": "erased", **who}
        write.frees_space = True
        write.add(Deleted(owner=recorder, audit=(entry,)))


def note_erasure(write: Write) -> bool:
    """The journal erases what a tombstone covers before it appends anything after it."""
    write.frees_space = True
    if write.thread.tombstone and not write.thread.tombstone.whole:
        write.add(Erased())
    return bool(write.records)


def list_more(write: Write) -> bool:
    """Any write moves a thread to today's lists, and lists more of its marks."""
    thread = write.thread
    is_behind = thread.format < FORMAT or thread.marked < len(thread.marks)
    if is_behind and not (thread.tombstone and thread.tombstone.whole):
        write.add(Listed())
    return bool(write.records)


def _remove_whole(write: Write) -> None:
    write.frees_space = True
    if not (write.thread.tombstone and write.thread.tombstone.whole):
        write.add(write.thread.carried_into(Deleted(whole=True)))
