"""A file reaches the model as what it is, whether it was posted or given to a bare run."""

from base64 import b64encode

import pytest

from sayso.errors import AttachmentRejectedError, BadRequestError
from sayso.messages import FilePart, user_message
from sayso.models import ModelRequest
from sayso.protocols.attachments import attachment
from sayso.providers import get_model
from tests.support.provider_wires import MODELS

JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF\0"
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"
ZIP = b"PK\x03\x04\x14\0\0\0"


def inline(data, kind):
    return f"data:{kind};base64,{b64encode(data).decode()}"


def given(url, media_type, filename):
    return FilePart(url=url, media_type=media_type, filename=filename)


def sent(*content, wire="chat"):
    model = get_model(MODELS[wire], base_url="http://127.0.0.1", api_key="k")
    return model.body(ModelRequest([user_message(*content)]))["messages"][0]["content"]


either_way = pytest.mark.parametrize("made", [attachment, given])


@either_way
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", "€"),
        ("utf-8", "MZ,Mozambique ~{ab~} +ADw-"),
        ("utf-8", "\x1b[31mfailed\x1b[0m\n" * 5),
        pytest.param("utf-8", "x" * 300_000 + "é", id="late accent"),
        ("utf-8-sig", "José;São Paulo\r\n日本語"),
        ("utf-16", "José;São Paulo\r\n日本語"),
        ("cp1252", "José;São Paulo;42,50 €\r\nO\u2019Brien;Köln;£20"),
        ("cp1250", "Łódź,żółć,Kraków"),
        ("cp1251", "1,Москва"),
        ("cp932", "住所,東京都"),
        ("gbk", "姓名,北京"),
    ],
)
def test_text_is_read_in_its_own_encoding(made, encoding, text):
    file = made(inline(text.encode(encoding), "text/csv"), "text/csv", "a.csv")
    # One string, since servers for models that read only text may refuse a list.
    assert sent("Sum this", file) == f"Sum this\n\nAttached file a.csv:\n\n{text}"


@either_way
@pytest.mark.parametrize(
    "kind",
    ["application/sql", "application/x-sh", "application/csv", "video/mp2t", "image/png", ""],
)
def test_text_is_text_under_any_type(made, kind):
    assert sent(made(inline(b"SELECT 1;", kind), kind, "a")).endswith("\n\nSELECT 1;")


@pytest.mark.parametrize("kind", ["", "application/octet-stream", "application/x-ndjson"])
def test_a_coloured_log_is_text_without_being_called_so(kind):
    log = "\x1b[31méchec\x1b[0m\n" * 5
    assert sent(attachment(inline(log.encode(), kind), kind, "build.out")).endswith(log)


@pytest.mark.parametrize(("content", "told"), [("", "is empty"), ("%%%", "is not valid base64")])
def test_a_file_with_nothing_to_read_says_why(content, told):
    with pytest.raises(BadRequestError, match=f"a.csv {told}"):
        attachment(f"data:text/csv;base64,{content}", "text/csv", "a.csv")


@either_way
@pytest.mark.parametrize("kind", ["image/png", "text/plain", "application/pdf", ""])
@pytest.mark.parametrize(
    ("data", "real"),
    [
        (JPEG, "image/jpeg"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "image/webp"),
        (b"%PDF-1.4\n", "application/pdf"),
    ],
)
def test_an_image_or_pdf_goes_under_its_real_type(made, kind, data, real):
    [block] = sent(made(inline(data, kind), kind, "a.png"), wire="anthropic")
    assert block["source"]["media_type"] == real


@pytest.mark.parametrize("start", [b"\r\n", b"\xef\xbb\xbf"])
def test_a_pdf_with_bytes_before_its_header_is_left_to_the_vendor(start):
    url = inline(start + b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n\0\1\2", "application/pdf")
    assert attachment(url).media_type == "application/pdf"


@pytest.mark.parametrize(
    ("data", "kind"), [(HEIC, "image/jpeg"), (ZIP, "text/csv"), (bytes(range(256)), "text/plain")]
)
def test_another_kind_of_file_is_refused_by_name(data, kind):
    good, bad = given(inline(JPEG, ""), "", "good"), given(inline(data, kind), kind, "bad")
    with pytest.raises(BadRequestError, match="bad has the type") as refused:
        attachment(bad.url, kind, "bad")
    assert refused.value.code == "unsupported_file"
    with pytest.raises(AttachmentRejectedError, match="bad has the type") as rejected:
        sent(good, bad)
    assert rejected.value.url == bad.url


def test_a_link_to_a_stored_file_is_left_as_it_was_posted():
    posted = ("/api/chat/t/files/f1", "text/csv", "a.csv")
    assert attachment(*posted) == given(*posted)
    with pytest.raises(BadRequestError, match="https"):
        attachment("//a.test/f", "image/png")
