import pytest

from sayso.web.spreadsheet import audit_csv
from tests.support.operating import csv_rows


def cell(value):
    (row,) = csv_rows(audit_csv([{"reason": value}], header=True))
    return row["reason"]


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t1", "\n=1", "\uff1d1", "\xa0=1"),
        *("007", "108234567890123456789", "12e5"),
    ],
)
def test_what_a_spreadsheet_would_run_or_round_gets_an_apostrophe(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ['Zoë said "a, b"', "one\r\ntwo\n", "1001", "a;=1", "👩‍💻 שלום"])
def test_other_text_comes_back_as_it_was(text):
    assert cell(text) == text


def test_text_is_quoted_and_the_file_says_that_it_is_utf_8():
    text = audit_csv([{"reason": "a;=1"}], header=True)
    assert text.startswith("\ufeffat,") and '"a;=1"' in text


def test_control_characters_are_spelt_out():
    assert cell("\0\x1b[2J\r\x9b\u202e") == r"\u0000\u001b[2J\u000d\u009b\u202e"


def test_a_cell_fits_excel_and_says_when_it_was_cut():
    cut = cell("🙂" * 20_000)
    assert len(cut.encode("utf-16-le")) // 2 <= 32_767
    assert cut.endswith("🙂 [The rest is in the JSON export.]")


def test_no_field_is_lost():
    (row,) = csv_rows(audit_csv([{"event": "erased", "person": "ann"}], header=True))
    assert (row["event"], row["other"], row["input"]) == ("erased", '{"person":"ann"}', "")
