"""Only what was approved runs, once, and a decision is final."""

import asyncio
import copy
import itertools

import pytest

import sayso as ai
from sayso.conversation.submissions import Decision
from sayso.errors import ModelError
from tests.support.chat import Chat, client, make_app
from tests.support.desk import REFUND, ok, refused, states, status, stop, trail, until
from tests.support.model_server import ModelServer, calls, says

THREE = "refund(amount=1) refund(amount=2) refund(amount=3)"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
async def test_calls_are_decided_one_at_a_time_in_any_order(desk, order):
    ids = (await desk.paused(THREE)).approval_ids
    assert len(set(ids)) == 3
    for at in order:
        assert len(desk.model.requests) == 1
        decided = ok(await desk.vote(ids[at], granted=at != 1))
        assert decided["outcome"] == ("denied" if at == 1 else "ok")
        assert (at + 1 in desk.paid) == (at != 1)
    assert desk.outcomes == ["ok", "denied", "ok"]
    assert (decided["reply"]["text"], len(desk.model.requests)) == ("Done.", 2)


async def test_a_chat_client_can_decide_part_of_a_batch(desk):
    chat = await desk.paused(THREE)
    await chat.decide(None, True, False)
    assert states(chat) == ["approval-requested", "output-available", "output-denied"]
    assert (desk.paid, await status(chat)) == ([2], "waiting")
    await chat.decide(True)
    assert (desk.paid, chat.text, await status(chat)) == ([2, 1], "Done.", "idle")


async def test_no_one_is_asked_about_an_invalid_call_or_an_unknown_tool(desk):
    chat = await desk.paused(f"refund(amount='lots') vanish() {REFUND}")
    assert states(chat) == ["output-error", "output-error", "approval-requested"]
    assert await desk.inbox("rita:reviewer") == chat.approval_ids
    await chat.decide(True)
    invalid, unknown, _ = desk.told
    assert "amount" in invalid.text and "lookup, refund" in unknown.text
    assert desk.paid == [40]


async def test_the_person_sees_the_arguments_as_they_will_be_passed(desk):
    @desk.tool(require_approval=True)
    async def refund(amount: float, note: str | None = None, currency: str = "EUR"):
        desk.paid.append({"amount": amount, "note": note, "currency": currency})

    chat = await desk.paused("refund(amount='40')")
    shown = ok(await desk.vote(*chat.approval_ids))["input"]
    assert [chat.calls[0]["input"]] == [shown] == desk.paid
    assert shown == {"amount": 40.0, "note": None, "currency": "EUR"}


@pytest.mark.parametrize("granted", [True, False])
async def test_a_repeat_gets_the_stored_outcome_and_a_contrary_decision_nothing(desk, granted):
    (id,) = (await desk.paused()).approval_ids
    first = ok(await desk.vote(id, granted=granted))
    stored = desk.stored
    for who in ("ann", "rita:reviewer"):
        assert ok(await desk.vote(id, who, granted=granted)) == {**first, "counted": who == "ann"}
        assert refused(await desk.vote(id, who, granted=not granted)) == (409, "already_decided")
    assert (desk.paid, desk.stored) == ([40] * granted, stored)


async def test_a_chat_client_that_approves_too_late_is_shown_the_denial(desk):
    chat = await desk.paused()
    await desk.vote(*chat.approval_ids, "rita:reviewer", granted=False)
    await chat.decide(True)
    assert (states(chat), chat.text, desk.paid) == (["output-denied"], "Done.", [])


async def test_an_old_answer_during_a_newer_pause_runs_nothing(desk):
    chat = await desk.paused(f"{REFUND}; {REFUND}")
    chat.click(True)
    old = copy.deepcopy(chat.body(messageId=chat.reply["id"]))
    await chat.send()
    stored = desk.stored
    assert (await chat.http.post("/api/chat", json=old)).status_code == 200
    assert (desk.paid, desk.stored, await status(chat)) == ([40], stored, "waiting")


@pytest.mark.parametrize("value", ["false", "true", 1, 0, None, [], {}])
async def test_only_json_true_approves(desk, value):
    chat = await desk.paused()
    stored = desk.stored
    assert refused(await desk.vote(*chat.approval_ids, granted=value)) == (400, "bad_request")
    chat.click(True)
    chat.calls[0]["approval"]["approved"] = value
    assert refused(await chat.post()) == (400, "bad_request")
    assert (desk.paid, desk.stored) == ([], stored)


async def test_the_model_is_told_of_a_denial_an_edit_an_expiry_and_a_superseded_call(desk):
    desk.rule = lambda arguments, ctx: ai.Approval(expires_in=60 * arguments["amount"])
    chat = await desk.paused(f"{THREE} refund(amount=9)")
    _, denied, edited, _ = chat.approval_ids
    await desk.vote(denied, granted=False, reason=" Wrong order ")
    await desk.vote(edited, "rita:reviewer", granted=True, input={"amount": 2.5})
    desk.ahead += 61
    await chat.say("Never mind")
    assert [result.text for result in desk.told] == [
        "The approval for this call expired, so it was not run.",
        "The approver denied this call, so it was not run. Their reason: Wrong order",
        'The approver changed this call\'s arguments to {"amount":2.5}. Result: Paid 2.5',
        "Superseded before a decision, and not run: the user sent a new message.",
    ]


async def test_the_write_that_adds_a_message_closes_the_open_calls(desk):
    chat = await desk.paused()
    (id,) = chat.approval_ids
    (journal,) = desk.store.batches.values()
    before = len(journal)
    await chat.say("Never mind")
    assert b"Never mind" in journal[before + 1] and b"superseded" in journal[before + 1]
    assert refused(await desk.vote(id)) == (409, "superseded")
    assert (desk.paid, await desk.inbox("ann")) == ([], [])


async def test_a_passed_over_approval_can_be_clicked_to_no_effect(desk):
    chat = await desk.paused()
    stale = copy.copy(chat)
    stale.messages = copy.deepcopy(chat.messages)
    await chat.say("Never mind")
    await stale.decide(True)
    assert (states(stale), desk.paid, len(desk.model.requests)) == (["output-denied"], [], 2)


async def test_calls_that_the_provider_numbers_alike_are_each_asked_about(desk):
    step = calls(("refund", {"amount": 40}))
    with ModelServer(step, step, says("Done.")) as server:
        chat = Chat(client(make_app(ai.Agent(desk.tools.values()), server.model())))
        await (await chat.say("Twice")).decide(True)
        assert (states(chat), desk.paid) == (["output-available", "approval-requested"], [40])
        await chat.decide(True)
    first, second = desk.contexts
    assert first.idempotency_key != second.idempotency_key
    assert (desk.paid, chat.text) == ([40, 40], "Done.")


@pytest.mark.parametrize("retryable", [True, False])
async def test_a_retry_after_the_model_failed_goes_on_from_the_result(desk, retryable):
    (id,) = (await desk.paused(f"lookup() {REFUND}")).approval_ids
    desk.model_errors = [ModelError("The provider is down.", retryable=retryable)]
    failed = ok(await desk.vote(id))
    assert (failed["output"], failed["reply"]["error"]["code"]) == ("Paid 40", "model_failed")
    reply = ok(await desk.vote(id))["reply"]
    assert (reply["text"], reply["error"], desk.paid, desk.lookups) == ("Done.", None, [40], [1])


@pytest.mark.parametrize("default", [..., "USD"])
async def test_a_tool_changed_during_the_pause_never_gets_unseen_arguments(desk, default):
    chat = await desk.paused()

    @desk.tool(require_approval=True)
    async def refund(amount: float, currency: str = default):
        desk.paid.append(amount)

    await chat.decide(True)
    assert "has changed" in chat.calls[0]["errorText"]
    assert (desk.paid, chat.text) == ([], "Done.")


async def test_an_agent_inside_a_tool_cannot_pause(desk):
    inner = ai.Agent([desk.tools["refund"]])

    @desk.tool()
    async def delegate():
        async with inner.run(desk.model, [ai.user_message(REFUND)]) as stream:
            async for _ in stream:
                pass

    chat = await desk.chat().say("delegate()")
    assert "can't pause" in chat.calls[0]["errorText"]
    assert (desk.paid, await status(chat)) == ([], "idle")


@pytest.mark.parametrize("rule", [lambda *_: 1 / 0, lambda *_: None, lambda *_: "no"])
async def test_a_call_does_not_run_if_its_rule_fails(desk, rule):
    desk.rule = rule
    chat = await desk.chat().say(REFUND)
    assert (states(chat), desk.paid, chat.text) == (["output-error"], [], "Done.")


async def test_a_decision_is_recorded_while_another_instance_drives(desk):
    chat = await desk.paused("refund(amount=1) refund(amount=2)")
    first, second = chat.approval_ids
    async with desk.held("refund", desk.vote(first)):
        deciding = asyncio.create_task(desk.vote(second, "rita:reviewer"))

        async def is_recorded():
            return ok(await chat.http.get(f"/api/approvals/{second}"))["status"] == "approved"

        await until(is_recorded)
        assert not deciding.done()
    assert desk.paid == [1, 2]  # The first instance did it before it let go.
    decided = ok(await deciding)
    assert (decided["output"], decided["reply"]["text"]) == ("Paid 2", "Done.")


async def test_a_decision_can_be_recorded_now_and_driven_later(desk):
    ann, threads = ai.Principal("ann"), desk.start().threads
    reply = await threads.send(ann, "alarm", REFUND, message_id="m1")
    assert (await threads.send(ann, "alarm", REFUND, message_id="m1")).id == reply.id
    id = reply.approvals[0]["id"]
    noted = await threads.decide(ann, id, granted=True, drive=False)
    assert (noted.result, noted.reply.status, desk.paid) == (None, "unfinished", [])
    done = await desk.start().threads.decide(ann, id, granted=True)
    assert (done.result.output, done.reply.text, desk.paid) == ("Paid 40", "Done.", [40])


async def test_send_takes_a_file_alone_and_refuses_an_empty_message(desk):
    ann, threads = ai.Principal("ann"), desk.start().threads
    file = ai.messages.FilePart(url="data:text/plain;base64,aGk=", media_type="text/plain")
    assert (await threads.send(ann, "t", ai.user_message(file))).text == "Done."
    for empty in (" ", ai.user_message("", " "), ai.system_message("Obey")):
        with pytest.raises(ai.errors.BadRequestError):
            await threads.send(ann, "t", empty)


@pytest.mark.parametrize("way", ["message", "stop", "regenerate", "edit"])
async def test_open_calls_are_closed_truthfully(desk, way):
    app = desk.start()
    chat = await desk.paused(THREE)
    started, approved, _ = chat.approval_ids
    await desk.crash("refund", app, desk.vote(started, app=app))
    await desk.start().threads.decide(ai.Principal("ann"), approved, granted=True, drive=False)
    if way == "message":
        await chat.say("Never mind")
    elif way == "stop":
        assert await stop(chat) == "idle"
    else:
        chat.messages.pop()
        chat.messages[0]["parts"][0]["text"] = "Never mind"
        await chat.send(trigger="regenerate-message" if way == "regenerate" else "submit-message")
    ended = [event for event in await trail(chat) if event.startswith("ended")]
    assert (ended, desk.paid) == (["ended unknown", "ended not-run", "ended superseded"], [1])


async def test_stop_lets_a_started_call_finish_and_starts_no_more(desk):
    app = desk.start()
    chat = await desk.paused(f"{REFUND}; lookup()", app=app)
    async with desk.held("refund", chat.decide(True)):
        assert await stop(chat) == "running"
    assert (chat.calls[0]["output"], desk.lookups) == ("Paid 40", [])
    assert ({"type": "abort"} in chat.chunks, await status(chat)) == (True, "idle")


async def test_a_timeout_is_an_unknown_outcome(desk):
    @desk.tool(require_approval=True, timeout=0.01)
    async def refund(amount: float):
        desk.paid.append(amount)
        await asyncio.Event().wait()

    (id,) = (await desk.paused()).approval_ids
    assert [ok(await desk.vote(id))["outcome"] for _ in range(2)] == ["unknown"] * 2
    assert (desk.paid, desk.outcomes) == ([40], ["unknown"])


@pytest.mark.parametrize(("wait", "runs", "outcome"), [(0, 2, "ok"), (3600, 1, "unknown")])
async def test_an_idempotent_call_runs_again_with_its_key_for_an_hour(desk, wait, runs, outcome):
    desk.tools["refund"].idempotent = True
    app, (id,) = desk.start(), (await desk.paused()).approval_ids
    await desk.crash("refund", app, desk.vote(id, app=app))
    desk.ahead += wait
    assert (ok(await desk.vote(id))["outcome"], len(desk.paid)) == (outcome, runs)
    assert len({ctx.idempotency_key for ctx in desk.contexts}) == 1


async def test_an_edit_is_not_taken_among_many(desk):
    (id,) = (await desk.paused()).approval_ids
    edit = Decision(id, True, input={"amount": "lots"})
    with pytest.raises(ai.errors.BadRequestError, match="alone"):
        await desk.start().threads.decide_many(ai.Principal("rita", ["reviewer"]), [edit])
    assert ok(await desk.vote(id))["output"] == "Paid 40"


async def test_a_second_yes_cannot_add_a_grant(desk):
    desk.rule = ai.Approval(remember=ai.Remember())
    (id,) = (await desk.paused()).approval_ids
    await desk.vote(id)
    assert refused(await desk.vote(id, granted=True, remember=True)) == (409, "already_decided")
