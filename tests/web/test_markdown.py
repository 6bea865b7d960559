import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sayso as ai
from sayso.testing import ScriptedModel
from sayso.web import rendering
from sayso.web.markdown import MAX_CHARACTERS
from tests.support.chat import client, make_app

HARMLESS = "p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td a input"
ATTRIBUTES = "href title target rel class start dir tabindex type checked disabled aria-label"
PIECES = [
    *"[]()<>!*`\"'\\|:&# \n\t-",
    *("javascript:x", "JaVa&#115;cript:x", "data:text/html,x", "//a.test", "https://a.test/"),
    *("<img src=x onerror=x>", "<script>", "](", "![a](", "[a](", "```", "|a|\n|:-:|\n", '" on="'),
    *("- [x] ", "www.a.com", "a@b.com", "。", "好"),
]


class Checked(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in [*HARMLESS.split(), "h2", "h3", "h4", "h5", "h6"]
        attributes = dict(attributes)
        assert attributes.keys() <= set(ATTRIBUTES.split())
        if tag == "input":
            assert attributes["type"] == "checkbox" and "disabled" in attributes
        if tag == "a":
            assert attributes["href"].lower().startswith(("http://", "https://", "mailto:"))


def html(text):
    return rendering.render([text])[0]


async def post(texts, token="ann"):
    app = make_app(ai.Agent(), ScriptedModel([]))
    return await client(app, token).post("/api/markdown", json={"texts": texts})


async def test_lists_tables_and_code():
    texts = ["- a\r\n- b", "|a|\n|-:|\n|1|", "```py\n<b>\n```", "", "\ud7ff é"]
    listed, table, code, empty, accented = (await post(texts)).json()["html"]
    assert listed.count("<li>") == 2
    assert '<td class="right">1</td>' in table
    assert "<code>&lt;b&gt;" in code
    assert (empty, accented) == ("", '<p dir="auto">\ud7ff é</p>\n')


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.test/x_y_z.", ["https://a.test/x_y_z"]),
        ("(https://a.test/x) or **https://b.test**", ["https://a.test/x", "https://b.test"]),
        ("见https://a.test/x。然后", ["https://a.test/x"]),
        ("www.a.com/x、a@b.com", ["http://www.a.com/x", "mailto:a@b.com"]),
        ("main.py, notes.md, ftp://a.test and `https://a.test`", []),
    ],
)
def test_bare_links(text, links):
    assert re.findall('href="(.*?)"', html(text)) == links


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        ("这是**重点。**然后", ["重点。"]),
        ("これは**「引用」**です", ["「引用」"]),
        ("**价格(含税)**是**42**元", ["价格(含税)", "42"]),
        ("**강조.**입니다", ["강조."]),
        ("好 ** 不是 ** 粗体", []),
    ],
)
def test_bold_needs_no_spaces_where_a_script_has_none(text, bold):
    assert re.findall("<strong>(.*?)</strong>", html(text)) == bold


def test_headings_skip_no_level_and_keep_their_size():
    found = re.findall(r'<(h\d) class="size-(\d)"', html("### a\n# b\n### c\n## d"))
    assert found == [("h2", "3"), ("h2", "1"), ("h3", "3"), ("h3", "2")]


def test_an_image_becomes_a_link():
    assert html("![chart](https://a.test/?q=1)").startswith(
        '<p dir="auto"><a href="https://a.test/?q=1"'
    )
    nested = html("[![chart](https://a.test/1)](https://a.test/2)")
    assert nested.count("<a ") == 1 and "Image: chart" in nested and "a.test/1" not in nested


def test_a_link_cannot_lie_in_its_tooltip():
    assert "bank" not in html('[a](https://a.test "https://bank.test")')


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_nothing_runs_or_loads(text):
    Checked().feed(html(text))


@pytest.mark.parametrize(
    ("texts", "token", "status"),
    [(["a"], None, 401), ("a", "ann", 400), ([1], "ann", 400), ([""] * 1001, "ann", 413)],
)
async def test_refusals(texts, token, status):
    assert (await post(texts, token)).status_code == status


async def test_the_size_limit():
    assert (await post(["a" * MAX_CHARACTERS])).status_code == 200
    assert (await post(["a" * MAX_CHARACTERS, "a"])).status_code == 413


def test_a_small_text_cannot_make_endless_work(monkeypatch):
    monkeypatch.setattr(rendering, "MAX_SECONDS", 0.1)
    tables = ("|a" * 100 + "\n" + "|-" * 100 + "\n" + "a\n" * 100 + "\n") * 300
    assert rendering.render(["a", tables, "b"]) == ['<p dir="auto">a</p>\n', None, None]
    repeated = f"[a]: https://a.test/{'a' * 1000}\n\n" + "[a] " * 100
    assert html(repeated).count("<a ") == 1


def test_the_library_is_not_imported_at_start_up():
    code = "import sys, sayso.app; sys.exit('markdown_it' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
