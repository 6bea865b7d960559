"""Tokens: who has used how many, and the limit for a day."""

import math
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from typing import NamedTuple, NotRequired, TypedDict

from pydantic_core import from_json

from sayso.errors import RateLimitedError
from sayso.ids import iso, now
from sayso.messages.seconds import DAY
from sayso.principal import Principal
from sayso.stores.base import Entry
from sayso.threads.bulk import ENTRIES_A_READ, SORT_KEY, check_cursor, is_late, stretches
from sayso.threads.journal import Journals
from sayso.threads.lists import parse_sort_key
from sayso.threads.pages import Page, Span, split_cursor

GUEST_TOKENS_PER_DAY = 250_000

_MARKS_A_PAGE = 50_000
_MAX_ROWS = 10_000

#: A row's day, owner, source and model.
_Names = tuple[str, str, str, str]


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
    check_cursor(cursor, rf"{SORT_KEY}:\d+")
    after = max(split_cursor(cursor)[0], span.first_sort_key)
    totals, seen, more = dict[_Names, UsageRow](), 0, None
    name = journals.keys.usage(tenant)
    read = stretches(journals.store, name, after, span.end_sort_key, ENTRIES_A_READ)
    async with aclosing(read):
        async for marks in read:
            add_up(totals, (row for mark in marks for row in _rows(mark, by_day=by_day)))
            seen += len(marks)
            is_full = seen >= _MARKS_A_PAGE or len(totals) >= _MAX_ROWS or is_late(0.5)
            if is_full and len(marks) == ENTRIES_A_READ:
                more = marks[-1].slot.sort_key
                break
    return Page([totals[names] for names in sorted(totals)], more)


def add_up(totals: dict[_Names, UsageRow], rows: Iterable[UsageRow]) -> None:
    for row in rows:
        names = (row.get("day", ""), row["owner"], row["source"], row["model"])
        if (total := totals.setdefault(names, row)) is not row:
            total["input_tokens"] += row["input_tokens"]
            total["output_tokens"] += row["output_tokens"]
            total["cached_tokens"] += row["cached_tokens"]


def _rows(mark: Entry, *, by_day: bool) -> Iterator[UsageRow]:
    source, owner, models = from_json(mark.value)
    for model, counts in models.items():
        row: UsageRow = {
            "owner": owner,
            "source": source,
            "model": model,
            "input_tokens": counts[0],
            "output_tokens": counts[1],
            "cached_tokens": counts[2],
        }
        if by_day:
            row["day"] = iso(parse_sort_key(mark)[0] / 1000)[:10]
        yield row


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
    entries = await journals.store.entries(journals.keys.spent_by(person), today, ENTRIES_A_READ)
    if sum(int(entry.value) for entry in entries) < limit:
        return None
    told = f"Today's limit of {limit:,} tokens is used up. It starts again at midnight, UTC."
    return RateLimitedError(math.ceil(DAY - at % DAY), told, code="token_limit")
