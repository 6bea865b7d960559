"""/v1 while staff decide or a job runs, and how it delivers what came of that."""

import asyncio
import json
import time

import pytest
from pydantic import BaseModel

import sayso as ai
from tests.support import puppet
from tests.support.caller import NO, Caller, ids, refusal, tool
from tests.support.chat import make_app

pytestmark = pytest.mark.timeout(60)

NAMED = {"metadata": {"conversation_id": "t"}}


@pytest.fixture
def guest():
    return Caller(puppet.make(), role="guest")


@pytest.fixture(params=["ask", "streamed"])
def way(request):
    return request.param


def text_of(message):
    """As a chat UI posts it back."""
    return {"role": "assistant", "content": message["content"]}


async def content(ann, *messages, **parameters):
    return (await ann.ask(*messages, **parameters))["content"]


@pytest.mark.parametrize("script", ["job:1", "nap:60000", "clerk[teller[job:1]]"])
async def test_no_callback_or_time_is_asked_of_the_client_or_taken_from_it(ann, way, script):
    waiting = await getattr(ann, way)(script)
    [id] = waiting["waiting_for"]
    assert (ids(waiting), "is still at work" in waiting["content"]) == ([], True)
    assert refusal(await ann.post(tool(id, "Built"))) == (404, "not_found")


@pytest.mark.parametrize("goes_on", [False, True])
@pytest.mark.parametrize("keeps", ["text", "waiting_for", "conversation_id"])
async def test_the_next_completion_begins_with_what_was_not_delivered(ann, way, keeps, goes_on):
    named, history = NAMED if keeps == "conversation_id" else {}, []

    async def say(text, retries=0):
        answer = await getattr(ann, way)(*history, text, retries=retries, **named)
        if retries == 0:
            assert await getattr(ann, way)(*history, text, retries=1, **named) == answer
        kept = text_of(answer) if keeps == "text" else {**answer, "content": "Fine."}
        history.extend([] if named else [text, kept])
        return answer["content"]

    await say("job:1")
    assert not goes_on or await say("Meanwhile") == "Meanwhile "
    await ann.finish(1)
    assert await say("Next") == ("Report. " if goes_on else "Done. ") + "\n\nNext "
    assert (await say("Last"), ann.ran) == ("Last ", ["job:1"])


@pytest.mark.parametrize("goes_on", [False, True])
async def test_a_repeat_gets_the_later_reply_and_the_next_completion_does_not(ann, way, goes_on):
    asked = await ann.ask("Sure wire:1")
    poll = ("Sure wire:1", asked, tool(ids(asked)[0]))
    if goes_on:
        assert await content(ann, "Sure wire:1", asked, "Meanwhile") == "Meanwhile "
    assert (await getattr(ann, way)(*poll))["waiting_for"] == ids(asked)
    await ann.review(ids(asked)[0], granted=True)
    for _ in range(2):
        told = await getattr(ann, way)(*poll)
        assert told["content"] == ("Report. " if goes_on else "Done. ")
        assert "waiting_for" not in told
    assert (await content(ann, asked, "Next"), ann.ran) == ("Next ", ["wire:1"])


async def test_a_repeat_starts_no_second_job_until_it_has_had_the_outcome(ann, monkeypatch):
    real = time.time
    await ann.ask("job:1", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    assert "still at work" in await content(ann, "job:1", **NAMED)
    await ann.finish(1)
    monkeypatch.setattr(time, "time", lambda: real() + 7200)
    assert (await content(ann, "job:1", **NAMED), ann.ran) == ("Report. ", ["job:1"])
    assert "still at work" in await content(ann, "job:1", **NAMED)
    assert ann.ran == ["job:1"] * 2


async def test_the_same_question_is_answered_anew_while_an_earlier_call_waits(ann):
    for prompt in ("job:1", "look:2", "look:2"):
        await ann.ask(prompt, **NAMED)
    assert ann.ran == ["job:1", "look:2", "look:2"]


@pytest.mark.parametrize("retries", [0, 1])
async def test_a_repeat_of_the_last_message_gets_the_later_reply_too(ann, retries):
    history = ("job:1", await ann.ask("job:1"), "Meanwhile")
    await ann.ask(*history)
    await ann.finish(1)
    told = await ann.ask(*history, retries=retries)
    assert sorted(told["content"].split()) == ["Meanwhile", "Report."]
    assert await content(ann, *history, told, "Next") == "Next "


async def test_regenerating_keeps_the_news_that_the_old_answer_began_with(ann):
    history = ("job:1", await ann.ask("job:1"), "Next")
    await ann.finish(1)
    assert await content(ann, *history) == await content(ann, *history) == "Done. \n\nNext "


async def test_news_outlives_a_completion_that_failed(ann):
    await ann.ask("job:1", **NAMED)
    await ann.finish(1)
    assert (await ann.post("!", **NAMED)).status_code == 500
    assert await content(ann, "Next", **NAMED) == "Done. \n\nNext "


async def test_a_repeat_waits_for_a_later_reply_that_is_being_written(ann):
    await ann.ask("job:1", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    await ann.app.threads.complete(puppet.tokens[ann.name][1], "hold:2")
    while "hold:2" not in ann.ran:
        await asyncio.sleep(0.005)
    asyncio.get_running_loop().call_later(0.05, puppet.held[ann.name].set)
    assert await content(ann, "job:1", **NAMED) == "Report. \n\nDone. "


async def test_a_repeat_tries_a_later_reply_that_failed_again():
    ann = Caller(puppet.make(waker=None))
    await ann.ask("job:1", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    await ann.app.threads.complete(puppet.tokens[ann.name][1], "! Built")
    assert (await ann.ask("job:1", **NAMED))["waiting_for"]
    assert await content(ann, "job:1", **NAMED) == "Report. Built "


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_a_repeat_is_told_of_a_later_reply_that_was_given_up(way, is_stopped):
    ann = Caller(puppet.make(waker=None))
    await ann.ask("job:1", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    await ann.app.threads.complete(puppet.tokens[ann.name][1], "! Built")
    await ann.ask("job:1", **NAMED)
    told = "[job has ended, but the agent did not finish telling how. Ask it.]"
    if is_stopped:
        await ann.http.post("/api/chat/t/stop")
    else:
        assert await content(ann, "Next", **NAMED) == f"{told}\n\nNext "
    assert (await getattr(ann, way)("job:1", **NAMED))["content"] == told
    assert (await content(ann, "Last", **NAMED), ann.ran) == ("Last ", ["job:1"])


@pytest.mark.parametrize(
    ("role", "script", "is_stopped", "told"),
    [
        ("user", "wire:1", False, "[wire was withdrawn.]"),
        ("user", "wire:1", True, "[wire was withdrawn.]"),
        ("user", "clerk[wire:1]", True, "[clerk was withdrawn.]"),
        ("guest", "job:1", False, "[Your request was withdrawn.]"),
    ],
)
async def test_a_repeat_is_told_that_the_owner_withdrew_its_wait(
    way, role, script, is_stopped, told
):
    ann = Caller(puppet.make(), role=role)
    asked = await ann.ask(script, **NAMED)
    [id] = ids(asked) or asked["waiting_for"]
    await ann.ask("Meanwhile", **NAMED)
    if is_stopped:
        await ann.http.post("/api/chat/t/stop")
    else:
        await ann.http.delete(f"/api/approvals/{id}")
    answer = await getattr(ann, way)(script, retries=1, **NAMED)
    assert (answer["content"], "waiting_for" in answer) == (told, False)
    assert (await content(ann, "Next", **NAMED), "wire:1" in ann.ran) == ("Next ", False)


async def test_a_later_reply_waits_for_the_owners_decision_and_a_repeat_says_so(ann):
    await ann.ask("job:1", **NAMED)
    [id] = ids(await ann.ask("pay:2", **NAMED))
    await ann.finish(1)
    waiting = await ann.ask("job:1", **NAMED)
    assert ("has yet to tell" in waiting["content"], ids(waiting)) == (True, [])
    await ann.ask(tool(id))
    assert (await content(ann, "job:1", **NAMED), ann.ran) == ("Report. ", ["job:1", "pay:2"])


async def test_a_later_reply_asks_for_an_approval_of_its_own(ann):
    await ann.ask("job:1", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    await ann.finish(1, "pay:2")
    asked = await ann.ask("job:1", **NAMED)
    assert (asked["content"], await content(ann, tool(ids(asked)[0]))) == ("Report. ", "Done. ")
    assert (await content(ann, "Next", **NAMED), ann.ran) == ("Next ", ["job:1", "pay:2"])


async def test_what_an_earlier_sub_agent_asks_comes_after_the_replys_own_calls(ann):
    await ann.ask("clerk[job:1 | pay:2]", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    await ann.finish(1)
    [own] = ids(await ann.ask("pay:3", **NAMED))
    [call] = (await ann.ask(tool(own, NO)))["tool_calls"]
    assert json.loads(call["function"]["arguments"])["agent"] == "clerk"
    assert (await content(ann, tool(call["id"])), ann.ran) == ("Report. ", ["job:1", "pay:2"])


async def test_a_job_that_never_called_back_is_told_as_unknown(ann, monkeypatch):
    real = time.time
    await ann.ask("job:1", **NAMED)
    await ann.ask("Meanwhile", **NAMED)
    monkeypatch.setattr(time, "time", lambda: real() + 86_401)
    await ann.app.threads.sweep()
    await ann.at_rest()
    for prompt in ("Next", "job:1"):
        assert (await content(ann, prompt, retries=1, **NAMED)).count("[job: Outcome unknown") == 1


async def test_a_plain_cycle_notes_no_delivery(ann):
    await ann.ask(tool(ids(await ann.ask("pay:1", **NAMED))[0]))
    assert await content(ann, "Next", **NAMED) == "Next "
    assert b'"delivered"' not in b"".join(*map(dict.values, ann.app.threads.store.batches.values()))


async def test_news_stays_out_of_a_typed_answer():
    class Total(BaseModel):
        total: int

    ann = Caller(make_app(ai.Agent(tools=puppet.tools, output=Total), puppet.Puppet()))
    await ann.ask('job:1 | {"total":1}', **NAMED)
    await ann.finish(1)
    answer = await ann.ask('{"total":2}', **NAMED)
    assert (answer["content"], answer["notices"]) == ('{"total":2} ', ['{"total":1} '])


@pytest.mark.parametrize("goes_on", [False, True])
@pytest.mark.parametrize("is_repeated", [False, True])
@pytest.mark.parametrize(
    ("granted", "ending"), [(True, "Done."), (False, "This was not approved.")]
)
async def test_a_guest_is_told_how_a_request_ended(
    guest, way, granted, ending, is_repeated, goes_on
):
    waiting = await getattr(guest, way)("pay:1", **NAMED)
    [id] = waiting["waiting_for"]
    said = f"[Your request waits for staff. Write again later for the outcome. Reference: {id}]"
    assert waiting["content"] == said and not ids(waiting)
    assert await content(guest, tool(id)) == said
    if goes_on:
        await guest.ask("Meanwhile", **NAMED)
    await guest.review(id, granted=granted, reason="Fraud")
    told = await getattr(guest, way)("pay:1" if is_repeated else "Next", **NAMED)
    assert told["content"].split("\n\n") == [
        f"[Your request to staff has ended. {ending}]",
        "Report. " if goes_on else "Done. ",
        *([] if is_repeated else ["Next "]),
    ]
    assert await content(guest, "Last", **NAMED) == "Last "


async def test_a_guest_is_not_told_which_job_runs(guest):
    [id] = (await guest.ask("deploy:1", **NAMED))["waiting_for"]
    await guest.review(id, granted=True)
    assert (await content(guest, "deploy:1", **NAMED)).startswith("[Your request is under way. W")


async def test_a_guest_confirms_a_call_without_learning_who_asks(guest):
    [call] = (await guest.ask("clerk[Secret okay:1] wire:2"))["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"tool": "okay", "input": {"n": 1}}
    assert "waits for staff" in await content(guest, tool(call["id"]))
    assert guest.ran == ["okay:1"]
