"""Outages, deletion and odd sizes lose nothing, and wedge nothing."""

import boto3
import pytest
import redis

import sayso as ai
from sayso.stores import open_store
from tests.support.desk import LEASE, REFUND, ok, refused, status, trail
from tests.support.stores import KINDS, fresh_store

LONG = "A long receipt. " * 20_000


@pytest.mark.parametrize("result", ["Paid", LONG], ids=["short", "long"])
async def test_a_result_held_through_an_outage_outlasts_the_cache(desk, monkeypatch, result):
    monkeypatch.setattr("sayso.threads.journal._CACHED_THREADS", 2)
    monkeypatch.setattr("sayso.threads.shelf._CACHED_BYTES", 0)
    desk.found, app = result, desk.start()
    chat = desk.chat(app=app)
    chat.type("lookup()")
    async with desk.held("lookup", chat.post()):
        app.threads.store.fault = lambda operation: "down"
    app.threads.store.fault = lambda operation: None
    for _ in range(5):
        await desk.chat("bob", app).say(LONG.upper())
    desk.ahead += LEASE + 1
    await chat.send()
    assert (desk.lookups, [(r.status, r.output) for r in desk.told]) == ([1], [("ok", result)])


@pytest.mark.parametrize("is_used_again", [False, True])
async def test_a_deleted_thread_still_delivers_its_notices_once(desk, is_used_again):
    def down(notice):
        raise ConnectionError

    app, delivered = desk.start(on_notice=down), []
    chat = await (await desk.paused(app=app)).decide(True)
    await chat.say("refund(amount=5)")
    ok(await chat.http.delete(chat.path))
    if is_used_again:
        await desk.chat(app=app, id=chat.id).say("Hello")
    for _ in range(2):
        desk.ahead += 3600
        await desk.sweep(desk.start(on_notice=delivered.append))
    assert [(n.type, n.thread_id, n.data["input"]["amount"]) for n in delivered] == [
        ("approval.asked", chat.id, 40),
        ("approval.decided", chat.id, 40),
        ("approval.asked", chat.id, 5),
        ("approval.withdrawn", chat.id, 5),
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("roles", [17, 50])
async def test_a_step_that_needs_many_roles_can_be_decided_and_deleted(desk, kind, roles):
    desk.rule = lambda arguments, ctx: ai.Approval(role=f"Team-{arguments['amount']:g}")
    with fresh_store(kind) as backend:
        app = desk.start(store=open_store(backend.url))

        async def inbox(who):
            return ok(await desk.http(who, app).get("/api/approvals"))["approvals"]

        chat = await desk.paused(" ".join(f"refund(amount={n})" for n in range(roles)), app=app)
        for n in (3, 7):
            [own] = await inbox(f"mia:team-{n}")
            ok(await desk.vote(own["id"], f"mia:team-{n}", app))
        assert (desk.paid, len(await inbox("max:team-1+team-3+team-9"))) == ([3, 7], 2)
        ok(await chat.http.delete(chat.path))
        assert await inbox("max:team-1") == []
        await app.threads.aclose()


@pytest.mark.parametrize("kind", ["redis", "kv"])
@pytest.mark.parametrize("path", ["/api/chat/1", "/api/people/ann"])
async def test_a_full_store_lets_a_waiting_thread_with_big_values_go(desk, kind, path):
    desk.found = LONG
    with fresh_store(kind) as backend, redis.Redis.from_url(backend.redis_url) as server:
        app = desk.start(store=open_store(backend.url))
        chat = await desk.paused(f"lookup(); {REFUND}", who="ann:erase", app=app, id="1")
        server.config_set("maxmemory", 1)
        try:
            chat.type("Hello")
            assert "is full" in (await chat.post()).text
            ok(await chat.http.delete(path))
        finally:
            server.config_set("maxmemory", 0)
        assert refused(await chat.http.get(chat.path))[0] == 404
        assert backend.stored_bytes() < 10_000
        await app.threads.aclose()


async def test_a_damaged_dynamodb_thread_is_deleted_with_its_values_and_its_approval(desk):
    desk.found, desk.rule = LONG, ai.Approval(role="finance")
    with fresh_store("dynamodb") as backend:
        store, table = open_store(backend.url), backend.url.removeprefix("dynamodb://")
        chat = await desk.paused(f"lookup(); {REFUND}", app=desk.start(store=store))
        dynamodb = boto3.client("dynamodb")
        items = dynamodb.scan(TableName=table)["Items"]
        [second] = [item for item in items if item["sk"]["S"].startswith("000000002.")]
        dynamodb.put_item(TableName=table, Item=second | {"z": {"B": b"rubbish"}})

        app = desk.start(store=store)
        assert refused(await desk.http(app=app).get(chat.path))[0] == 500
        ok(await desk.http(app=app).delete(chat.path))
        assert ok(await desk.http("mia:finance", app).get("/api/approvals"))["approvals"] == []
        left = dynamodb.scan(TableName=table)["Items"]
        assert len({item["pk"]["S"] for item in left if item["sk"]["S"].startswith("0000000")}) <= 2
        assert await status(await desk.chat(app=app, id=chat.id).say("Hello")) == "idle"
        await app.threads.aclose()


async def test_a_thread_whose_big_value_is_missing_can_be_deleted(desk):
    desk.found = "A receipt. " * 10_000
    chat = await (await desk.paused(f"lookup(); {REFUND}")).decide(True)
    for shelf in desk.store.batches.values():
        if len(shelf) == 1:
            shelf.clear()
    chat = desk.chat(id=chat.id)
    assert refused(await chat.http.get(chat.path))[0] == 500
    ok(await chat.http.delete(chat.path))
    assert await trail(chat) == ["asked", "approved", "started", "ended ok", "deleted"]
