"""Dates and times as people type them, in ISO order. They are UTC unless they say otherwise."""

import re
import unicodedata
from datetime import datetime, timedelta, timezone

from sayso.errors import BadRequestError
from sayso.threads.pages import Span

_MOMENT = re.compile(
    r"""
    (?P<year>\d{4}) (?: [-/.\ ] (?P<month>\d\d?) (?: [-/.\ ] (?P<day>\d\d?)
    (?: (?: t | ,?\ ) (?P<hour>\d\d|\d(?!\d))
        (?: :? (?P<minute>\d\d) (?: :? (?P<second>\d\d) (?P<fraction>[.,]\d+)? )? )?
        (?: \ ? (?P<half>[ap]) \.?m\.? )?
    )?
    (?: \ ? (?: z | utc | gmt ) )?
    # In a query, an unescaped plus arrives as a space.
    (?(minute) (?:
        (?: \ ? (?P<sign>[-+]) | \ (?=\d\d:?\d\d) ) (?P<hours>\d\d?) (?: :? (?P<minutes>[0-5]\d) )?
    )? )
    )? )?
    """,
    re.ASCII | re.VERBOSE,
)
_DASHES = re.compile("[\u2010-\u2015\u2212]")


def span(since: str | None, until: str | None) -> Span:
    """A day, month or year with no time counts whole, at either end."""
    ever = Span()
    start = _moment("since", since)[0] if since and since.strip() else None
    last, end = _moment("until", until) if until and until.strip() else (None, ever.until)
    if start is not None and last is not None and start > last and start >= end:
        raise BadRequestError("`since` is later than `until`.")
    return Span(*(min(max(at, ever.since), ever.until) for at in (start or ever.since, end)))


def _moment(name: str, text: str) -> tuple[float, float]:
    """When it begins and when it ends."""
    try:
        if not (found := _MOMENT.fullmatch(_tidy(text))):
            raise ValueError
        start = _start(found)
        return start.timestamp(), _end(start, found).timestamp()
    except (ValueError, OverflowError):
        raise BadRequestError(
            f"`{name}` must be a date such as 2026-12-31, or with a time, 2026-12-31 14:30."
        ) from None


def _tidy(text: str) -> str:
    """Pasted text may have wide digits, long dashes and any kind of space."""
    text = " ".join(_DASHES.sub("-", unicodedata.normalize("NFKC", text)).lower().split())
    return re.sub(r"^(\d{4})(\d\d)(\d\d)(?!\d)", r"\1-\2-\3", text)


def _start(found: re.Match[str]) -> datetime:
    year, month, day = (int(found[name] or 1) for name in ("year", "month", "day"))
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    if offset > timedelta(hours=14):
        raise ValueError
    zone = timezone(-offset if found["sign"] == "-" else offset)
    if (hour, minute, second) == (24, 0, 0):
        return datetime(year, month, day, tzinfo=zone) + timedelta(days=1)
    fraction = timedelta(seconds=float((found["fraction"] or "0").replace(",", ".")))
    return datetime(year, month, day, hour, minute, second, tzinfo=zone) + fraction


def _end(start: datetime, found: re.Match[str]) -> datetime:
    if found["hour"] or start.year == datetime.max.year:
        return start
    if found["day"]:
        return start + timedelta(days=1)
    return (start + timedelta(days=31 if found["month"] else 366)).replace(day=1)
