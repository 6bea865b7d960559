"""`sayso.testing.Chat`, beyond the examples in docs/guides/testing.md."""

import asyncio
import time
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field

import sayso as ai
from sayso.errors import ConfigError, ForbiddenError, InvalidInputError, ModelError, SaysoError
from sayso.testing import Chat, ScriptedModel, call, tool_context
from tests.support.trees import Choice, waiting_tools


@ai.tool(require_approval=lambda args, ctx: ai.Approval(**args["rule"]))
def pay(ctx: ai.ToolContext, rule: dict, amount: int = 1):
    return amount, [each.id for each in ctx.approval.approvers]


@pytest.fixture
def agent():
    return ai.Agent([pay, *waiting_tools([], [])])


@pytest.mark.parametrize(
    ("rule", "voters"),
    [
        ({}, ["ann"]),
        ({"count": 2}, ["reviewer-1", "reviewer-2"]),
        ({"role": "finance", "count": 2}, ["finance-1", "finance-2"]),
    ],
)
async def test_each_vote_is_by_someone_who_may(agent, rule, voters):
    ann = ai.Principal("ann", tenant="acme")
    async with Chat(agent, [call("pay", rule=rule), "Paid."], principal=ann) as chat:
        await chat.say("Pay")
        for _ in voters:
            await chat.approve()
        assert (chat.results("pay")[0].output, chat.text) == ([1, voters], "Paid.")


async def test_edits_denials_and_refusals_are_the_apps(agent):
    rule = {"role": "finance", "count": 2}
    async with Chat(agent, [[call("pay", rule=rule)] * 2, "Done."]) as chat:
        await chat.say("Pay")
        with pytest.raises(ForbiddenError):
            await chat.approve(by=ai.Principal("tester", ["finance"]))
        await chat.approve(input={"rule": rule, "amount": 7})
        await chat.approve()
        await chat.deny("pay", reason="Twice")
        paid, denied = chat.results("pay")
        assert (paid.output[0], denied.status) == (7, "denied")


async def test_a_wait_is_picked_by_its_kind_and_name(agent):
    async with Chat(agent, [[call("deploy"), call("deploy"), call("ask")], "Done."]) as chat:
        await chat.say("Go")
        with pytest.raises(AssertionError, match=r"no callback of build.*the question of colour"):
            await chat.complete(tool="build")
        with pytest.raises(InvalidInputError, match="colour"):
            await chat.answer({})
        await chat.answer(Choice(colour="red"), label="colour")
        await chat.complete("x" * 200_000)
        await chat.complete(error="Disk full")
        big, failed = chat.results("deploy")
        assert (len(big.output), failed.status, chat.text) == (200_000, "error", "Done.")


@pytest.mark.parametrize("seconds", [0.1, 3, 86_400])
async def test_sleeps_end_on_the_way_each_at_its_time(agent, seconds):
    async with Chat(agent, [call("nap", seconds=seconds, times=30), "Awake."]) as chat:
        await chat.say("Nap")
        await chat.skip(timedelta(seconds=seconds * 30))
        assert (chat.waits, chat.text) == ([], "Awake.")


async def test_a_sleep_does_not_end_early_and_a_later_reply_is_the_last(agent):
    async with Chat(agent, [call("nap"), "Not yet.", "Awake."]) as chat:
        await chat.say("Nap")
        await chat.skip(3000)
        await chat.say("Well?")
        assert (chat.text, [wait.kind for wait in chat.waits]) == ("Not yet.", ["time"])
        await chat.skip(600)
        assert chat.text == "Awake."


async def test_stop_withdraws(agent):
    async with Chat(agent, call("deploy")) as chat:
        await chat.say("Go")
        await chat.stop()
        assert (chat.waits, chat.results("deploy")[0].status) == ([], "unknown")


async def test_the_clock_is_put_right_after_the_last_chat(agent):
    async def skip(turns):
        async with Chat(agent, []) as chat:
            for _ in range(turns):
                await chat.skip(1000)
                await asyncio.sleep(0)
            assert ai.ids.now() > time.time() + 999 * turns

    await asyncio.gather(skip(1), skip(3))
    assert ai.ids.time is time
    with pytest.raises(ConfigError, match="async with"):
        await Chat(agent, []).say("Hello")


async def test_a_turn_that_fails_raises_once(agent):
    async with Chat(agent, [ModelError("Overloaded", retryable=True), "Hello."]) as chat:
        with pytest.raises(SaysoError, match="Overloaded"):
            await chat.say("Hello")
        await chat.skip(60)
        assert chat.text == "Hello."
        with pytest.raises(SaysoError, match="no more steps"):
            await chat.say("And?")
        await chat.skip(60)


async def test_no_sub_agent_asks_the_model_that_it_was_deployed_with():
    deployed = ScriptedModel([])
    inner = ai.Agent().as_tool("inner", "Helps.", model=deployed)
    outer = ai.Agent(lambda ctx: [inner]).as_tool("outer", "Helps.", model=deployed)
    script, own = [call("outer", task="a"), "Inner.", "Top."], [call("inner", task="b"), "Outer."]
    async with Chat(ai.Agent([outer, outer]), script, sub_agents={"outer": own}) as chat:
        await chat.say("Go")
        assert [chat.results(name)[0].output for name in ("inner", "outer")] == ["Inner.", "Outer."]
    assert (chat.text, deployed.requests, outer.model) == ("Top.", [], deployed)


async def test_a_tool_gets_its_context_and_no_setting_is_read(monkeypatch):
    class Page(BaseModel):
        order_id: str = Field(alias="orderId")

    @ai.tool
    def look(ctx: ai.ToolContext):
        return [ctx.context.order_id, ctx.deps, ctx.callback.url.split("/api")[0]]

    monkeypatch.setenv("SAYSO_PUBLIC_URL", "not an address")
    given, seen = {"context": Page(orderId="7"), "deps": "db"}, ["7", "db", "https://sayso.test"]
    async with Chat(ai.Agent([look]), [call("look"), "Seen."], **given) as chat:
        await chat.say("Look")
        assert chat.results("look")[0].output == look(tool_context(**given)) == seen
