"""Plans that end what a thread waits for: expiry and Stop."""

from sayso.conversation.changes import closing, ending, settling
from sayso.errors import ConflictError, NotFoundError
from sayso.threads.records import Expired, Released, StopAsked
from sayso.threads.state import Status, Thread
from sayso.threads.write import Write


def no_such_thread() -> NotFoundError:
    return NotFoundError("You have no thread with this id. Send it a message to start one.")


def existing(thread: Thread) -> Thread:
    if thread.id is None:
        raise no_such_thread()
    return thread


def refuse_if_running(write: Write) -> None:
    if write.thread.status(write.now) == "running":
        raise ConflictError(
            "The agent is still working on this thread. Wait for it, or stop it first.", code="busy"
        )


def expire(write: Write) -> int:
    """Expiry is a record like a vote, so whichever is appended first is the one outcome."""
    due = [wait for wait in write.thread.undecided() if wait.has_expired(write.now)]
    write.add(*(Expired(hook_id=wait.hook_id) for wait in due))
    return len(due)


def stop(write: Write) -> Status:
    """A running turn is asked to stop, and closes its own calls. Anything else is closed here."""
    expire(write)
    status = existing(write.thread).status(write.now)
    if status != "idle" and not (status == "running" and write.thread.stopping):
        write.add(StopAsked())
    if status in ("waiting", "unfinished"):
        close(write, "the user stopped the turn")
        write.add(Released(ending="stopped"))
    return write.thread.status(write.now)


def close(write: Write, cause: str) -> None:
    """Close what is open, after taking in the verdicts that no run has acted on."""
    end_decided_calls(write)
    write.add(*closing(write.thread.history, cause))


def end_decided_calls(write: Write) -> None:
    """Take the verdicts in. One that ends its call, such as a denial, needs no run to do so."""
    write.add(*(settling(id, verdict) for id, verdict in write.thread.verdicts().items()))
    history = write.thread.history
    for call in [history.call(id) for id in history.open_calls]:
        if result := call.result_from_wait:
            write.add(ending(call, result))
