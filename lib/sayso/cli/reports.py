"""`sayso threads`, `sayso audit` and `sayso usage`."""

from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from sayso.cli.operating import Operator
from sayso.cli.printing import Progress, Rows, note
from sayso.data import text_of
from sayso.errors import NotFoundError
from sayso.ids import iso, now
from sayso.messages import Message
from sayso.principal import Principal
from sayso.threads.access import any_wait
from sayso.threads.pages import MAX_PAGE, Item, Page
from sayso.threads.usage import add_up
from sayso.threads.views import View
from sayso.web.dates import span
from sayso.web.spreadsheet import AUDIT_COLUMNS, Row

_ENTRIES_A_PAGE = 1_000
_BRIEF_AUDIT_COLUMNS = ("at", "owner", "thread_id", "event", "by", "tool", "outcome", "other")
_USAGE_COLUMNS = ("owner", "source", "model", "input_tokens", "output_tokens", "cached_tokens")


async def threads(operator: Operator, options: Namespace) -> None:
    owner = await operator.find(options.owner)
    if options.thread:
        if owner is None:
            raise NotFoundError(f"{options.owner!r} has no threads.")
        await _conversation(operator, owner, options.thread, options.format)
    elif owner:
        await _list(operator, owner, options.format)


async def audit(operator: Operator, options: Namespace) -> None:
    when, owner = span(options.since, options.until), None
    if options.owner and (owner := await operator.find(options.owner)) is None:
        return
    columns = _BRIEF_AUDIT_COLUMNS if options.format == "table" else AUDIT_COLUMNS
    rows, progress = Rows(options.format, columns), Progress("Entries")
    read = partial(
        operator.admin.audit, operator.principal, when, owner=owner, limit=_ENTRIES_A_PAGE
    )
    async for page in _pages(read):
        rows.add(page)
        progress(rows.count)
    note(f"Entries in {operator.scope}: {rows.count:,}")
    if owner is None:
        await _note_what_is_missing(operator)


async def usage(operator: Operator, options: Namespace) -> None:
    when, totals, progress = span(options.since, options.until), dict[Any, Any](), Progress("Rows")
    by_day = options.grouping == "day"
    read = partial(operator.admin.usage, operator.principal, when, by_day=by_day)
    async for page in _pages(read):
        add_up(totals, page)
        progress(len(totals))
    columns = ("day", *_USAGE_COLUMNS) if by_day else _USAGE_COLUMNS
    Rows(options.format, columns).add([totals[names] for names in sorted(totals)])
    tokens = sum(row["input_tokens"] + row["output_tokens"] for row in totals.values())
    note(f"Tokens in {operator.scope}: {tokens:,}")
    await _note_what_is_missing(operator)


async def _pages(read: Callable[..., Awaitable[Page[Item]]]) -> AsyncIterator[list[Item]]:
    page = await read(cursor=None)
    yield page.items
    while page.next:
        page = await read(cursor=page.next)
        yield page.items


async def _note_what_is_missing(operator: Operator) -> None:
    if await operator.admin.needs_backfill():
        note("This is incomplete: threads from 0.1.0 are missing until you run `sayso backfill`.")


async def _list(operator: Operator, owner: Principal, form: str) -> None:
    rows, progress = Rows(form, ("updated_at", "id", "title")), Progress("Threads")
    read = partial(operator.threads.recent, operator.principal, limit=MAX_PAGE, owner=owner)
    async for page in _pages(read):
        rows.add(page)
        progress(rows.count)
    note(f"Threads of {owner.id!r} from {owner.source!r}: {rows.count:,}")


async def _conversation(operator: Operator, owner: Principal, thread_id: str, form: str) -> None:
    thread = await operator.admin.read(operator.principal, owner, thread_id)
    rows, journal = Rows(form, ("at", "from", "kind", "text")), operator.threads.journal_of(thread)
    view = View(thread, operator.principal)
    messages = view.messages(thread.history.messages)
    for start in range(0, len(messages), 20):
        whole = await journal.fill(thread, messages[start : start + 20])
        rows.add([row for message in whole for row in _rows_of(message, view)])
    note(f"The thread is {thread.status(now())}. This reading is in its audit trail.")


def _rows_of(message: Message, view: View) -> Iterator[Row]:
    """What was said and called, then what it waited for, and then the results."""
    about = {
        "at": iso(message.created_at),
        "from": "sub-agent" if message.parent_call_id else message.role,
    }
    for part in message.parts:
        if part.type == "text":
            yield {**about, "kind": "text", "text": part.text}
        elif part.type == "file":
            yield {**about, "kind": "file", "text": part.filename or part.media_type}
        elif part.type == "tool-call":
            yield {**about, "kind": "call", "text": f"{part.name} {text_of(part.args)}"}
    for wait in message.hooks:
        shown = view.approval(any_wait(view.thread, wait.hook_id))
        votes = "".join(f", {vote['by']} voted" for vote in shown["votes"])
        yield {**about, "kind": wait.kind, "text": f"{wait.label}: {shown['status']}{votes}"}
    for call in message.calls:
        if result := call.result:
            yield {**about, "from": call.name, "kind": result.status, "text": result.text}
