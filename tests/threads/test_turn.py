"""Turns that don't fit in one invocation."""

import asyncio

import pytest

import sayso as ai
from tests.support.chat import by_header
from tests.support.desk import REFUND, ok, status

#: A budget that a test can wait out, and one that is only too short for a tool's default timeout.
TINY, SHORT = 0.6, 30


@pytest.fixture
def budget(monkeypatch):
    """Sets the seconds of the instances that start afterwards."""
    return lambda seconds: monkeypatch.setenv("SAYSO_TIME_BUDGET_SECONDS", str(seconds))


async def carry_on(chat, most):
    """As a client does, for as long as the reply asks. Returns how often that was."""
    for requests in range(most + 1):
        if not chat.reply["metadata"]["continue"]:
            return requests
        await chat.send()
    raise AssertionError("The turn goes round in a loop.")


async def test_a_long_job_is_handed_off_and_each_call_runs_once(desk, budget):
    budget(SHORT)
    chat = await desk.chat().say(";".join(f"lookup(order={n})" for n in range(10)))
    history = await chat.history()
    assert history["status"] == "unfinished" and history["messages"][-1]["metadata"]["continue"]
    assert await carry_on(chat, 30) >= 9
    assert (desk.lookups, len(desk.model.requests), chat.text) == ([*range(10)], 11, "Done.")
    assert (await desk.chat(id=chat.id).reload()).reply["parts"] == chat.reply["parts"]


async def test_a_call_whose_timeout_fits_starts_at_once(desk, budget):
    budget(120)
    assert await carry_on(await desk.chat().say("lookup(); lookup()"), 0) == 0
    assert desk.lookups == [1, 1]


async def test_a_decider_is_asked_to_repeat_and_the_sweep_can_do_it(desk, budget):
    budget(SHORT)
    chat = await desk.paused(f"{REFUND}; lookup(); lookup()")
    first = ok(await desk.vote(*chat.approval_ids))
    assert (first["output"], first["continue"], desk.lookups) == ("Paid 40", True, [])
    assert (ok(await desk.vote(*chat.approval_ids))["continue"], desk.lookups) == (True, [1])
    assert (await desk.sweep(), await status(chat)) == ({"resumed": 1}, "idle")
    assert (desk.paid, desk.lookups) == ([40], [1, 1])


async def test_a_model_step_too_long_for_any_invocation_is_an_error(desk, budget):
    budget(TINY)
    chat = desk.chat()
    async with desk.held("model", chat.say("One")) as sending:
        await sending
    assert "Raise the function's duration" in chat.error
    assert (await carry_on(chat, 0), await desk.sweep()) == (0, {})
    assert (await chat.history())["error"]["code"] == "step_too_long"


async def test_a_call_too_long_for_any_invocation_is_an_unknown_outcome(desk, budget):
    chat = await desk.paused()
    budget(TINY)
    chat.http = desk.http()
    async with desk.held("refund", chat.decide(True)) as deciding:
        await deciding
    await carry_on(chat, 2)
    assert (desk.paid, desk.outcomes, chat.text) == ([40], ["unknown"], "Done.")


async def test_a_slow_start_does_not_hand_off_for_ever(desk, budget):
    budget(TINY * 2)

    async def slowly(request):
        await asyncio.sleep(TINY * 0.6)
        return by_header(request)

    chat = await desk.chat(app=desk.start(authenticate=slowly)).say("lookup()")
    await carry_on(chat, 5)
    assert (desk.lookups, chat.text) == ([1], "Done.")


async def test_a_follower_of_another_instance_is_asked_to_repeat(desk, budget):
    budget(TINY)
    follower = desk.start()
    budget("")
    ids = (await desk.paused()).approval_ids
    async with desk.held("refund", desk.vote(*ids)):
        waited = ok(await desk.vote(*ids, app=follower))
    assert (waited["continue"], waited["outcome"]) == (True, None)
    assert ok(await desk.vote(*ids, app=follower))["output"] == "Paid 40"


async def test_send_is_carried_on_by_its_message_id(desk, budget):
    budget(SHORT)
    ann, threads = ai.Principal("ann"), desk.start().threads
    first = await threads.send(ann, "alarm", "lookup()")
    again = await threads.send(ann, "alarm", "Redelivered", message_id=first.message_id)
    assert (first.continues, again.id, again.text) == (True, first.id, "Done.")
    assert (desk.lookups, desk.heard) == ([1], ["lookup()"])
