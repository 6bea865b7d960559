"""The docs' examples run, and their links lead somewhere."""

import ast
import inspect
import re
import sys
import types

import pytest

import sayso as ai
from sayso.threads import Threads
from tests.support.docs import examples
from tests.support.needs import ROOT

PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")])
async def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAYSO_MODEL", "demo")
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    for code, tested_in in examples(page, "python"):
        if tested_in:
            assert page in (ROOT / tested_in).read_text(encoding="utf-8")
            continue
        ran = eval(compile(code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
        if inspect.isawaitable(ran):
            await ran


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_the_links_lead_somewhere(page):
    prose = re.sub(
        r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.S
    )
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({page})" not in readme] == []


def test_the_reference_has_every_argument_of_create_app():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    _, *options = inspect.signature(ai.create_app).parameters
    assert [name for name in options if f"`{name}`" not in page] == []


def test_the_reference_has_every_method_of_threads():
    page = (ROOT / "docs/threads.md").read_text(encoding="utf-8")
    methods = inspect.getmembers(Threads, inspect.isfunction)
    public = (name for name, _ in methods if not name.startswith("_"))
    assert [name for name in public if not re.search(f"`{name}[`(]", page)] == []
