import asyncio
from datetime import timedelta

import pytest

import sayso as ai
from tests.support.desk import DAY, audit, ok, refused, status, stop
from tests.support.trees import Choice
from tests.threads.waiting.acts import FIN, later, said, waits, withdraw


async def test_each_sleep_is_known_by_its_order(desk):
    chat = await desk.chat().say("nap(times=3)")
    assert (await status(chat), await waits(chat)) == ("waiting", ["time"])
    await later(desk, 3500)
    assert desk.effects == ["nap 0"]
    for _ in range(3):
        await later(desk, 3600)
    assert desk.effects == ["nap 0", "nap 1", "nap 2", "awake"]
    assert ((await said(chat))[-1], len(desk.model.requests)) == ("ok", 2)


@pytest.mark.parametrize("span", [0, -5, 0.001, timedelta(days=400)])
async def test_any_span_is_slept(desk, span):
    @desk.tool(reentrant=True)
    async def wait(ctx: ai.ToolContext):
        await ctx.sleep(span)

    await desk.chat().say("wait()")
    await later(desk, 401 * DAY)
    assert desk.outcomes == ["ok"]


@pytest.mark.parametrize(
    ("span", "reentrant", "told"),
    [(s, True, "seconds") for s in ("60", None, float("nan"), float("inf"))]
    + [(1, False, "reentrant=True")],
)
async def test_a_bad_sleep_names_its_cause(desk, span, reentrant, told):
    @desk.tool(reentrant=reentrant)
    async def wait(ctx: ai.ToolContext):
        await ctx.sleep(span)

    await desk.chat().say("wait()")
    assert desk.outcomes == ["error"] and told in desk.told[0].text


async def test_a_sleep_passes_through_handlers_and_task_groups(desk):
    @desk.tool(reentrant=True)
    async def wait(ctx: ai.ToolContext):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(ctx.sleep(60))
            await asyncio.gather(ctx.sleep(60), ai.hook("colour", payload=Choice))
        except Exception:
            return "caught"
        return "slept"

    chat = await desk.chat().say("wait()")
    for _ in range(2):
        await later(desk, 61)
        if await waits(chat) == ["question"]:
            ok(await desk.vote(*await waits(chat, "id"), data={"colour": "red"}))
    await later(desk, 61)
    assert desk.told[0].output == "slept"


async def test_an_approved_call_sleeps_and_is_not_asked_about_again(desk):
    @desk.tool(reentrant=True, require_approval=lambda arguments, ctx: desk.rule)
    async def pay(amount: float, ctx: ai.ToolContext):
        await ctx.sleep(DAY)
        desk.paid.append((amount, ctx.approval.approvers[0].id))

    desk.rule = ai.Approval(expires_in=60)
    chat = await desk.paused("pay(amount=40)")
    ok(await desk.vote(*chat.approval_ids, "rev:reviewer", granted=True, input={"amount": 30}))
    desk.rule = ai.Approval(role="finance")
    await later(desk, DAY + 1)
    assert (desk.paid, desk.told[0].edited_input) == ([(30, "rev")], {"amount": 30})


@pytest.mark.parametrize("ending", ["stop", "withdrawal", "deletion"])
async def test_a_sleep_that_is_ended_never_wakes(desk, ending):
    chat = await desk.chat().say("nap()")
    (id,) = await waits(chat, "id")
    assert refused(await desk.vote(id, "root:admin"))[0] == 404
    if ending == "deletion":
        ok(await chat.http.delete(chat.path))
    else:
        await (stop(chat) if ending == "stop" else withdraw(chat, id))
        assert (await audit(chat))[-1]["outcome"] == "unknown"
    await later(desk, DAY)
    assert (desk.effects, len(desk.model.requests)) == (["nap 0"], 1)


async def test_a_tool_that_is_gone_when_it_wakes_is_an_unknown_outcome(desk):
    chat = await desk.chat().say("nap()")
    del desk.tools["nap"]
    for seconds in (3600, 10, 60, 200):
        await later(desk, seconds)
    assert await status(chat) == "idle"
    assert [e["outcome"] for e in await audit(chat) if "outcome" in e] == ["unknown"]


async def test_a_question_for_a_role(desk):
    chat = await desk.chat().say("ask(role=' Finance ')")
    (id,) = await desk.inbox(FIN)
    assert (await desk.inbox("ann"), await desk.inbox("rev:reviewer")) == ([], [])
    assert refused(await desk.vote(id, "ann:finance", data={"colour": "red"}))[0] == 403
    assert refused(await desk.vote(id, "rev:reviewer", data={"colour": "red"}))[0] == 404
    assert refused(await desk.vote(id, FIN, data={"color": "red"}))[0] == 422
    await chat.say("Any news?")
    assert ok(await desk.vote(id, FIN, data={"colour": "red"}))["output"] == "red"


async def test_a_question_expires_with_nobody_watching(desk):
    await desk.chat().say("ask(seconds=60)")
    (id,) = await desk.inbox("ann")
    await later(desk, 61)
    assert (desk.outcomes, await desk.inbox("ann")) == (["expired"], [])
    assert refused(await desk.vote(id, data={"colour": "red"})) == (409, "expired")


async def test_a_tool_may_go_on_after_its_question_has_expired(desk):
    @desk.tool(reentrant=True)
    async def paint():
        try:
            return await ai.hook("colour", payload=Choice, role="finance", expires_in=60)
        except ai.errors.HookExpiredError:
            return await ai.hook("colour, again", payload=Choice, role="boss")

    await desk.chat().say("paint()")
    await later(desk, 61)
    answered = await desk.vote(*await desk.inbox("bo:boss"), "bo:boss", data={"colour": "red"})
    assert ok(answered)["output"] == {"colour": "red"}
