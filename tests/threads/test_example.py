"""The example agent, with the demo model."""

import asyncio
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from sayso.providers import demo
from tests.support.chat import Chat, client, make_app
from tests.support.desk import Line, ok


@pytest.fixture
def shop(desk, monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS_A_WORD", 0)
    example = runpy.run_path(str(Path(__file__).parents[2] / "api/agent.py"))
    app = make_app(example["agent"], "demo", waker=desk.alarms, store=Line(desk.store))

    async def approve(chat, who="ann", **more):
        address = f"/api/approvals/{chat.approval_ids[0]}"
        return ok(await client(app, who).post(address, json={"granted": True, **more}))

    return SimpleNamespace(
        app=app,
        agent=example["agent"],
        orders=example["ORDERS"],
        say=lambda text: Chat(client(app)).say(text),
        approve=approve,
    )


async def test_each_suggestion_leads_to_a_request(shop):
    chats = [await shop.say(text) for text in shop.agent.suggestions]
    assert [len(chat.approval_ids) for chat in chats] == [1, 1, 3, 1]


async def test_a_large_refund_takes_two_people_from_finance(shop):
    chat = await shop.say("refund order 1002")
    assert (await shop.approve(chat, "maria:finance"))["status"] == "pending"
    assert (await shop.approve(chat, "sam:finance"))["outcome"] == "ok"
    assert shop.orders["1002"].refunded == 1250


async def test_a_second_chat_that_would_pass_the_limit_asks_finance(shop):
    for chat in [await shop.say("refund 450 of order 1002") for _ in range(2)]:
        await shop.approve(chat)
    (asked,) = ok(await client(shop.app, "maria:finance").get("/api/approvals"))["approvals"]
    assert (asked["count"], shop.orders["1002"].refunded) == (2, 450)


async def test_two_racing_chats_cannot_share_out_a_large_refund(shop, desk, monkeypatch):
    chats = [await shop.say("refund 450 of order 1002") for _ in range(2)]
    append, both_rules_have_run = desk.store.append, asyncio.Barrier(2)

    async def start_together(key, after, token, batch, *lists):
        if b'"type":"started"' in batch:
            await both_rules_have_run.wait()
        return await append(key, after, token, batch, *lists)

    monkeypatch.setattr(desk.store, "append", start_together)
    decided = await asyncio.gather(*map(shop.approve, chats))
    assert sum("need finance" in each["output"] for each in decided) == 1
    assert shop.orders["1002"].refunded == 450


async def test_a_grant_covers_small_refunds_up_to_its_total(shop):
    chat = await shop.say("refund order 1001")
    await shop.approve(chat, remember=True)
    await chat.reload()
    assert "Refunded 29.00" in (await chat.say("refund order 1003")).text
    assert (await chat.say("refund 29 of order 1002")).approval_ids


async def test_a_replacement_is_reported_after_the_chat_has_gone_on(shop, desk):
    chat = await shop.say("Replace order 1001")
    assert (await shop.approve(chat))["agents"][0]["name"] == "warehouse"
    await chat.reload()
    assert "Two mugs" in (await chat.say("look up order 1004")).text
    desk.ahead += 15
    await desk.wake(shop.app)
    await chat.reload()
    assert "Blue kettle is on its way" in chat.text
    assert chat.text.count("scripted demo model") == 1
