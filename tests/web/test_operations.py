"""Closed by default, health, the sweep's secret, CORS and the log."""

import json
import logging
import re

import pytest

import sayso as ai
from tests.support.chat import client
from tests.support.desk import REFUND, Line, ok, refused
from tests.support.stores import fresh_store

SECRET = "s3cret-0123456789abcdef-0123"
FRONT = "https://app.example.com"


def guarded(app):
    """The method and a path of every API route but health and signing in."""
    return [
        (method, re.sub(r"{.*?}", "x", route.path))
        for route in app.routes
        if re.match(r"/api/(?!health|session)|/v1/", route.path)
        for method in route.methods - {"HEAD"}
    ]


async def test_with_no_sign_in_nothing_but_health_is_served(desk, monkeypatch, caplog):
    monkeypatch.setenv("CRON_SECRET", SECRET)
    app = desk.start(authenticate=None)
    http = client(app, SECRET)
    assert len(guarded(app)) >= 14
    for method, path in guarded(app):
        response = await http.request(method, path, json={})
        assert refused(response) == (503, "not_configured") and "SAYSO_KEYS" in response.text
    health = ok(await http.get("/api/health"))
    assert health["ok"] is False and "SAYSO_KEYS" in health["missing"][0]
    assert "SAYSO_KEYS" in caplog.text


@pytest.mark.parametrize("key", [None, "wrong", SECRET[:-1], SECRET.upper(), "ann:admin:"])
async def test_every_route_needs_a_valid_key(desk, monkeypatch, key):
    monkeypatch.setenv("SAYSO_KEYS", f"ann:admin:{SECRET}")
    app = desk.start(authenticate=None)
    for method, path in (each for each in guarded(app) if "/callbacks/" not in each[1]):
        response = await client(app, key).request(method, path, json={})
        assert refused(response) == (401, "unauthenticated")
        assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("authenticate", [lambda _: True, lambda _: "ann", lambda _: {}["hunter2"]])
async def test_a_faulty_authenticate_lets_no_one_in(desk, authenticate):
    response = await desk.http(app=desk.start(authenticate=authenticate)).get("/api/chat")
    assert refused(response)[0] == 500 and "hunter2" not in response.text


async def test_the_sweep_takes_the_cron_secret_or_an_admin(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_KEYS", f"ann:reviewer:a{SECRET},root:admin:b{SECRET}")
    monkeypatch.setenv("CRON_SECRET", f" {SECRET}\n")
    app = desk.start(authenticate=None)
    keys = (SECRET, f"b{SECRET}", f"a{SECRET}", None)
    codes = [(await client(app, key).get("/api/sweep")).status_code for key in keys]
    assert codes == [200, 200, 403, 401]
    assert refused(await client(app, SECRET).get("/api/chat")) == (401, "unauthenticated")


async def test_health_is_public_and_asks_the_store_seldom(desk):
    line, asked = Line(desk.store), []
    line.fault = asked.append
    http = client(desk.start(store=line), None)
    assert [ok(await http.get("/api/health"))["ok"] for _ in range(20)] == [True] * 20
    assert asked == ["read"]


async def test_a_missing_table_is_named_by_health_and_by_requests(desk, caplog):
    with fresh_store("dynamodb"):
        app = desk.start(store="dynamodb://absent")
        (problem,) = ok(await client(app, None).get("/api/health"))["missing"]
        response = await client(app).get("/api/chat")
        await app.threads.store.aclose()
    assert refused(response) == (503, "store_unavailable")
    assert all("create-table" in said for said in (problem, response.text, caplog.text))


def preflight(app, origin):
    asked = {"access-control-request-method": "POST"}
    asked |= {"access-control-request-headers": "authorization,content-type", "origin": origin}
    return client(app, None).options("/api/chat", headers=asked)


async def test_cors_is_off_by_default(desk):
    assert "access-control-allow-origin" not in (await preflight(desk.start(), FRONT)).headers


@pytest.mark.parametrize(
    "setting",
    [FRONT, " HTTPS://App.Example.com/ ", f"{FRONT}:443", f"http://localhost:3, {FRONT},"],
)
async def test_cors_lets_in_the_named_origin_alone(desk, monkeypatch, setting):
    monkeypatch.setenv("SAYSO_CORS_ORIGIN", setting)
    app = desk.start()
    assert (await preflight(app, FRONT)).headers.get("access-control-allow-origin") == FRONT
    for other in (f"{FRONT}.example.org", "http://app.example.com", "null"):
        assert "access-control-allow-origin" not in (await preflight(app, other)).headers


@pytest.mark.parametrize("authenticate", [lambda _: None, lambda _: 1 / 0], ids=["401", "500"])
async def test_a_front_end_can_read_errors(desk, monkeypatch, authenticate):
    monkeypatch.setenv("SAYSO_CORS_ORIGIN", FRONT)
    http = client(desk.start(authenticate=authenticate))
    response = await http.get("/api/chat", headers={"origin": FRONT})
    assert response.headers.get("access-control-allow-origin") == FRONT


async def test_a_turn_logs_one_json_line_with_no_text(desk, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("sayso.turn"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("sayso.turn"), "propagate", False)
    caplog.set_level(logging.INFO, "sayso.turn")
    chat = await desk.paused(f"Private lookup() {REFUND}", id='a\n"b')
    await chat.decide(True, reason="Private")
    await desk.vote(chat.calls[1]["approval"]["id"])  # A repeat is no turn.
    desk.model_errors = [ai.errors.ModelError("Private")]
    await chat.say("Private")
    lines = [record.getMessage() for record in caplog.records if record.name == "sayso.turn"]
    paused, done, failed = map(json.loads, lines)
    assert [turn["outcome"] for turn in (paused, done, failed)] == ["waiting", "done", "failed"]
    assert (done["thread_id"], done["owner"], done["steps"]) == (chat.id, "ann", 1)
    assert done["message_id"] == paused["message_id"] == chat.messages[1]["id"]
    assert done["usage"]["input_tokens"] > 0 and done["duration_ms"] >= 0
    assert failed["error"] == "model_failed"
    assert not re.search(r"Private|kettle|Paid|Done|amount|\n", "".join(lines))
