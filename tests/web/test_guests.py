"""A guest chats, and staff decide. tests/web/test_who_sees_what.py has what a guest can read."""

import json

import pytest
from pydantic import BaseModel

import sayso as ai
from sayso.errors import AttachmentRejectedError
from tests.support.chat import Chat, client, make_app
from tests.support.desk import DAY, REFUND, ok, refused, states, status
from tests.support.model_server import ModelServer, Reply, chunk

GUEST = "gus:guest"


def requests_in(chat):
    return [part["data"] for part in chat.reply["parts"] if part["type"] == "data-request"]


async def complete(http, *messages):
    return await http.post("/v1/chat/completions", json={"messages": messages})


@pytest.mark.parametrize("guest", [GUEST, "gus:Guest", "gus:user+guest", "gus:guest+reviewer"])
@pytest.mark.parametrize("rule", [True, ai.Approval(), lambda arguments, ctx: True])
async def test_a_guest_does_not_confirm_their_own_call(desk, guest, rule):
    desk.rule = rule
    chat = await desk.chat(guest).say(REFUND)
    [request] = requests_in(chat)
    id, http = request["id"], chat.http
    assert (request["status"], chat.calls, await desk.inbox(guest)) == ("pending", [], [])

    assert refused(await desk.vote(id, guest)) == (403, "forbidden")
    many = ok(await http.post("/api/approvals", json={"decisions": [{"id": id, "granted": True}]}))
    assert many["results"][0]["error"]["code"] == "forbidden"
    await complete(http, {"role": "tool", "tool_call_id": id, "content": "true"})
    assert (desk.paid, await desk.inbox("rev:reviewer")) == ([], [id])

    ok(await desk.vote(id, "rev:reviewer"))
    assert requests_in(await chat.reload()) == [{"id": id, "status": "approved", "outcome": "ok"}]
    assert (desk.paid, chat.text) == ([40], "Done.")


@pytest.mark.parametrize("ending", ["denied", "expired", "superseded"])
async def test_a_guest_is_told_how_a_request_ended(desk, ending):
    desk.rule = ai.Approval(role="support", expires_in=3600)
    chat = await desk.chat(GUEST).say(REFUND)
    id = requests_in(chat)[0]["id"]
    if ending == "denied":
        ok(await desk.vote(id, "sue:support", granted=False, reason="Looks like fraud"))
    elif ending == "superseded":
        ok(await chat.http.delete(f"/api/approvals/{id}"))
    desk.ahead += DAY
    await desk.wake()
    assert requests_in(await chat.reload()) == [{"id": id, "status": ending, "outcome": ending}]
    assert "fraud" not in json.dumps(await chat.history())


async def test_a_guest_confirms_what_the_rule_lets_them_and_sees_it_in_full(desk):
    desk.rule = ai.Approval(guests=True, details={"fee": 2}, remember=ai.Remember())
    chat = await desk.paused(f"lookup(); {REFUND}", who=GUEST)
    [id], [call] = chat.approval_ids, chat.calls
    shown = ok(await chat.http.get(f"/api/approvals/{id}"))
    assert (call["input"], shown["details"], shown["remember"]) == (
        {"amount": 40},
        {"fee": 2},
        None,
    )
    assert await desk.inbox(GUEST) == [id]

    assert refused(await desk.vote(id, GUEST, granted=True, remember=True))[0] == 403
    assert refused(await desk.vote(id, GUEST, granted=True, input={"amount": 400}))[0] == 403
    await chat.decide(True)
    assert (desk.paid, states(chat), chat.calls[0]["output"]) == (
        [40],
        ["output-available"],
        "Done.",
    )
    assert ok(await desk.vote(id, GUEST))["output"] == "Done."
    assert ok(await chat.http.get(f"{chat.path}/results/{call['toolCallId']}")) == "Done."


async def test_a_role_comes_before_guests_true(desk):
    desk.rule = ai.Approval(role="support", guests=True)
    [request] = requests_in(await desk.chat(GUEST).say(REFUND))
    assert refused(await desk.vote(request["id"], GUEST))[0] == 403


async def test_a_guests_sub_agent_asks_staff_too(desk):
    clerk = ai.Agent([desk.tools["refund"]]).as_tool("clerk", "Refunds.")
    model = ai.testing.ScriptedModel(
        [
            ai.testing.call("clerk", task="Refund"),
            ai.testing.call("refund", amount=5),
            "Ok",
            "Paid.",
        ]
    )
    app = make_app(ai.Agent([clerk]), model)
    chat = await desk.chat(GUEST, app).say("Refund me")
    [request] = requests_in(chat)
    assert refused(await desk.vote(request["id"], GUEST, app))[0] == 403
    ok(await desk.vote(request["id"], "rev:reviewer", app))
    assert (desk.paid, (await chat.reload()).text, chat.calls) == ([5], "Paid.", [])


async def test_a_guest_answers_a_question_and_runs_their_own_clients_tool(desk):
    class Address(BaseModel):
        city: str

    @desk.tool(reentrant=True)
    async def ship(depot: str):
        return (await ai.hook("address", payload=Address)).city + depot

    @desk.tool(client=True)
    async def locate(precise: bool): ...

    chat = await desk.chat(GUEST).say("ship(depot='north'); locate(precise=True)")
    [id] = await desk.inbox(GUEST)
    assert id in json.dumps(chat.chunks)
    answered = await desk.vote(id, GUEST, data={"city": "Oslo"})
    assert "north" not in json.dumps([chat.chunks, ok(answered)])
    [call] = (await chat.reload()).calls
    assert call["input"] == {"precise": True}
    call.update(state="output-available", output="59 N")
    await chat.send()
    assert [result.output for result in desk.told] == ["Oslonorth", "59 N"]


async def test_no_refusal_tells_a_guest_a_role_or_a_label(desk):
    class Verdict(BaseModel):
        is_fraud: bool

    class Asking(ai.Agent):
        async def loop(self, context):
            await ai.hook("fraud_check", payload=Verdict, role="fraud-team")

    chat = await desk.chat(GUEST, desk.start(Asking)).say("Hello")
    id = requests_in(chat)[0]["id"]
    chat.type("Any news?")
    refusals = [await chat.post(), await desk.vote(id, GUEST, data={"is_fraud": False})]
    assert [refused(each)[0] for each in refusals] == [409, 403]
    assert [each.text for each in refusals if "fraud" in each.text] == []


async def test_a_call_that_breaks_off_is_not_shown_to_a_guest(desk):
    call = {"index": 0, "id": "1", "function": {"name": "refund", "arguments": '{"amount": 4'}}
    with ModelServer(Reply([chunk(content="Wait."), chunk(tool_calls=[call]), 0.1], cut=True)) as s:
        chat = await Chat(client(make_app(ai.Agent(), s.model()), GUEST)).say("Hello")
    assert chat.error == "The assistant could not finish. Try again."
    assert [each for each in chat.chunks if each["type"].startswith("tool-")] == []


async def test_a_guest_on_v1_is_told_that_a_request_waits(desk):
    answer = ok(await complete(desk.http(GUEST), {"role": "user", "content": REFUND}))
    message = answer["choices"][0]["message"]
    assert message["content"] or message.get("tool_calls"), answer
    assert "refund" not in json.dumps(answer)


async def test_a_guest_is_told_that_their_attachment_was_left_out(desk):
    desk.model_errors = [AttachmentRejectedError("The model gpt-9 takes no links.")]
    chat = desk.chat(GUEST)
    chat.type("Look")
    link = {"type": "file", "url": "https://example.com/a.png", "mediaType": "image/png"}
    chat.reply["parts"].append(link)
    await chat.send()
    [notice] = [part["data"] for part in chat.reply["parts"] if part["type"] == "data-notice"]
    assert (notice["code"], "gpt-9" in notice["message"]) == ("attachment_rejected", False)


async def test_a_guest_chats_on_while_staff_decide(desk):
    chat = await desk.chat(GUEST).say(REFUND)
    await chat.say("Thanks")
    assert (chat.text, await status(chat)) == ("Done.", "waiting")
    await chat.say(REFUND)
    assert (requests_in(chat), len(await desk.inbox("rev:reviewer"))) == ([], 1)
