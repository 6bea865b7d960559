"""The page as the app sends it. No browser is needed."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import sayso as ai
from sayso.errors import ConfigError
from sayso.testing import ScriptedModel
from sayso.web.page import linking
from tests.support.chat import client, make_app


def site(**options):
    return client(make_app(ai.Agent(), ScriptedModel([]), **options), None)


def policy(response):
    directives = response.headers["content-security-policy"].split("; ")
    return {name: values for name, *values in map(str.split, directives)}


async def test_a_first_load_is_within_60_kb_and_is_sent_once():
    http = site()
    index = await http.get("/")
    later = [await http.get(f"/static/{linking.version()}/{n}") for n in linking.later_modules()]
    assert later and all("immutable" in each.headers["cache-control"] for each in later)
    assert int(index.headers["content-length"]) <= 60_000
    again = await http.get("/", headers={"if-none-match": index.headers["etag"]})
    assert (again.status_code, again.content) == (304, b"")


async def test_it_is_compressed_only_for_those_who_can_take_that():
    app = make_app(ai.Agent(), ScriptedModel([]))
    plain = await client(app, None).get("/", headers={"accept-encoding": "identity"})
    assert "content-encoding" not in plain.headers and plain.text.startswith("<!doctype")

    async def behind_a_rest_api(scope, receive, send):
        await app({**scope, "aws.event": {"resource": "/"}}, receive, send)

    http = httpx.AsyncClient(transport=httpx.ASGITransport(behind_a_rest_api))
    assert "content-encoding" not in (await http.get("http://localhost/")).headers


async def test_only_this_versions_later_modules_are_served():
    version = linking.version()
    for path in ("old/admin/trail.js", f"{version}/main.js", f"{version}/..%2Fpage.py"):
        assert (await site().get(f"/static/{path}")).status_code == 404


def test_every_name_that_a_module_imports_is_exported():
    """A browser would refuse such a module. Once linked, the name would only be undefined."""
    imports = re.compile(r'^import (.*?) from "(.*?)"', re.MULTILINE | re.DOTALL)
    exports = re.compile(r"^export (?:async )?[\w*]+ (\w+)", re.MULTILINE)
    for module in Path(linking.__file__).with_name("static").rglob("*.js"):
        for names, path in imports.findall(module.read_text("utf-8")):
            exported = exports.findall((module.parent / path).read_text("utf-8"))
            assert set(re.findall(r"\w+", names)) <= set(exported), module


async def test_by_default_nothing_foreign_loads_and_nobody_frames_it():
    index = await site().get("/")
    allowed = {value for values in policy(index).values() for value in values}
    known = {"'none'", "'self'", "'script'", "data:", "markdown"}
    assert {value for value in allowed if not value.startswith("'sha256-")} == known
    assert policy(index)["frame-ancestors"] == ["'none'"]
    assert index.headers["x-frame-options"] == "DENY"


async def test_the_policy_admits_only_what_the_page_names():
    page = ai.Page(
        logo=" https://cdn.test/logo.png?v=1&a=b ",
        css="https://styles.test:8443/desk.css",
        frame_ancestors=" HTTPS://App.test/, self https://*.shop.test",
    )
    index = await site(page=page).get("/")
    found = policy(index)
    assert found["frame-ancestors"] == ["https://app.test", "'self'", "https://*.shop.test"]
    assert "https://cdn.test" in found["img-src"]
    assert found["style-src"][-1] == "https://styles.test:8443"
    assert found["script-src"] == policy(await site().get("/"))["script-src"]
    assert "x-frame-options" not in index.headers
    assert 'href="https://cdn.test/logo.png?v=1&amp;a=b"' in index.text


async def test_a_style_sheet_from_a_file(tmp_path):
    (tmp_path / "desk.css").write_bytes("\ufeffp::after {\r\n content: 'é $x' }".encode())
    index = await site(page=ai.Page(css=tmp_path / "desk.css")).get("/")
    assert "<style>p::after {\n content: 'é $x' }</style>" in index.text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"title": " "}, "`title`"),
        ({"logo": "logo.png"}, "pathlib.Path"),
        ({"logo": "https://a.test;script-src *"}, "`logo`"),
        ({"logo": "//a.test/logo.png"}, "`logo`"),
        ({"logo": Path("absent.png")}, "absent.png can't be read"),
        ({"css": "desk.css"}, "pathlib.Path"),
        *(
            ({"frame_ancestors": [origin]}, "name only your own")
            for origin in (
                "*",
                "https:",
                "https://*",
                "https://*.com",
                "a.test",
                "https://a.test/x;",
            )
        ),
    ],
)
def test_a_wrong_setting_is_named(options, said):
    with pytest.raises(ConfigError, match=said):
        ai.Page(**options)


def test_nothing_is_put_together_at_start_up(tmp_path):
    code = (
        "import sys, sayso as ai; assert 'starlette' not in sys.modules;"
        "ai.create_app(ai.Agent(), model='demo', store='sqlite:///a.db', page=ai.Page());"
        "assert not {'sayso.web.page.document', 'sayso.web.page.linking'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
