"""What the operator's commands print: rows on standard output, and notes on standard error."""

import io
import re
import sys
import time
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from sayso.data import text_of
from sayso.web.spreadsheet import Row, as_csv, with_other, without_controls

PROGRESS_SECONDS = 2.0

_WIDEST_COLUMN = 40
_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]")


class Rows:
    """Prints each page as it comes, as a `table`, as `csv`, or as `json`, one object a line."""

    def __init__(self, form: str, columns: Sequence[str]) -> None:
        self.count = 0
        self._form = form
        self._columns = columns
        self._widths: list[int] = []
        if isinstance(sys.stdout, io.TextIOWrapper):
            if form == "table":
                sys.stdout.reconfigure(errors="backslashreplace")
            else:  # A file's bytes must not depend on the system's language or line ends.
                sys.stdout.reconfigure(encoding="utf-8", newline="")
        if form == "csv":
            sys.stdout.write(as_csv((), columns, header=True))

    def add(self, rows: Sequence[Row]) -> None:
        self.count += len(rows)
        whole = (with_other(row, self._columns) for row in rows)
        if self._form == "json":
            sys.stdout.writelines(f"{one_line(to_json(row).decode())}\n" for row in rows)
        elif self._form == "csv":
            sys.stdout.write(as_csv(whole, self._columns, header=False))
        elif rows:
            self._tabulate([[one_line(row.get(name)) for name in self._columns] for row in whole])
        sys.stdout.flush()

    def _tabulate(self, lines: list[list[str]]) -> None:
        """The first page sets the widths. A longer cell pushes the rest along, and is not cut."""
        if not self._widths:
            lines.insert(0, [name.upper() for name in self._columns])
            columns = zip(*lines, strict=True)
            self._widths = [min(max(map(len, cells)), _WIDEST_COLUMN) for cells in columns]
        for cells in lines:
            print("  ".join(map(str.ljust, cells, self._widths)).rstrip())


class Progress:
    """Says how far a run has come, if it takes long."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._said_at = time.monotonic()

    def __call__(self, done: int) -> None:
        if time.monotonic() - self._said_at >= PROGRESS_SECONDS:
            self._said_at = time.monotonic()
            note(f"{self._what} so far: {done:,}")


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


def one_line(value: Any) -> str:
    """Text that can't start a line of its own, or drive the terminal. Valid JSON stays valid."""
    text = "" if value is None else without_controls(text_of(value))
    short = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
    return _BREAKS.sub(lambda found: short.get(found[0], f"\\u{ord(found[0]):04x}"), text)
