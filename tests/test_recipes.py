"""The code in the guides to alarms and Slack, run as they are printed."""

import asyncio
import hmac
import json
import socket
import sys
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import uvicorn

import sayso as ai
from sayso.platforms.aws_lambda import LambdaHandler
from tests.support.chat import client, make_app
from tests.support.docs import blocks
from tests.support.loopback import Service
from tests.support.payments import payments
from tests.support.stores import fresh_store

(ALARM,) = blocks("docs/guides/alarms.md", "python")
(SLACK,) = blocks("docs/guides/slack.md", "python")
LAMBDA = SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)
ANN = ai.Principal("ann", source="key")
SECRET = "a signing secret"


def http_event(method, path, headers=None, body=""):
    return {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": "",
        "headers": {"host": "localhost", **(headers or {})},
        "requestContext": {"http": {"method": method, "path": path, "sourceIp": "127.0.0.1"}},
        "body": body,
    }


def test_an_alarm_starts_one_turn_which_a_reviewer_finishes(monkeypatch):
    (agent, model, paid), heard, page = payments(), [], {}

    async def on_notice(notice):
        await asyncio.sleep(0.01)
        heard.append(notice)

    app = make_app(agent, model, on_notice=on_notice)
    monkeypatch.setitem(sys.modules, "api.index", SimpleNamespace(app=app))
    exec(ALARM, page)
    handler = page["handler"]
    state = {"value": "ALARM", "reason": "Over 5", "timestamp": "2026-08-04T12:36:15.490+0000"}
    event = {"source": "aws.cloudwatch", "alarmData": {"alarmName": "shop/errors", "state": state}}

    for _ in range(2):
        assert handler(event, LAMBDA) == {"status": "waiting"}
        assert (len(heard), len(model.requests), paid) == (1, 1, [])
    assert heard[0].data["input"]["note"] == "The alarm shop/errors is now ALARM: Over 5"

    path, reviewer = f"/api/approvals/{heard[0].data['id']}", {"authorization": "Bearer r:reviewer"}
    answer = handler(http_event("POST", path, reviewer, '{"granted": true}'), LAMBDA)
    assert json.loads(answer["body"])["outcome"] == "ok"
    assert (paid, heard[-1].type) == ([900], "turn.ended")
    handler.loop.close()


@pytest.fixture
def slack():
    with Service({"ok": True}) as slack:
        yield slack


@pytest.fixture
def recipe(slack, monkeypatch, tmp_path):
    monkeypatch.setenv("SAYSO_STORE", f"sqlite:///{tmp_path}/threads.db")

    def recipe(rule, effect=None):
        agent, model, paid = payments(rule, effect)
        settings = {
            "SAYSO_KEYS": f"ann:user:{'k' * 32}",
            "SLACK_CHANNEL": "C1",
            "SLACK_BOT_TOKEN": "xoxb-test",
            "SLACK_SIGNING_SECRET": SECRET,
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(sys.modules, "api.agent", SimpleNamespace(agent=agent))
        monkeypatch.setattr("sayso.app._model", lambda *_: model)
        page = {"paid": paid}
        exec(SLACK.replace("https://slack.com", slack.url), page)
        return page

    return recipe


def click(slack, user, verb="Approve", secret=SECRET, age=0):
    """The headers and body that Slack posts for a button of its first message."""
    buttons = slack.requests[0].json["blocks"][1]["elements"]
    payload = {
        "type": "block_actions",
        "user": {"id": user},
        "actions": [button for button in buttons if button["action_id"] == verb],
        "response_url": f"{slack.url}/respond",
    }
    body, at = urlencode({"payload": json.dumps(payload)}), str(int(time.time()) - age)
    signature = hmac.digest(secret.encode(), f"v0:{at}:{body}".encode(), "sha256").hex()
    return {"x-slack-request-timestamp": at, "x-slack-signature": f"v0={signature}"}, body


async def post(http, headers, body):
    return (await http.post("/slack", headers=headers, content=body)).status_code


def whispers(slack):
    return [request.json["text"] for request in slack.requests if request.path == "/respond"]


async def test_slack_has_its_answer_before_the_tool_has_finished(slack, recipe):
    finish = asyncio.Event()
    page = recipe(ai.Approval(role="finance", count=2), finish.wait)
    await page["app"].threads.send(ANN, "t", "<!channel> *Pay*")
    (message,) = slack.requests
    assert message.headers["authorization"] == "Bearer xoxb-test"
    assert message.json["blocks"][0]["text"]["type"] == "plain_text"

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(page["app"], log_config=None))
    serving = asyncio.create_task(server.serve([listener]))
    async with client(f"http://127.0.0.1:{listener.getsockname()[1]}", None) as http:
        for user in ("U01MARIA", "U01MARIA", "U02OMAR"):
            assert page["paid"] == []
            assert await post(http, *click(slack, user)) == 200
    finish.set()
    server.should_exit = True
    await serving
    assert page["paid"] == [900]
    assert (await page["app"].threads.read(ANN, "t")).history.messages[-1].text == "All settled."
    assert "Your vote is in. The request is approved." in whispers(slack)


async def test_only_slacks_own_clicks_by_an_approver_count(slack, recipe):
    page = recipe(ai.Approval(role="finance"))
    await page["app"].threads.send(ANN, "t", "Pay")
    http = client(page["app"], None)
    assert await post(http, *click(slack, "U01MARIA", secret="another")) == 401
    assert await post(http, *click(slack, "U01MARIA", age=600)) == 401
    assert await post(http, {}, click(slack, "U01MARIA")[1]) == 401
    for user, verb in [("U09GUEST", "Approve"), ("U01MARIA", "Deny"), ("U02OMAR", "Approve")]:
        assert await post(http, *click(slack, user, verb)) == 200
    assert page["paid"] == []
    assert whispers(slack) == [
        "You are not among the approvers.",
        "Your vote is in. The request is denied.",
        "This was already denied, and a decision is final.",
    ]


async def test_a_refused_message_is_sent_again_and_a_long_one_has_no_buttons(slack, recipe):
    threads = recipe(ai.Approval(role="finance"))["app"].threads
    slack.answer = {"ok": False, "error": "not_in_channel"}
    await threads.send(ANN, "t", "Pay " * 1000)
    slack.answer = {"ok": True}
    assert (await threads.sweep())["notices"] == 1
    assert [block["type"] for block in slack.requests[-1].json["blocks"]] == ["section"]


def test_on_lambda_a_second_invocation_carries_the_turn_on(slack, recipe, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "desk")
    monkeypatch.setenv("SAYSO_WAKE_ROLE", "arn:aws:iam::123456789012:role/wake")
    with Service() as aws, fresh_store("kv"):
        aws.status = 202
        monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
        page = recipe(ai.Approval(role="finance"))
        handler = LambdaHandler(page["app"])
        handler.loop.run_until_complete(page["app"].threads.send(ANN, "t", "Pay"))
        answer = handler(http_event("POST", "/slack", *click(slack, "U01MARIA")), LAMBDA)
        assert (answer["statusCode"], page["paid"]) == (200, [])
        (invoked,) = aws.requests
        handler(invoked.json, LAMBDA)
    assert page["paid"] == [900]
    handler.loop.close()
