"""Reading a list a page at a time."""

import re
from typing import Any, NamedTuple

from pydantic_core import from_json

from sayso.errors import BadRequestError
from sayso.principal import Principal
from sayso.threads.journal import Journals

MAX_PAGE = 100
#: Platforms cap a response near 4 MB.
MAX_PAGE_BYTES = 3_500_000


class Page(NamedTuple):
    items: list[dict[str, Any]]
    #: Pass it as `cursor` for the next page. None on the last.
    next: str | None


async def threads_of(journals: Journals, owner: Principal, cursor: str | None, limit: int) -> Page:
    name = journals.keys.threads_of(owner)
    entries = await journals.store.entries(name, checked(cursor, limit), limit + 1)
    more = entries[limit - 1].slot.sort_key if len(entries) > limit else None
    return Page([from_json(entry.value) for entry in entries[:limit]], more)


def checked(cursor: str | None, limit: int) -> str:
    if not 1 <= limit <= MAX_PAGE:
        raise BadRequestError(f"`limit` is a whole number from 1 to {MAX_PAGE}.")
    if cursor and not re.fullmatch(r"[\w:.-]{1,100}", cursor, re.ASCII):
        raise BadRequestError("`cursor` must be the `next` of the page before.")
    return cursor or ""
