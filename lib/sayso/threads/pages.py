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

#: A sort key, after a letter if several lists are read, and how many of the next entry's items
#: have been sent.
_CURSOR = re.compile(r"([a-z]?\d{6,14}:[\w:-]{1,70})?(?:\.(\d{1,9}))?", re.ASCII)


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
    after, _ = split_cursor(cursor, limit)
    entries = await journals.store.entries(journals.keys.threads_of(owner), after, limit + 1)
    more = entries[limit - 1].slot.sort_key if len(entries) > limit else None
    return Page([from_json(entry.value) for entry in entries[:limit]], more)


def split_cursor(cursor: str | None, limit: int = 1, most: int = MAX_PAGE) -> tuple[str, int]:
    """The sort key to read after, and how many items to skip. Both arguments are checked."""
    if not 1 <= limit <= most:
        raise BadRequestError(f"`limit` is a whole number from 1 to {most:,}.")
    if not (found := _CURSOR.fullmatch((cursor or "").strip())):
        raise BadRequestError("`cursor` must be the `next` of the page before.")
    return found[1] or "", int(found[2] or 0)
