"""Who has used how many tokens."""

from collections.abc import Iterable, Iterator
from contextlib import aclosing
from typing import NotRequired, TypedDict

from pydantic_core import from_json

from sayso.ids import iso
from sayso.stores.base import MAX_ENTRIES_A_READ, Entry
from sayso.threads.bulk import is_late
from sayso.threads.journal import Journals
from sayso.threads.lists import chunks_of, parse_sort_key
from sayso.threads.pages import NUMBER, SORT_KEY, Page, Span, checked_cursor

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
    """Totals for each owner and model. A page covers part of the span, so add pages up."""
    after = max(checked_cursor(cursor, f"{SORT_KEY}:{NUMBER}"), span.first_sort_key)
    totals, seen, more = dict[_Names, UsageRow](), 0, None
    name = journals.keys.usage(tenant)
    read = chunks_of(journals.store, name, after, span.end_sort_key, MAX_ENTRIES_A_READ)
    async with aclosing(read):
        async for marks in read:
            add_up(totals, (row for mark in marks for row in _rows(mark, by_day=by_day)))
            seen += len(marks)
            is_full = seen >= _MARKS_A_PAGE or len(totals) >= _MAX_ROWS or is_late(0.5)
            if is_full and len(marks) == MAX_ENTRIES_A_READ:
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
