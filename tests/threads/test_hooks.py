"""Questions, reentrant tools and custom loops, under the app."""

import pytest
from pydantic import BaseModel

import sayso as ai
from tests.support.desk import REFUND, ok, refused, status, stop, trail


class Address(BaseModel):
    """Where to?"""

    city: str


OSLO = {"city": "Oslo"}


@pytest.fixture
def shipped(desk):
    steps = []

    @desk.tool(reentrant=True)
    async def ship(ctx: ai.ToolContext):
        label = await ctx.once("label", lambda: steps.append("label") or "L1")
        address = await ai.hook("address", payload=Address, metadata={"label": label})
        steps.append(address.city)
        await desk.reach("ship")
        return f"{label} to {address.city}"

    return steps


async def test_a_reentrant_tool_asks_and_starts_again_on_another_instance(desk, shipped):
    chat = await desk.chat().say("ship()")
    (asked,) = [part["data"] for part in chat.reply["parts"] if part["type"] == "data-hook"]
    id = asked["id"]
    assert (asked["metadata"], await desk.inbox("ann")) == ({"label": "L1"}, [id])
    assert refused(await desk.vote(id, granted=True)) == (400, "bad_request")
    assert refused(await desk.vote(id, data={"town": "Oslo"})) == (422, "invalid_input")
    assert refused(await desk.vote(id, "bob", data=OSLO)) == (404, "not_found")
    for _ in range(2):
        answered = ok(await desk.vote(id, data=OSLO))
        assert (answered["status"], answered["output"]) == ("answered", "L1 to Oslo")
    assert refused(await desk.vote(id, data={"city": "Rome"})) == (409, "already_decided")
    assert (shipped, await status(chat)) == (["label", "Oslo"], "idle")


async def test_a_crash_in_a_reentrant_tool_is_an_unknown_outcome(desk, shipped):
    await desk.chat().say("ship()")
    app, (id,) = desk.start(), await desk.inbox("ann")
    await desk.crash("ship", app, desk.vote(id, app=app, data=OSLO))
    assert ok(await desk.vote(id, data=OSLO))["outcome"] == "unknown"
    assert shipped == ["label", "Oslo"]


async def test_a_cut_does_not_hide_a_gated_call_that_got_as_far_as_its_question(desk, shipped):
    desk.tools["ship"].require_approval = True
    chat = await (await desk.paused("ship()")).decide(True)
    chat.messages.pop()
    await chat.send(trigger="regenerate-message")
    assert "as far as its question" in desk.heard[0]
    assert ok(await chat.http.get(f"/api/approvals/{chat.approval_ids[0]}"))["earlier_calls"]


async def test_a_hook_in_any_other_tool_names_the_fix(desk, shipped):
    desk.tools["ship"].reentrant = False
    chat = await desk.chat().say("ship()")
    assert "reentrant=True" in chat.calls[0]["errorText"]
    assert await status(chat) == "idle"


class AsksFirst(ai.Agent):
    async def loop(self, context):
        address = await ai.hook("address", payload=Address)
        context.instructions = f"The customer is in {address.city}."
        while context.keep_running():
            if not context.open_calls:
                context.add(await context.ask_model())
            for call in context.open_calls:
                async with ai.ToolRunner() as runner:
                    runner.schedule(context.resolve(call))


async def test_a_custom_loop_keeps_the_promises(desk):
    chat = await desk.chat(app=desk.start(AsksFirst)).say(f"lookup() {REFUND}")
    assert (await status(chat), desk.model.requests) == ("waiting", [])
    await desk.vote(*await desk.inbox("ann"), app=desk.start(AsksFirst), data=OSLO)
    app, (id,) = desk.start(AsksFirst), await desk.inbox("ann")
    await desk.crash("refund", app, desk.vote(id, app=app))
    decided = ok(await desk.vote(id, app=desk.start(AsksFirst)))
    assert (decided["outcome"], decided["reply"]["text"]) == ("unknown", "Done.")
    assert (desk.lookups, desk.paid, len(desk.model.requests)) == ([1], [40], 2)
    assert desk.model.requests[-1].instructions == "The customer is in Oslo."


async def test_stop_withdraws_a_loops_question(desk):
    chat = await desk.chat(app=desk.start(AsksFirst)).say("Hello")
    (id,) = await desk.inbox("ann")
    await stop(chat)
    assert refused(await desk.vote(id, data=OSLO)) == (409, "superseded")
    assert await trail(chat) == ["asked", "stopped", "withdrawn"]


async def test_a_loop_that_raises_leaves_a_thread_that_works(desk):
    class Broken(ai.Agent):
        async def loop(self, context):
            context.add(await context.ask_model())
            raise RuntimeError("hunter2")

    chat = await desk.chat(app=desk.start(Broken)).say(REFUND)
    assert "reference" in chat.error and "hunter2" not in chat.error
    await desk.chat(id=chat.id).say("Hello")
    assert (desk.outcomes, desk.paid) == (["not-run"], [])
