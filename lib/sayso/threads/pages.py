"""Reading a list a page at a time."""

import re
from typing import Generic, NamedTuple, TypedDict, TypeVar

from pydantic_core import from_json

from sayso.errors import BadRequestError
from sayso.principal import Principal
from sayso.threads.journal import Journals

MAX_PAGE = 100
#: Platforms cap a response near 4 MB.
MAX_PAGE_BYTES = 3_500_000

Item = TypeVar("Item")

#: Patterns for cursors. A sort key is a time and a thread's key.
SORT_KEY = r"\d{14}:[\w-]{8}:[\w-]{20}"
NUMBER = r"\d{1,9}"


class Page(NamedTuple, Generic[Item]):
    items: list[Item]
    #: Pass it as `cursor` for the next page. None on the last.
    next: str | None


class Span(NamedTuple):
    """From `since`, up to but not including `until`, in seconds since the epoch."""

    since: float = 0
    until: float = 99_999_999_999

    @property
    def first_sort_key(self) -> str:
        return f"{round(self.since * 1000):014d}"

    @property
    def end_sort_key(self) -> str:
        return f"{round(self.until * 1000):014d}"


class ThreadSummary(TypedDict):
    id: str
    title: str
    updated_at: str


async def threads_of(
    journals: Journals, owner: Principal, cursor: str | None, limit: int
) -> Page[ThreadSummary]:
    check_limit(limit)
    after = checked_cursor(cursor, SORT_KEY)
    entries = await journals.store.entries(journals.keys.threads_of(owner), after, limit + 1)
    more = entries[limit - 1].slot.sort_key if len(entries) > limit else None
    return Page([from_json(entry.value) for entry in entries[:limit]], more)


def check_limit(limit: int, most: int = MAX_PAGE) -> None:
    if not 1 <= limit <= most:
        raise BadRequestError(f"`limit` is a whole number from 1 to {most:,}.")


def checked_cursor(cursor: str | None, form: str) -> str:
    """Empty for the first page. A cursor of another form would silently give a wrong page."""
    if (given := (cursor or "").strip()) and not re.fullmatch(form, given, re.ASCII):
        raise BadRequestError("`cursor` must be the `next` of the page before.")
    return given


def split_cursor(cursor: str | None, form: str) -> tuple[str, int]:
    """A cursor's sort key, and the number after its dot: how many items there have been sent."""
    sort_key, _, sent = checked_cursor(cursor, form).partition(".")
    return sort_key, int(sent or 0)
