import re
import signal
import socket
import sys

import httpx
import pytest

from tests.cli.serving import dev, eventually
from tests.platforms import building
from tests.platforms.building import run, sayso, uv
from tests.platforms.cycle import KEY, pause, resume
from tests.support.chat import Chat, client
from tests.support.desk import until
from tests.support.loopback import Service

pytestmark = pytest.mark.xdist_group("dev")

APP = """
import os
from starlette.responses import PlainTextResponse
from words.deep import WORD

app = PlainTextResponse(WORD + os.environ.get("ENDING", ""))
"""


def get(url, **headers):
    return httpx.get(url, headers=headers, verify=False, timeout=30, trust_env=False)


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_installed_elsewhere_it_runs_the_whole_cycle_across_a_kill(tmp_path, source):
    origin = building.clone(tmp_path / "origin")
    building.plant_secrets(origin)
    if source == "wheel":
        run(uv(), "build", "-q", "--wheel", "--python", sys.executable, cwd=origin)
        (requirement,) = origin.glob("dist/*.whl")
    else:
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
            run("git", *step, cwd=origin)
        requirement = f"git+{origin.as_uri()}"
    run(uv(), "venv", "-q", "--python", sys.executable, cwd=tmp_path)
    run(uv(), "pip", "install", "-q", "--python", ".venv", requirement, cwd=tmp_path)
    origin.rename(tmp_path / "moved")
    assert building.holds_secret(next(tmp_path.glob(".venv/lib/*/site-packages/sayso"))) == []
    (empty := tmp_path / "empty").mkdir()
    program = [tmp_path / ".venv/bin/sayso"]
    with dev(cwd=empty, program=program) as first:
        chat = await pause(client(first.url, None))
    with dev(cwd=empty, program=program, port=first.port) as second:
        await resume(chat, client(second.url, None))


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    (folder / "api.py").write_text("raise SystemExit('This is not the example.')")
    with dev(cwd=folder, env={"SAYSO_CORS_ORIGIN": " http://localhost:3000/ "}) as process:
        yield process


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "[::1]:1", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://localhost:3000", "sec-fetch-site": "cross-site"}, 200),
        ({"host": "example.com", "origin": "http://example.com"}, 403),
        ({"host": "localhost.example.com"}, 403),
        ({"origin": "https://example.com"}, 403),
        ({"origin": "http://localhost:3001"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "document"}, 403),
    ],
)
def test_no_other_page_can_drive_it(example, headers, status):
    assert get(f"{example.url}/api/sweep", **headers).status_code == status


SITE = """
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route
import sayso as ai

@ai.tool
def render(ctx: ai.ToolContext):
    print(ctx.callback.url, flush=True)
    return ai.Later()

model = ai.testing.ScriptedModel([ai.testing.call("render"), "Rendered."])
page = ai.Page(frame_ancestors="http://localhost:3000")
desk = ai.create_app(ai.Agent([render]), model=model, page=page)
app = Starlette(routes=[Route("/", HTMLResponse("Home")), Mount("/desk", desk)])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "shop.py").write_text(SITE)
    with dev("shop.py", cwd=folder) as process:
        yield process


def test_only_the_sites_that_a_page_names_may_frame_it(example, site):
    def ancestors(url):
        framed = get(url, **{"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"})
        policy = framed.headers["content-security-policy"]
        return framed.status_code, re.findall(r"frame-ancestors ([^;,]*)", policy)

    assert ancestors(f"{site.url}/desk/") == (200, ["http://localhost:3000"])
    assert ancestors(f"{site.url}/") == (200, ["'self'"])
    assert ancestors(example.url) == (200, ["'none'"])
    assert ancestors(f"{site.url}/desk/api/sweep")[0] == 403


async def test_a_callback_needs_no_setting_even_when_mounted(site):
    chat = await Chat(client(f"{site.url}/desk", None)).say("Render it.")
    url = site.stdout.readline().strip()
    assert url.startswith(f"{site.url}/desk/api/callbacks/")
    assert (await chat.http.post(url, json="A film")).status_code == 200

    async def is_reported():
        return (await chat.reload()).text == "Rendered."

    await until(is_reported)


def test_a_port_in_use_is_one_line(example, tmp_path):
    done = sayso("dev", "--port", str(example.port), cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert done.stdout.startswith(f"sayso: Can't listen on port {example.port}")
    assert done.stdout.count("\n") == 1


def test_keys_in_dotenv_are_asked_for(tmp_path):
    (tmp_path / ".env").write_bytes(f'\ufeffSAYSO_KEYS = "ann:user:{KEY}"\r\n'.encode())
    with dev(cwd=tmp_path) as process:
        assert get(f"{process.url}/api/chat").status_code == 401
        assert get(f"{process.url}/api/chat", authorization=f"Bearer {KEY}").status_code == 200


def test_a_store_pulled_from_vercel_is_left_alone(tmp_path):
    with Service() as production:
        pulled = f"VERCEL=1\nKV_REST_API_URL={production.url}\nKV_REST_API_TOKEN=hush"
        (tmp_path / ".env.local").write_text(pulled)
        with dev(cwd=tmp_path) as process:
            assert get(f"{process.url}/api/chat").status_code == 200
    assert production.requests == []


@pytest.fixture
def project(tmp_path):
    for name, text in {"api/index.py": APP, "words/deep.py": "WORD = 'one'"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    return tmp_path


def test_it_reloads_on_change_and_outlives_a_broken_edit(project):
    with dev(cwd=project) as process:
        assert get(process.url).text == "one"
        for name, text, answer in [
            ("words/deep.py", "WORD = 'two'", "two"),
            ("words/deep.py", "WORD = ", "can't start"),
            ("words/deep.py", "WORD = 'six'", "six"),
            (".env", "ENDING=!", "six!"),
            (".env.local", "ENDING=?", "six?"),
            (".env.local", 'ENDING=""', "six!"),
        ]:
            (project / name).write_text(text)
            eventually(lambda answer=answer: answer in get(process.url).text)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_however_it_is_ended_the_port_is_let_go(project, how, request):
    # A background job ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with dev("api/index.py", cwd=project) as process:
        assert get(process.url).text == "one"
        process.send_signal(how)
        process.wait()
        eventually(lambda: is_free(process.port))


@pytest.mark.parametrize(
    ("arguments", "dotenv", "told"),
    [
        (["shop.main:app"], b"", "There is no module shop.main"),
        (["json:app"], b"", "json has no app called app"),
        ([], b"SAYSO_KEYS=ann:user:short", "SAYSO_KEYS"),
        ([], "SAYSO_MODEL=demo".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_failed_start_is_one_line(tmp_path, arguments, dotenv, told):
    (tmp_path / ".env").write_bytes(dotenv)
    done = sayso("dev", *arguments, "--port", "0", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert told in done.stdout
    assert done.stdout.count("\n") == 1
