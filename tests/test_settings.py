"""Settings as people paste them. A bad one fails at start-up, and a missing one is asked for."""

import os
from unittest.mock import patch

import pytest

import sayso as ai
from sayso.errors import ConfigError
from tests.support.chat import Chat, client
from tests.support.desk import ok, refused
from tests.support.stores import fresh_store

ANN, BOB = "a1b2c3d4e5f6a1b2c3d4e5f6", "9f8e7d6c5b4a9f8e7d6c5b4a"
KEYS = f"ann:user:{ANN},bob:user+admin:{BOB}"
PLATFORMS = [{"VERCEL": "1"}, {"AWS_LAMBDA_FUNCTION_NAME": "desk"}]


@pytest.fixture
def start(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def start(**settings):
        os.environ.update({"SAYSO_KEYS": KEYS, "SAYSO_MODEL": "demo", **settings})
        return ai.create_app(ai.Agent())

    # Not monkeypatch, which would put back the variables of a test's store after that has closed.
    with patch.dict(os.environ):
        yield start


async def threads_of(app, key):
    return [thread["id"] for thread in ok(await client(app, key).get("/api/chat"))["threads"]]


async def works_like_clean_keys(start, keys):
    await Chat(client(start(), ANN), "hers").say("Hello")
    app = start(SAYSO_KEYS=keys)
    assert (await threads_of(app, ANN), await threads_of(app, BOB)) == (["hers"], [])
    ok(await client(app, BOB).get("/api/chat/hers/audit?owner=ann"))


@pytest.mark.parametrize(
    "keys",
    [
        f" ann : user : {ANN} , bob : User + ADMIN : {BOB} ,\n",
        KEYS.replace(",", "\r\n"),
        KEYS.replace(",", ",\u00a0"),
        f"{KEYS},ann:user:{ANN}",
        f"{KEYS},ann:user:another-{ANN}",
    ],
)
async def test_keys_as_people_paste_them(start, keys):
    await works_like_clean_keys(start, keys)


@pytest.mark.parametrize(
    "keys",
    [
        f'"{KEYS}"',
        f"'{KEYS}'",
        f"SAYSO_KEYS={KEYS}",
        f"\ufeff{KEYS}",
        KEYS.replace(",", ";"),
        KEYS.replace(",", " "),
        f"{KEYS} # the team",
    ],
    ids=["quoted", "single-quoted", "whole line", "BOM", "semicolons", "spaces", "comment"],
)
async def test_keys_are_never_silently_misread(start, keys):
    try:
        await works_like_clean_keys(start, keys)
    except ConfigError as error:
        assert "SAYSO_KEYS" in error.message


@pytest.mark.parametrize("header", ["Bearer {}", "bearer  {} ", "BEARER ann:user:{}"])
async def test_a_key_as_people_send_it(start, header):
    headers = {"authorization": header.format(ANN)}
    assert ok(await client(start(), None).get("/api/chat", headers=headers))["threads"] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SAYSO_KEYS", "ann:user:hunter2"),
        ("SAYSO_KEYS", f"hunter2{ANN}"),
        ("SAYSO_KEYS", f"ann:hunter2{ANN}"),
        ("SAYSO_KEYS", f"ann::hunter2{ANN}"),
        ("SAYSO_KEYS", f"ann:*:hunter2{ANN}"),
        ("SAYSO_KEYS", f"ann:user:hunter2{ANN},bob:admin:hunter2{ANN}"),
        ("SAYSO_KEYS", ","),
        ("SAYSO_MODEL", "hunter2"),
        ("SAYSO_STORE", "mysql://ann:hunter2@localhost/db"),
        ("SAYSO_LEASE_SECONDS", "0"),
        ("SAYSO_LEASE_SECONDS", "30s"),
        ("SAYSO_TIME_BUDGET_SECONDS", "nan"),
        ("SAYSO_RETENTION_DAYS", "0"),
        ("SAYSO_RETENTION_DAYS", "-1"),
        ("SAYSO_RETENTION_DAYS", "1,000"),
        ("SAYSO_TURNS_PER_MINUTE", "0.5"),
        ("SAYSO_PUBLIC_URL", "example.com"),
        ("SAYSO_PUBLIC_URL", "https://ann:hunter2@example.com"),
        ("SAYSO_CORS_ORIGIN", "*"),
        ("SAYSO_CORS_ORIGIN", "https://*.example.com"),
        ("SAYSO_CORS_ORIGIN", "https://example.com/app"),
    ],
)
def test_a_bad_setting_fails_at_start_up_by_name_and_is_not_repeated(start, name, value):
    with pytest.raises(ConfigError, match=name) as raised:
        start(**{name: value})
    assert "hunter2" not in str(raised.value)


async def test_empty_means_unset(start, tmp_path):
    ours = "STORE NAME PUBLIC_URL LEASE_SECONDS TIME_BUDGET_SECONDS RETENTION_DAYS TURNS_PER_MINUTE"
    others = ["SAYSO_CORS_ORIGIN", "CRON_SECRET", "VERCEL", "KV_REST_API_URL"]
    app = start(**dict.fromkeys([*(f"SAYSO_{name}" for name in ours.split()), *others], " "))
    assert (await Chat(client(app, ANN)).say("Hello")).error is None
    assert (tmp_path / ".sayso/threads.db").exists()
    assert refused(await client(app, " ").get("/api/sweep")) == (401, "unauthenticated")


async def test_spaces_case_and_a_trailing_slash_do_no_harm(start):
    await Chat(client(start(SAYSO_STORE="sqlite:///a.db", SAYSO_NAME="desk"), ANN), "t").say("Hi")
    pasted = {"SAYSO_STORE": " SQLite:///a.db/ \r\n", "SAYSO_NAME": " desk\n"}
    app = start(**pasted, SAYSO_MODEL=" Demo\t", SAYSO_LEASE_SECONDS=" 2.5 ")
    assert await threads_of(app, ANN) == ["t"]
    assert await threads_of(start(SAYSO_NAME="other"), ANN) == []


@pytest.mark.parametrize("name", ["SAYSO_KEYS", "SAYSO_MODEL"])
async def test_a_missing_setting_is_asked_for_and_nothing_stands_in(start, name):
    http = client(start(**{name: ""}), ANN)
    response = await http.post("/api/chat", json={})
    assert refused(response) == (503, "not_configured") and name in response.text
    assert [name in each for each in ok(await http.get("/api/health"))["missing"]] == [True]


@pytest.mark.parametrize("store", ["", "sqlite:///a.db"])
@pytest.mark.parametrize("platform", PLATFORMS, ids=["Vercel", "Lambda"])
async def test_a_platform_refuses_sqlite(start, tmp_path, platform, store):
    http = client(start(**platform, SAYSO_STORE=store), ANN)
    response = await http.get("/api/chat")
    assert refused(response) == (503, "not_configured") and "SAYSO_STORE" in response.text
    assert (ok(await http.get("/api/health"))["ok"], list(tmp_path.iterdir())) == (False, [])


async def test_health_lists_all_that_is_missing_and_no_secret(start):
    app = start(VERCEL="1", SAYSO_KEYS="", SAYSO_MODEL="", CRON_SECRET=ANN)
    response = await client(app, None).get("/api/health")
    assert len(ok(response)["missing"]) == 3 and ANN not in response.text


@pytest.mark.parametrize("prefix", ["KV_REST_API", "UPSTASH_REDIS_REST"])
async def test_kv_is_found_by_its_variables_and_a_preview_keeps_apart(start, prefix):
    with fresh_store("kv") as backend:
        url, token = backend.env["KV_REST_API_URL"], backend.env["KV_REST_API_TOKEN"]
        kv = {"KV_REST_API_URL": "", f"{prefix}_URL": f" {url}/ ", f"{prefix}_TOKEN": f"{token}\n"}
        production = start(**kv, SAYSO_STORE="", VERCEL="1", VERCEL_ENV="production")
        preview = start(VERCEL_ENV="preview", VERCEL_GIT_COMMIT_REF="fix")
        await Chat(client(production, ANN), "real").say("Hello")
        assert [await threads_of(app, ANN) for app in (production, preview)] == [["real"], []]
        for app in (production, preview):
            await app.threads.store.aclose()
