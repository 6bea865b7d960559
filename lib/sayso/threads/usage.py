"""Tokens: who has used how many, and the limit for a day."""

import math
from collections import defaultdict
from typing import NamedTuple, NotRequired, TypedDict

from pydantic_core import from_json

from sayso.errors import RateLimitedError
from sayso.ids import iso, now
from sayso.principal import Principal
from sayso.threads.format1 import DAY
from sayso.threads.journal import Journals
from sayso.threads.lists import parse_sort_key
from sayso.threads.pages import Page, Span, split_cursor

GUEST_TOKENS_PER_DAY = 250_000

_ENTRIES_A_READ, _READS_A_PAGE = 10_000, 5
_MAX_ROWS = 10_000


class UsageRow(TypedDict):
    owner: str
    source: str
    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    day: NotRequired[str]


async def page(
    journals: Journals, tenant: str | None, span: Span, cursor: str | None, *, by_day: bool
) -> Page[UsageRow]:
    """Totals for each owner and model. A page covers a stretch of time, so add pages up."""
    after: str | None = max(split_cursor(cursor)[0], span.first_sort_key)
    totals: dict[tuple[str, str, str, str], list[int]] = defaultdict(lambda: [0, 0, 0])
    for _ in range(_READS_A_PAGE):
        if after is None or len(totals) >= _MAX_ROWS:
            break
        read = await journals.store.entries(journals.keys.usage(tenant), after, _ENTRIES_A_READ)
        marks = [mark for mark in read if mark.slot.sort_key < span.end_sort_key]
        for mark in marks:
            source, owner, models = from_json(mark.value)
            day = iso(parse_sort_key(mark)[0] / 1000)[:10] if by_day else ""
            for model, counts in models.items():
                total = totals[day, owner, source, model]
                total[:] = [a + b for a, b in zip(total, counts, strict=True)]
        after = marks[-1].slot.sort_key if len(marks) == _ENTRIES_A_READ else None
    return Page([_row(*names, *counts) for names, counts in sorted(totals.items())], after)


def _row(day: str, owner: str, source: str, model: str, *counts: int) -> UsageRow:
    row: UsageRow = {
        "owner": owner,
        "source": source,
        "model": model,
        "input_tokens": counts[0],
        "output_tokens": counts[1],
        "cached_tokens": counts[2],
    }
    return {**row, "day": day} if day else row


class TokenLimits(NamedTuple):
    """For each principal, in a day of UTC."""

    everyone: int | None = None
    guests: int | None = None

    def of(self, person: Principal) -> int | None:
        if not person.is_guest:
            return self.everyone
        return self.guests or min(self.everyone or GUEST_TOKENS_PER_DAY, GUEST_TOKENS_PER_DAY)


async def refusal_if_spent(
    journals: Journals, person: Principal, limit: int
) -> RateLimitedError | None:
    """One read. Each of a person's threads has an entry with its tokens on its last day."""
    at = now()
    today = f"{int(at // DAY):06d}"
    entries = await journals.store.entries(journals.keys.spent_by(person), today, _ENTRIES_A_READ)
    if sum(int(entry.value) for entry in entries) < limit:
        return None
    told = f"Today's limit of {limit:,} tokens is used up. It starts again at midnight, UTC."
    return RateLimitedError(math.ceil(DAY - at % DAY), told, code="token_limit")
