"""One write to a journal, as a plan makes it."""

from collections.abc import Callable
from typing import TypeVar

from sayso.conversation.big_values import Values, lightened, lightened_part, taken_out
from sayso.ids import new_id
from sayso.stores.base import Freeing
from sayso.threads.fold import apply, begin_batch, end_batch
from sayso.threads.records import FORMAT, Batch, Record, weight
from sayso.threads.state import Thread


class Write:
    """The records planned so far, and the thread as they would leave it."""

    def __init__(self, thread: Thread, now: float, *, notify: bool) -> None:
        self.before = self.thread = thread
        self.now = now
        #: It is part of a deletion, so even a full store should take it.
        self.frees_space = False
        #: The big values that were taken out of its records, to be stored first.
        self.values: Values = {}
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
        """The batch to store. From here on, `thread` is as the fold would leave it."""
        value_bytes = sum(map(len, self.values.values()))
        batch = (
            self.batch.model_copy(update={"value_bytes": value_bytes})
            if self.values
            else self.batch
        )
        stored = batch.encode()
        end_batch(self.thread, batch, weight(stored))
        return Freeing(stored) if self.frees_space else stored

    def add(self, *records: Record) -> None:
        for record in map(self._lightened, records):
            if not self.records:
                self.thread = self.before.copy()
                begin_batch(self.thread, self.before.head.position + 1, self.batch)
            apply(self.thread, record, self.batch, len(self.records))
            self.records.append(record)

    def adopt(self, planned: "Write") -> None:
        """Begin with what was planned a moment ago, if the thread is still as it was then."""
        if planned.before.head == self.thread.head:
            self.thread, self.now = planned.thread.copy(), planned.now
            self.batch = planned.batch.model_copy(update={"records": [*planned.records]})
            self.values = dict(planned.values)

    def _lightened(self, record: Record) -> Record:
        light: object
        if record.type == "message" or record.type == "prompted":
            field, light = "message", lightened(record.message, self.values)
        elif record.type == "part":
            field, light = "part", lightened_part(record.part, self.values)
        elif record.type == "ended":
            field, light = "result", taken_out(record.result, self.values)
        else:
            return record
        return (
            record if light is getattr(record, field) else record.model_copy(update={field: light})
        )


Value = TypeVar("Value")

#: It adds records to the write and returns a value, or raises to refuse. It does nothing else,
#: since it is called again if another writer comes first.
Plan = Callable[[Write], Value]
