"""Rows as CSV whose cells stay text, in a spreadsheet and in a terminal."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sayso.data import text_of

Row = Mapping[str, Any]

AUDIT_COLUMNS = (
    *("at", "owner", "owner_source", "thread_id", "event", "by", "source", "roles", "agent"),
    *("tool", "call_id", "approval_id", "grant_id", "gated", "input", "details", "reason"),
    *("outcome", "output", "other"),
)

#: Excel reads a file as UTF-8 only if it begins with this.
_BYTE_ORDER_MARK = "\ufeff"
#: Excel holds 32,767 characters in a cell, and counts an emoji as two.
_MAX_CELL_BYTES = 2 * 32_000
_CUT = " [The rest is in the JSON export.]"
#: These drive a terminal, or reorder the text around them. Line ends and tabs are spared.
_CONTROLS = re.compile(r"[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
#: A spreadsheet would run these as formulas, or lose digits by reading them as numbers.
_MISREAD = re.compile(
    r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]|(0\d+|\d{12,}|\d+[eE][-+]?\d+)\Z"
)


def audit_csv(entries: Iterable[Row], *, header: bool) -> str:
    return as_csv((with_other(entry, AUDIT_COLUMNS) for entry in entries), AUDIT_COLUMNS, header)


def as_csv(rows: Iterable[Row], columns: Sequence[str], header: bool) -> str:
    """Text is always quoted, since some spreadsheets also split at semicolons and tabs."""
    text = io.StringIO()
    if header:
        text.write(f"{_BYTE_ORDER_MARK}{','.join(columns)}\r\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def with_other(row: Row, columns: Sequence[str]) -> Row:
    """Its fields that have no column are gathered under `other`."""
    return {**row, "other": {name: v for name, v in row.items() if name not in columns} or None}


def without_controls(text: str) -> str:
    """Control characters are written as JSON would escape them."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _cell(value: Any) -> str | int:
    if type(value) is int:
        return value
    text = "" if value is None else without_controls(text_of(value))
    if len(units := text.encode("utf-16-le")) > _MAX_CELL_BYTES:
        text = units[:_MAX_CELL_BYTES].decode("utf-16-le", "ignore") + _CUT
    return f"'{text}" if _MISREAD.match(text) else text
