"""The page's sign-in, the forgery check, and the page's own responses."""

import time

import pytest

import sayso as ai
from sayso import settings
from sayso.testing import ScriptedModel
from sayso.web.auth import cookies
from tests.support.chat import Chat, client, make_app

SECRET = "0123456789abcdef01234567"
KEYS = f"ann:user:{SECRET},rita:reviewer:r{SECRET}"
ELSEWHERE = {"origin": "https://elsewhere.test", "sec-fetch-site": "cross-site"}


@pytest.fixture
def instance(monkeypatch):
    def instance(keys=KEYS, authenticate=None):
        monkeypatch.setenv("SAYSO_KEYS", keys)
        return make_app(ai.Agent(), ScriptedModel(lambda _: "Hi."), authenticate=authenticate)

    return instance


async def sign_in(app, key=SECRET, **options):
    return await client(app, None).post("/api/session", json={"key": key}, **options)


async def who(app, session, token=None):
    headers = {"cookie": f"sayso_session={session}".encode()}
    person = (await client(app, token).get("/api/session", headers=headers)).json()["person"]
    return person and (person["id"], *person["roles"])


async def test_the_cookie_is_guarded_and_holds_no_secret(instance):
    plain = (await sign_in(instance())).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict", "Max-Age=43200"} <= set(plain.split("; "))
    assert SECRET not in plain and "Secure" not in plain
    proxied = await sign_in(instance(), headers={"origin": "https://localhost"})
    assert "Secure" in proxied.headers["set-cookie"]


@pytest.mark.parametrize("key", [SECRET, f" {SECRET}\r\n", f"ann:user:{SECRET}"])
async def test_it_works_on_every_instance_and_follows_its_key(instance, key):
    session = (await sign_in(instance(), key)).cookies["sayso_session"]
    assert await who(instance(), session) == ("ann", "user")
    assert await who(instance(f"ann:finance:{SECRET}"), session) == ("ann", "finance")
    assert await who(instance(f"ann:user:new{SECRET}"), session) is None


async def test_it_expires(instance, monkeypatch):
    session = (await sign_in(instance())).cookies["sayso_session"]
    later = time.time() + cookies.SESSION_SECONDS + 1
    monkeypatch.setattr(cookies.time, "time", lambda: later)
    assert await who(instance(), session) is None


async def test_it_cannot_be_altered(instance):
    app = instance()
    ann, rita = [(await sign_in(app, k)).cookies["sayso_session"] for k in (SECRET, f"r{SECRET}")]
    label, expires, signature = ann.split(".")
    for session in (
        f"{rita.split('.')[0]}.{expires}.{signature}",
        f"{label}.{int(expires) + 1}.{signature}",
        f"{label}.{'9' * 5000}.{signature}",
        f"{label}.{expires}.é",
        f"{label}.{expires}",
        label,
        "name=ann&role=*",
    ):
        assert await who(app, session) is None
    assert await who(app, ann, token="wrong") is None
    assert (await client(app, ann).get("/api/chat")).status_code == 401


@pytest.mark.parametrize("body", [{"key": "wrong"}, {}, {"name": "ann", "roles": "admin"}])
async def test_only_a_key_signs_in(instance, body):
    response = await client(instance(), None).post("/api/session", json=body)
    assert response.status_code == 401 and not response.cookies


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"sec-fetch-site": "same-origin", "origin": "https://in-front.test"}, 200),
        ({"origin": "http://localhost"}, 200),
        ({"origin": "http://in-front.test", "x-forwarded-host": "in-front.test"}, 200),
        ({"origin": "https://named.test", "sec-fetch-site": "cross-site"}, 200),
        ({"origin": "http://localhost:81", "sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://localhost:81"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        (ELSEWHERE, 403),
    ],
)
async def test_forgery_with_our_cookie_or_the_deployers(instance, monkeypatch, headers, status):
    monkeypatch.setenv("SAYSO_CORS_ORIGIN", "https://named.test")
    for app in (instance(), instance(authenticate=lambda request: ai.Principal("ann"))):
        chat = Chat(client(app, None))
        await chat.http.post("/api/session", json={"key": SECRET})
        chat.http.headers.update(headers)
        chat.type("Hello")
        assert (await chat.post()).status_code == status
        assert (await chat.http.delete(chat.path)).status_code == status
        assert (await chat.http.delete("/api/session")).status_code == status


async def test_a_key_is_no_cookie_and_works_from_anywhere(instance):
    chat = Chat(client(instance(), SECRET))
    chat.http.headers.update(ELSEWHERE)
    assert (await chat.say("Hello")).text == "Hi."


async def test_another_site_can_neither_sign_in_nor_sweep(instance):
    assert (await sign_in(instance(), headers=ELSEWHERE)).status_code == 403
    http = client(instance(authenticate=lambda request: ai.Principal("ada", ["admin"])), None)
    assert (await http.get("/api/sweep", headers=ELSEWHERE)).status_code == 403
    assert (await http.get("/api/sweep")).status_code == 200


async def test_switching_person_under_sayso_dev(instance, monkeypatch):
    monkeypatch.setattr(settings, "_development", True)
    http = client(instance(""), None)
    assert (await http.get("/api/session")).json()["person"]["roles"] == ["*"]
    await http.post("/api/session", json={"name": " Zoë; a=b ", "roles": "finance, legal+admin"})
    person = (await http.get("/api/session")).json()["person"]
    assert (person["id"], person["roles"]) == ("Zoë; a=b", ["finance", "legal", "admin"])
    assert (await http.post("/api/session", json={"name": " "})).status_code == 400
    with_keys = client(instance(), None)
    assert (await with_keys.post("/api/session", json={"name": "ann"})).status_code == 401


async def test_with_no_sign_in_only_the_page_is_served(instance):
    http = client(instance(""), None)
    assert (await http.get("/")).status_code == 200
    for method in ("GET", "POST", "DELETE"):
        assert (await http.request(method, "/api/session")).status_code == 503
