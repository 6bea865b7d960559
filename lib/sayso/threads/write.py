"""One write to a journal, as a plan makes it."""

from collections.abc import Callable
from typing import TypeVar

from sayso.ids import new_id
from sayso.stores.base import Freeing
from sayso.threads.records import FORMAT, Batch, Record
from sayso.threads.state import Thread


class Write:
    """The records planned so far, and the thread as they would leave it."""

    def __init__(self, thread: Thread, now: float, *, notify: bool) -> None:
        self.before = self.thread = thread
        self.now = now
        #: It is part of a deletion, so even a full store should take it.
        self.frees_space = False
        self.batch = Batch(
            format=FORMAT,
            token=new_id(""),
            after=thread.head.token,
            at=now,
            notify=notify or None,
            records=[],
        )

    @property
    def records(self) -> list[Record]:
        return self.batch.records

    def encode(self) -> bytes:
        return Freeing(self.batch.encode()) if self.frees_space else self.batch.encode()

    def add(self, *records: Record) -> None:
        for record in records:
            if not self.records:
                self.thread = self.before.copy()
                self.thread.begin(self.before.head.position + 1, self.batch)
            self.thread.apply(record, self.batch, len(self.records))
            self.records.append(record)


Value = TypeVar("Value")

#: It adds records to the write and returns a value, or raises to refuse. It does nothing else,
#: since it is called again if another writer comes first.
Plan = Callable[[Write], Value]
