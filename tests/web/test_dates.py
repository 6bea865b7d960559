from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.errors import BadRequestError
from sayso.threads.pages import Span
from sayso.web.dates import span


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-05", "2026-3-5", "2026/03/05", "2026.3.5", "20260305", "2026 03 05"),
        *(" 2026-03-05\r\n", "2026-03-05Z", "2026-03-05 UTC", "2026\u201303\u201305"),
        "\uff12\uff10\uff12\uff16/3/5",
    ],
)
def test_a_day_counts_whole(text):
    assert span(text, text) == (at("2026-03-05T00"), at("2026-03-06T00"))


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2026-12", "2026-12-01", "2027-01-01"),
        ("2028/2", "2028-02-01", "2028-03-01"),
        ("2026", "2026-01-01", "2027-01-01"),
        ("2028", "2028-01-01", "2029-01-01"),
    ],
)
def test_so_do_a_month_and_a_year(text, start, end):
    assert span(text, text) == (at(f"{start}T00"), at(f"{end}T00"))


@pytest.mark.parametrize(
    "time",
    [
        *("T14:30", " 14:30", "t14:30:00z", "T14:30:00.000Z", ", 14:30", "\xa014:30 UTC", "T1430Z"),
        *("T16:30+02:00", "T16:30:00 02:00", " 16:30 +0200", " 9:30-05", " 20:00 GMT+5:30"),
        *(" 2:30 PM", " 2:30p.m.", "T14:30:00,0+00:00"),
    ],
)
def test_a_time_is_a_moment(time):
    assert span(f"2026-03-05{time}", f"20260305{time}") == (at("2026-03-05T14:30"),) * 2


def test_midnight_and_noon():
    assert span("2026-03-05 12am", "2026-03-05 24:00") == span("2026-03-05", "2026-03-05")
    assert span("2026-03-05 12 pm", "2026-03-05") == (at("2026-03-05T12"), at("2026-03-06T00"))


@pytest.mark.parametrize(
    "text",
    [
        *("yesterday", "05/03/2026", "26-03-05", "2026-02-30", "2026-13", "1772668800", "0000"),
        *("2026-03-05 25:00", "2026-03-05 14:61", "2026-03-05 14:30+99", "2026-03-05 14 05"),
        *("2026-03-05 14:30 EST", "2026-03-05 14pm", "2026-03-05T", "2026-03-05\0"),
        *("2026-03-05 14:30 15", "2026-03-05 143"),
    ],
)
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(BadRequestError, match="`until` must be a date such as"):
        span(None, text)


def test_either_end_may_be_left_out_or_far_away():
    assert span(" ", None) == span("0001-01-01", "9999-12-31") == Span()
    assert span("9999", None) == (Span().until,) * 2
    for since, until in (("2026-03-06", "2026-03-05"), ("2026-03-05 10:01", "2026-03-05 10:00")):
        with pytest.raises(BadRequestError, match="later than"):
            span(since, until)


@given(st.datetimes(datetime(1971, 1, 1), datetime(4000, 1, 1)), st.integers(-56, 56))
def test_what_python_writes_is_read_as_python_reads_it(moment, quarters):
    hours, minutes = divmod(abs(quarters) * 15, 60)
    text = f"{moment.isoformat()}{'-' if quarters < 0 else '+'}{hours:02}:{minutes:02}"
    assert span(text, None).since == pytest.approx(
        datetime.fromisoformat(text).timestamp(), abs=1e-4
    )
