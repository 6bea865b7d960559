"""The main job, against a deployment of the example."""

import json

from tests.support.chat import Chat
from tests.support.desk import states, until
from tests.support.model_server import Reply, calls, says

KEY = "0123456789abcdef0123456789abcdef"
SETTINGS = {"SAYSO_KEYS": f"ann:user:{KEY}", "SAYSO_MODEL": "demo"}


async def pause(http, id=None):
    chat = await Chat(http, id).say("refund order 1001")
    assert len(chat.approval_ids) == 1, chat.chunks
    return chat


async def resume(chat, http):
    """Approve through `http`, twice. The example refuses to pay one order twice."""
    chat.http = http
    await chat.reload()
    (approval,) = chat.approval_ids
    await chat.decide(True)
    assert chat.calls[-1]["output"] == "Refunded 42.50 on order 1001."
    again = await http.post(f"/api/approvals/{approval}", json={"granted": True})
    assert again.status_code == 200
    assert "Refunded 42.50" in again.text
    assert (await chat.history())["status"] == "idle"


def turn_lines(log):
    return [json.loads(line) for line in log.splitlines() if line.startswith('{"')]


#: A lookup may take ten seconds, so with this budget each one needs an invocation of its own.
SHORT_BUDGET = {"SAYSO_TIME_BUDGET_SECONDS": "3"}
LOOKUPS = 21


def long_job(request):
    """A model's part in a turn twenty budgets long. Each step leaves its invocation used."""
    done = sum(message["role"] == "tool" for message in request.json["messages"])
    reply = calls(("lookup_order", {"order_id": "1001"})) if done < LOOKUPS else says("Done.")
    return Reply([0.16, *reply.chunks])


async def finishes_unwatched(chat, model):
    """Only the model is watched, since a look at the thread would itself ask for a wake-up."""
    assert (await chat.say("Look it up, many times.")).text == ""
    await until(lambda: len(model.requests) > LOOKUPS, seconds=120)

    async def is_done():
        return (await chat.reload()).text == "Done."

    await until(is_done)
    assert states(chat) == ["output-available"] * LOOKUPS
