"""Notices, as their receiver sees them."""

import asyncio
import logging
from base64 import b64encode

import pytest
import standardwebhooks

import sayso as ai
from sayso.errors import ConfigError
from sayso.stores.memory import MemoryStore
from sayso.threads import notices
from tests.support.chat import Chat, client, make_app
from tests.support.loopback import Service
from tests.support.payments import payments

SECRET, NEXT_SECRET = (f"whsec_{b64encode(byte * 32).decode()}" for byte in (b"a", b"b"))
ANN = ai.Principal("ann")


@pytest.fixture
def receiver(monkeypatch):
    with Service() as receiver:
        monkeypatch.setenv("SAYSO_WEBHOOK_URL", f" {receiver.url}/hooks/?token=hush\n")
        monkeypatch.setenv("SAYSO_WEBHOOK_SECRET", SECRET)
        monkeypatch.setenv("SAYSO_PUBLIC_URL", "https://desk.example.com/")
        yield receiver


def verified(receiver, secret=SECRET):
    verifier = standardwebhooks.Webhook(secret)
    return [verifier.verify(request.body, request.headers) for request in receiver.requests]


def types(receiver):
    return [notice["type"] for notice in verified(receiver)]


async def test_a_delivery_verifies_and_says_what_is_asked(receiver):
    agent, model, _ = payments()
    chat = await Chat(client(make_app(agent, model), "ann@acme")).say("Café ☕")
    (notice,), (request,), (id,) = verified(receiver), receiver.requests, chat.approval_ids
    assert request.path == "/hooks/?token=hush"
    assert request.headers["webhook-id"] == notice["id"]
    assert (notice["type"], notice["tenant"], notice["owner"]) == ("approval.asked", "acme", "ann")
    assert notice["timestamp"] == notice["at"]
    assert notice["link"] == f"https://desk.example.com/#/approvals/{id}"
    assert notice["data"]["input"] == {"amount": 900, "note": "Café ☕"}
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verified(receiver, NEXT_SECRET)


async def test_as_a_value_with_two_secrets(receiver):
    webhook = ai.webhook.Webhook(f"{receiver.url}/other", f"{NEXT_SECRET}, {SECRET.rstrip('=')}")
    await make_app(*payments()[:2], on_notice=webhook).threads.send(ANN, "t", "Pay")
    assert [request.path for request in receiver.requests] == ["/other"]
    assert verified(receiver) == verified(receiver, NEXT_SECRET)


async def test_the_end_is_told_only_when_the_owner_is_not_watching(receiver):
    app = make_app(*payments()[:2])
    chat = await Chat(client(app)).say("Pay")
    await chat.decide(True)
    assert types(receiver) == ["approval.asked", "approval.decided"]
    await chat.say("Again")
    path = f"/api/approvals/{chat.approval_ids[0]}"
    await client(app, "rex:reviewer").post(path, json={"granted": False})
    decided, ended = verified(receiver)[3:]
    assert (decided["type"], decided["data"]["status"]) == ("approval.decided", "denied")
    assert (ended["type"], ended["data"]["text"]) == ("turn.ended", "All settled.")
    assert len({notice["id"] for notice in verified(receiver)}) == 5


async def test_withdrawn(receiver):
    threads = make_app(*payments()[:2]).threads
    await threads.send(ANN, "t", "Pay")
    await threads.stop(ANN, "t")
    assert types(receiver) == ["approval.asked", "approval.withdrawn"]


async def test_an_expiry_is_told_with_no_client_and_no_sweep(receiver):
    threads = make_app(*payments(ai.Approval(expires_in=0.2))[:2]).threads
    await threads.send(ANN, "t", "Pay")
    while len(types(receiver)) < 3:
        await asyncio.sleep(0.02)
    assert types(receiver) == ["approval.asked", "approval.expired", "turn.ended"]


async def test_an_unknown_outcome(receiver):
    async def lost():
        raise ai.OutcomeUnknownError("the bank hung up")

    await make_app(*payments(False, lost)[:2]).threads.send(ANN, "t", "Pay")
    assert types(receiver) == ["call.unknown", "turn.ended"]
    assert verified(receiver)[0]["data"]["tool"] == "pay"


@pytest.mark.parametrize("failure", [500, 302, None, "silence"])
async def test_a_failed_delivery_spares_the_turn_and_comes_with_a_sweep(
    receiver, failure, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    (agent, model, paid), store = payments(), MemoryStore()
    with monkeypatch.context() as patch:
        if failure == "silence":
            patch.setattr(notices, "DELIVERY_SECONDS", 0.1)
            receiver.gate.clear()
        else:
            receiver.status = failure
        chat = await Chat(client(make_app(agent, model, store=store))).say("Pay")
        await chat.decide(True)
    assert (chat.text, chat.error, paid) == ("All settled.", None, [900])
    failed = {notice["id"] for notice in verified(receiver)}

    receiver.status, receiver.requests = 204, []
    receiver.gate.set()
    another_instance = client(make_app(agent, model, store=store), "ops:admin")
    for _ in range(2):
        await another_instance.get("/api/sweep")
        assert types(receiver) == ["approval.asked", "approval.decided"]
    assert failed <= {notice["id"] for notice in verified(receiver)}
    assert "was not delivered" in caplog.text
    assert "hush" not in caplog.text and SECRET[6:] not in caplog.text


async def test_a_plain_function_that_raises_is_tried_again():
    heard = []

    def on_notice(notice):
        heard.append(notice.id)
        if len(heard) == 1:
            raise RuntimeError("not now")

    threads = make_app(*payments()[:2], on_notice=on_notice).threads
    assert (await threads.send(ANN, "t", "Pay")).status == "waiting"
    await threads.sweep()
    await threads.sweep()
    assert heard == [heard[0]] * 2


@pytest.mark.parametrize("name", ["SAYSO_WEBHOOK_URL", "SAYSO_WEBHOOK_SECRET"])
async def test_no_turn_runs_with_half_a_webhook(receiver, monkeypatch, name):
    monkeypatch.setenv(name, "")
    response = await client(make_app(*payments()[:2])).get("/api/chat")
    assert response.status_code == 503
    assert name in response.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SAYSO_WEBHOOK_SECRET", "whsec_aHVzaA=="),
        ("SAYSO_WEBHOOK_SECRET", "hush-hush-hush-hush-hush-hush-hush-hush!"),
        ("SAYSO_WEBHOOK_URL", "localhost/hush"),
        ("SAYSO_WEBHOOK_URL", "http://localhost/hush é"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(receiver, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=name) as raised:
        make_app(*payments()[:2])
    assert value not in str(raised.value)
