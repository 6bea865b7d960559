"""Plans that note something about a thread, and change nothing in its conversation."""

from sayso.errors import NotFoundError
from sayso.principal import Principal
from sayso.threads.plans.closing import existing
from sayso.threads.records import Delivered, Notified, Rated, Read
from sayso.threads.write import Write


def reading(write: Write, reader: Principal, owner: Principal, thread_id: str) -> None:
    if write.thread.id is None:
        raise NotFoundError(f"{owner.id!r} has no thread {thread_id!r}.")
    write.add(Read(by=reader.bare))


def notified(write: Write, ids: tuple[str, ...]) -> None:
    if any(id in write.thread.notices for id in ids):
        write.add(Notified(ids=ids))


def delivered(write: Write, record: Delivered) -> None:
    if record.reply_id in write.thread.replies.values():
        write.add(record)


def rate(write: Write, rated: Rated) -> None:
    if rated.reply_id not in existing(write.thread).replies.values():
        raise NotFoundError("This thread has no answer with that id.")
    if write.thread.ratings.get(rated.reply_id, [None])[0] != rated:
        write.add(rated)
