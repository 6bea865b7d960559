"""Marks: entries that a batch leaves for good, in the lists that reach across threads.

They let the audit trail, usage and a voter's decisions be read in order of time, with no scan.
"""

from typing import Literal, NamedTuple

from sayso.conversation.history import History
from sayso.messages.seconds import DAY
from sayso.threads.records import Batch, Mark

#: How many marks one write lists. A thread from format 1 catches up over several.
MARKS_A_WRITE = 24

_AUDITED = {
    *("voted", "expired", "settled", "started", "held", "ended", "late", "callback"),
    *("stop", "cut", "revoked", "read", "deleted"),
}


class Spent(NamedTuple):
    """The tokens that a thread has used on one day, counted from the epoch."""

    day: int = 0
    tokens: int = 0

    def after(self, mark: Mark) -> "Spent":
        day = max(int(mark.at // DAY), self.day)
        used = sum(counts[0] + counts[1] for counts in (mark.usage or {}).values())
        return Spent(day, used + (self.tokens if day == self.day else 0))


def marks_of(position: int, batch: Batch, history: History) -> list[Mark]:
    """`history` is as the batch leaves it."""
    kinds: dict[Literal["audit", "decided"], tuple[str, str] | None] = {}
    usage: dict[str, list[int]] = {}
    for record in batch.records:
        if record.type == "message" and (used := record.message.usage):
            counts = (used.input_tokens, used.output_tokens, used.cached_tokens)
            before = usage.get(model := record.message.model or "", [0, 0, 0])
            usage[model] = [a + b for a, b in zip(before, counts, strict=True)]
        elif record.type == "voted" and history.wait(record.hook_id).asks_people:
            kinds["decided"] = (record.by.source, record.by.id)
        is_asking = record.type == "part" and record.part.type == "hook"
        if is_asking or record.type in _AUDITED:
            kinds["audit"] = None
    marks = [Mark(kind, batch.at, position, voter=voter) for kind, voter in kinds.items()]
    return [*marks, Mark("usage", batch.at, position, usage=usage)] if usage else marks
