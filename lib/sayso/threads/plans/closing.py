"""Plans that end what a thread waits for: expiry, withdrawal and Stop."""

from collections.abc import Callable

from sayso.conversation.changes import CallHeld, Change, settling
from sayso.conversation.closing import closing, ending
from sayso.errors import ConflictError, ForbiddenError, NotFoundError
from sayso.principal import Principal
from sayso.threads import access
from sayso.threads.records import Expired, Released, StopAsked, Withdrawn
from sayso.threads.state import Status, Thread
from sayso.threads.views import status_of
from sayso.threads.write import Write

#: Picks calls and waits, by their ids.
Which = Callable[[str], bool]


class LaterReplyError(ConflictError):
    """The thread is running, but not for a message of the owner's. A new one waits for it."""

    code = "busy"


def no_such_thread() -> NotFoundError:
    return NotFoundError("You have no thread with this id. Send it a message to start one.")


def existing(thread: Thread) -> Thread:
    if thread.id is None:
        raise no_such_thread()
    return thread


def refuse_if_running(write: Write) -> None:
    thread = write.thread
    if thread.lease and thread.status(write.now) == "running":
        kind = LaterReplyError if thread.lease.earlier or thread.is_reporting else ConflictError
        raise kind(
            "The agent is still working on this thread. Wait for it, or stop it first.", code="busy"
        )


def expire(write: Write) -> int:
    """Expiry is a record like a vote, so whichever is appended first is the one outcome."""
    due = [w for w in write.thread.undecided() if w.expires_at and w.has_expired(write.now)]
    write.add(*(Expired(hook_id=wait.hook_id) for wait in due))
    return len(due)


def stop(write: Write, *, only_running: bool = False) -> Status:
    """End the reply that is under way, with its own waits. If none is, withdraw every wait.

    A running turn is only asked to stop, and closes its calls itself.
    """
    expire(write)
    thread = existing(write.thread)
    status, is_under_way = thread.status(write.now), thread.is_replying
    if only_running and not is_under_way:
        return status
    if status != "idle" and not (status == "running" and thread.stopping):
        write.add(StopAsked())
    if status in ("waiting", "unfinished"):
        has_last = is_under_way or any(map(thread.is_in_last_reply, thread.open_ids))
        close(write, "the user stopped the turn", thread.is_in_last_reply if is_under_way else _all)
        write.add(Released(ending="stopped", earlier=not has_last or None))
    return write.thread.status(write.now)


def withdraw(write: Write, person: Principal, id: str) -> None:
    """The owner takes one wait back. The rest of the thread goes on."""
    expire(write)
    thread = write.thread
    is_owner = thread.is_owned_by(person)
    wait = access.any_wait(thread, id) if is_owner else access.find_wait(thread, person, id)
    if not is_owner:
        raise ForbiddenError("Only the person who asked may withdraw a request. Deny it instead.")
    if (status := status_of(thread, wait)) == "superseded":
        return
    if status != "pending":
        code = "expired" if status == "expired" else "already_decided"
        raise ConflictError(f"This is already {status}, so it can't be withdrawn.", code=code)
    write.add(Withdrawn(hook_id=wait.hook_id))
    if thread.lease or thread.history.ancestors(wait.hook_id) or wait.tool_call_id is None:
        return  # A run takes it in, since there is a loop that must hear of it.
    end_decided_calls(write, lambda id: id in (wait.hook_id, wait.tool_call_id))
    was_last = thread.is_in_last_reply(wait.hook_id)
    if was_last and not any(map(thread.is_in_last_reply, write.thread.open_ids)):
        write.add(Released(ending="stopped"))


def close(write: Write, cause: str, which: Which) -> None:
    """Close what is open, after taking in the verdicts that no run has acted on."""
    end_decided_calls(write, which)
    for change in closing(write.thread.history, cause, which):
        write.add(overruled(write.thread, change))


def end_decided_calls(write: Write, which: Which) -> None:
    """Take verdicts in. One that ends its call, such as a denial, needs no run to do so."""
    write.add(*(settling(id, verdict) for id, verdict in write.thread.decided.items() if which(id)))
    history = write.thread.history
    for call in [history.call(id) for id in history.open_calls if which(id)]:
        if result := call.settled_result:
            write.add(overruled(write.thread, ending(history, call, result)))


def overruled(thread: Thread, change: Change) -> Change:
    """What is stored for a change. A revoked grant starts nothing, and a callback comes first."""
    if change.type == "started" and change.cleared_by in thread.revoked:
        if not thread.history.call(change.call_id).has_begun:
            return CallHeld(call_id=change.call_id)
    elif change.type == "ended" and (first := thread.callbacks.get(change.call_id)):
        return ending(thread.history, thread.history.call(change.call_id), first)
    return change


def _all(id: str) -> bool:
    return True
