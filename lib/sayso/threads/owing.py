"""When a thread next needs attention. Both times are pure functions of its state."""

from collections.abc import Iterator

from sayso.threads.state import Thread

MAX_VAIN_TRIES = 3

#: The pause before each try at a turn that ended in an error.
_BACKOFF_SECONDS = (5, 30, 120)
#: A client that was told to continue gets the first chance, since it can stream the answer.
_CLIENT_SECONDS = 2


def due_time(thread: Thread) -> float | None:
    """For the due list. A turn is on it from its claim, since its instance may die at any time."""
    is_owed = thread.tombstone or thread.notices or thread.owes_work
    return min([*([thread.prompted_at] if is_owed else []), *_deadlines(thread)], default=None)


def wake_time(thread: Thread) -> float | None:
    """For a wake-up. A turn that is running needs none: it goes on, or asks for one as it ends."""
    times = list(_deadlines(thread))
    if thread.lease is None and thread.next_work:
        times.append(thread.used_at + _pause(thread))
    return min(times, default=None)


def retry_time(thread: Thread, now: float) -> float | None:
    """For notices that were not delivered: the pause doubles from 5 seconds up to 6 hours."""
    if not thread.notices:
        return None
    at, pause = max(notice.at for notice in thread.notices.values()), 5
    while (at := at + pause) <= now:
        pause = min(pause * 2, 6 * 3600)
    return at


def _pause(thread: Thread) -> float:
    if thread.decided or thread.vain_tries >= MAX_VAIN_TRIES or thread.next_work == "report":
        return 0
    if thread.failures.get(thread.reply_id if thread.next_work == "reply" else None):
        return _BACKOFF_SECONDS[thread.vain_tries]
    return 0 if thread.unwatched or thread.next_work != "reply" else _CLIENT_SECONDS


def _deadlines(thread: Thread) -> Iterator[float]:
    return (wait.expires_at for wait in thread.undecided() if wait.expires_at)
