import asyncio
import json
import shutil
import sys
import threading

import pytest

from sayso.platforms.vercel_waker import TOPIC
from tests.platforms import building
from tests.platforms.cycle import KEY, SETTINGS, pause, resume, turn_lines
from tests.platforms.on_vercel import OnVercel
from tests.support.chat import Chat, client
from tests.support.model_server import ModelServer, says
from tests.support.stores import fresh_store

pytestmark = pytest.mark.xdist_group("bundles")


@pytest.fixture
def settings():
    """What a project with a connected KV store has: nothing sets SAYSO_STORE."""
    with fresh_store("kv") as backend:
        yield SETTINGS | {k: v for k, v in backend.env.items() if k != "SAYSO_STORE"}


def test_the_build_is_a_streaming_function_a_subscriber_and_a_cron(uploaded, function, subscriber):
    output = uploaded / ".vercel/output"
    assert set(output.glob("functions/**/*.func")) == {function, subscriber}
    (trigger,) = json.loads((subscriber / ".vc-config.json").read_text())["experimentalTriggers"]
    assert (trigger["topic"], trigger["consumer"]) == (TOPIC, "sayso")
    assert trigger["maxDeliveries"] > 1
    assert not list(output.glob("static/**/*"))
    config = json.loads((function / ".vc-config.json").read_text())
    assert config["supportsResponseStreaming"]
    assert config["maxDuration"] == 300
    (cron,) = json.loads((output / "config.json").read_text())["crons"]
    minute, hour, *_ = cron["schedule"].split()
    assert (cron["path"], minute.isdigit(), hour.isdigit()) == ("/api/sweep", True, True)
    assert list(function.rglob("sayso/**/app.*.pyc"))
    assert not (function / "_vendor/h2").exists(), "httpcore would load it at every start."


def test_the_bundle_holds_no_secret_or_test(checkout, function):
    assert building.holds_secret(checkout / "api")
    assert building.holds_secret(function) == []
    assert not (function / "tests").exists()


def test_a_local_build_stops_before_it_bundles_a_secret(uploaded, tmp_path):
    project = shutil.copytree(uploaded, tmp_path / "p", ignore=shutil.ignore_patterns(".vercel"))
    building.plant_secrets(project)
    done = building.vercel_build(project, check=False)
    assert done.returncode
    assert "would bundle .env, .env.prod, .sayso" in done.stdout
    assert not (project / ".vercel/output/functions").exists()


@pytest.mark.parametrize(("budget", "passes"), [("", False), ("61", False), (" 60 ", True)])
@pytest.mark.parametrize("pattern", ["api/index.py", "api/**/*.py"])
def test_a_build_stops_if_the_budget_outlasts_the_duration(tmp_path, budget, passes, pattern):
    functions = {"api/other.py": {"maxDuration": 5}, pattern: {"maxDuration": 60}}
    (tmp_path / "vercel.json").write_text(json.dumps({"functions": functions}))
    command = [sys.executable, "-m", "sayso.platforms.vercel"]
    env = {"SAYSO_TIME_BUDGET_SECONDS": budget}
    done = building.run(*command, cwd=tmp_path, env=env, check=False)
    assert (done.returncode == 0) == passes
    assert ("Set SAYSO_TIME_BUDGET_SECONDS=60" in done.stdout) != passes


def test_a_build_stops_if_nothing_would_receive_its_wake_ups(tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / "api/vercel_queue.py").touch()
    done = building.run(sys.executable, "-m", "sayso.platforms.vercel", cwd=tmp_path, check=False)
    assert done.returncode
    assert "add a [[tool.vercel.subscribers]] table" in done.stdout


async def test_the_whole_cycle_runs_on_kv_across_instances(function, python, settings, queue):
    settings |= {"CRON_SECRET": "a-long-secret-for-the-cron", "VERCEL_OIDC_TOKEN": "t", **queue.env}
    with OnVercel(function, python, settings) as first:
        chat = await pause(client(first.url, KEY), "orders/1001 é%41")
    with OnVercel(function, python, settings) as second:
        await resume(chat, http := client(second.url, KEY))
        for path in ("/api/agent.py", "/pyproject.toml", "/lib/sayso/app.py"):
            assert (await http.get(path)).status_code == 404
        swept = await client(second.url, settings["CRON_SECRET"]).get("/api/sweep")
        assert swept.status_code == 200
    assert turn_lines(second.log)
    assert queue.messages == []
    assert KEY not in second.log
    assert "Refunded" not in second.log


async def test_tokens_stream_and_a_turn_outlives_its_client(function, python, settings):
    go_on = threading.Event()
    with ModelServer(says("First", go_on, " and second.")) as model:
        settings |= {"SAYSO_MODEL": "gateway:a/b", "AI_GATEWAY_BASE_URL": model.url}
        with OnVercel(function, python, settings) as vercel:
            chat = Chat(client(vercel.url, KEY))
            chat.type("Hello")
            headers = {"x-vercel-oidc-token": "oidc-1", "x-vercel-internal-invocation-id": "one"}
            async with chat.http.stream(
                "POST", "/api/chat", json=chat.body(), headers=headers
            ) as r:
                async for line in r.aiter_lines():
                    if "First" in line:
                        break
            assert (await chat.history())["status"] == "running"
            await asyncio.to_thread(vercel.ended.get, timeout=30)
            assert vercel.ended.empty(), "The platform was told that the turn's request was over."
            go_on.set()
            assert await asyncio.to_thread(vercel.ended.get, timeout=30) == "one"
        # The instance is gone as soon as the invocation is.
        with OnVercel(function, python, settings) as vercel:
            chat.http = client(vercel.url, KEY)
            assert (await chat.reload()).text == "First and second."
    assert model.requests[0].headers["authorization"] == "Bearer oidc-1"


async def test_with_no_settings_it_says_what_to_set(function, python):
    with OnVercel(function, python, {}) as vercel:
        health = await client(vercel.url).get("/api/health")
        refused = await client(vercel.url).get("/api/chat")
    assert (health.status_code, refused.status_code) == (200, 503)
    for name in ("SAYSO_KEYS", "SAYSO_MODEL", "SAYSO_STORE"):
        assert name in health.text
        assert name in refused.text
        assert name in vercel.log
