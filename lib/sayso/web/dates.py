"""Dates and times as people type them, in ISO order. They are UTC unless they say otherwise."""

import re
from datetime import UTC, datetime, timedelta

from sayso.errors import BadRequestError
from sayso.threads.pages import Span

_MOMENT = re.compile(
    r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)"
    r"(?:[Tt\s]+(\d\d?)(?::(\d\d)(?::(\d\d)([.,]\d+)?)?)?"
    # In a query, an unescaped plus arrives as a space.
    r"(?:\s*(?:[Zz]|UTC|utc)|(?:\s*([-+])|\s)(\d\d):?(\d\d)?)?)?)?",
    re.ASCII,
)


def span(since: str | None, until: str | None) -> Span:
    """A day or a month with no time counts whole, at either end."""
    default = Span()
    start = _moment("since", since)[0] if since and since.strip() else default.since
    end = _moment("until", until)[1] if until and until.strip() else default.until
    if start > end or (start == end and until and ":" not in until):
        raise BadRequestError("`since` is later than `until`.")
    return Span(*(min(max(at, default.since), default.until) for at in (start, end)))


def _moment(name: str, text: str) -> tuple[float, float]:
    """When it begins and when it ends."""
    found = _MOMENT.fullmatch(re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", text.strip()))
    try:
        if found is None:
            raise ValueError
        year, month, day, hour, minute, second, fraction, sign, hours, minutes = found.groups()
        start = datetime(
            int(year),
            int(month),
            int(day or 1),
            int(hour or 0),
            int(minute or 0),
            int(second or 0),
            tzinfo=UTC,
        )
        if hour is None:
            after = start + timedelta(days=1 if day else 31)
            return start.timestamp(), (after if day else after.replace(day=1)).timestamp()
    except (ValueError, OverflowError):
        raise BadRequestError(
            f"`{name}` must be a date such as 2026-12-31, or with a time, 2026-12-31 14:30."
        ) from None
    offset = (int(hours or 0) * 3600 + int(minutes or 0) * 60) * (-1 if sign == "-" else 1)
    at = start.timestamp() + float((fraction or "0").replace(",", ".")) - offset
    return at, at
