"""Audit entries as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from sayso.conversation.big_values import text_of

_COLUMNS = (
    *(
        "at",
        "owner",
        "owner_source",
        "thread_id",
        "event",
        "by",
        "source",
        "roles",
        "agent",
        "tool",
    ),
    *(
        "call_id",
        "approval_id",
        "grant_id",
        "gated",
        "input",
        "details",
        "reason",
        "outcome",
        "output",
    ),
)


def as_csv(entries: Iterable[Mapping[str, Any]], *, header: bool = True) -> str:
    """Any other fields of an entry are in the last column, as JSON."""
    writer = csv.writer(text := io.StringIO())
    if header:
        writer.writerow([*_COLUMNS, "other"])
    for entry in entries:
        other = {name: value for name, value in entry.items() if name not in _COLUMNS}
        writer.writerow(map(_cell, [*map(entry.get, _COLUMNS), other or None]))
    return text.getvalue()


def _cell(value: Any) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    text = "" if value is None else text_of(value).replace("\0", "")
    is_formula = text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20"))
    return f"'{text}" if is_formula or text.startswith(("\t", "\r", "\n")) else text
