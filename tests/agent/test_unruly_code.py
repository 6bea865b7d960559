"""Tools and loops that use task groups, leak tasks, hang or fail oddly, under the app."""

import asyncio
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

import sayso as ai
from sayso.testing import ScriptedModel, call
from tests.agent.agents import REFUND, YES, Address, Desk, drain, is_pending, steps
from tests.support.chat import make_app

ANN = ai.Principal("ann")


def threads_of(agent, model, **options):
    return make_app(agent, model, **options).threads


def results(reply):
    return [each.result for step in reply.steps for each in step.calls]


async def fail():
    raise ai.ToolError(ValueError("The bank said no. " * 5000))


async def test_a_tool_whose_task_group_fails_is_not_said_never_to_have_run():
    @ai.tool
    async def pay():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    reply = await threads_of(ai.Agent([pay]), steps(call("pay"), "Done.")).send(ANN, "t", "Go")
    (result,) = results(reply)
    assert result.output.startswith("The bank said no.")
    assert result.output.endswith("[The rest is cut off.]")


@pytest.mark.parametrize("in_a_group", [False, True])
async def test_a_step_beside_a_question_is_kept(in_a_group):
    charged = []

    async def charge():
        await asyncio.sleep(0.02)
        charged.append(1)

    @ai.tool(reentrant=True)
    async def ship(ctx: ai.ToolContext):
        both = ctx.once("charge", charge), ai.hook("address", payload=Address)
        if not in_a_group:
            return await asyncio.gather(*both)
        async with asyncio.TaskGroup() as group:
            for each in both:
                group.create_task(each)
        return None

    threads = threads_of(ai.Agent([ship]), steps(call("ship"), "Done."))
    (asked,) = (await threads.send(ANN, "t", "Go")).approvals
    outcome = await threads.decide(ANN, asked["id"], data={"city": "Oslo"})
    assert (outcome.result.status, charged) == ("ok", [1])


@pytest.mark.parametrize("in_a_group", [False, True])
async def test_a_call_that_outlives_its_loop_is_recorded_and_runs_once(in_a_group):
    desk, paid = Desk(), []

    async def slow_rule(arguments, ctx):
        await asyncio.sleep(0.02)
        return False

    @ai.tool(require_approval=slow_rule)
    async def pay():
        paid.append(1)

    class Scattered(ai.Agent):
        async def loop(self, context):
            async def run(each):
                async with ai.ToolRunner() as runner:
                    runner.schedule(context.resolve(each))

            while context.keep_running():
                if not context.open_calls:
                    context.add(await context.ask_model())
                elif in_a_group:
                    async with asyncio.TaskGroup() as group:
                        for each in context.open_calls:
                            group.create_task(run(each))
                else:
                    await asyncio.gather(*map(run, context.open_calls))

    threads = threads_of(Scattered([*desk.tools, pay]), steps([REFUND, call("pay")], "Done."))
    reply = await threads.send(ANN, "t", "Go")
    assert [result and result.status for result in results(reply)] == [None, "ok"]
    await threads.decide(ANN, reply.approvals[0]["id"], granted=True)
    assert (paid, len(desk.effects)) == ([1], 1)


async def test_a_stray_cancellation_in_a_loop_lets_the_thread_go():
    class Cancelled(ai.Agent):
        async def loop(self, context):
            raise asyncio.CancelledError

    reply = await threads_of(Cancelled(), steps()).send(ANN, "t", "Go")
    assert (reply.status, reply.error.code) == ("unfinished", "internal_error")


async def test_stop_ends_a_turn_that_hangs_outside_any_tool():
    hanging = asyncio.Event()

    async def instructions(ctx):
        hanging.set()
        await asyncio.Event().wait()

    threads = threads_of(ai.Agent(instructions=instructions), steps())
    sending = asyncio.create_task(threads.send(ANN, "t", "Go"))
    await hanging.wait()
    await threads.stop(ANN, "t")
    assert (await sending).status == "idle"


async def test_a_hand_off_with_no_progress_is_an_error(monkeypatch):
    class Routed(ai.Agent):
        async def loop(self, context):
            while True:
                await context.ask_model(stream=False)

    monkeypatch.setenv("SAYSO_TIME_BUDGET_SECONDS", "0.3")
    model = ScriptedModel(lambda _: asyncio.sleep(0.02, "Hmm."))
    reply = await threads_of(Routed(), model).send(ANN, "t", "Go")
    assert (reply.continues, reply.error.code) == (False, "step_too_long")


async def test_context_is_converted_once_however_often_the_turn_resumes():
    class Extra(BaseModel):
        cents: Annotated[int, AfterValidator(lambda n: n * 100)] = Field(validation_alias="dollars")

    @ai.tool(require_approval=True)
    async def pay(ctx: ai.ToolContext):
        return ctx.context.cents

    threads = threads_of(ai.Agent([pay]), steps(call("pay"), "Done."), context=Extra)
    reply = await threads.send(ANN, "t", "Go", context={"dollars": 5, "token": "secret"})
    assert (await threads.decide(ANN, reply.approvals[0]["id"], granted=True)).result.output == 500
    assert (await threads.read(ANN, "t")).caller.context == {"dollars": 5}


async def test_one_message_id_is_one_turn_and_its_retry_runs_with_todays_roles():
    model = ScriptedModel([ai.errors.ModelError("Overloaded.", retryable=True), "Done."])
    threads = threads_of(ai.Agent(instructions=lambda ctx: str(ctx.principal.roles)), model)
    first = await threads.send(ai.Principal("ann", ["admin"]), "t", "Alarm at 10:00")
    second = await threads.send(ANN, "t", "Alarm at 10:01", message_id=first.message_id)
    assert (second.id, model.requests[1].instructions) == (first.id, "('user',)")


async def test_an_edit_of_a_tool_with_a_null_default_runs():
    @ai.tool(require_approval=True)
    async def pay(amount: int, note: str = None):  # noqa: RUF013
        return amount

    threads = threads_of(ai.Agent([pay]), steps(call("pay", amount=400), "Done."))
    (asked,) = (await threads.send(ANN, "t", "Go")).approvals
    reviewer = ai.Principal("rev", ["reviewer"])
    outcome = await threads.decide(reviewer, asked["id"], granted=True, input={"amount": 10})
    assert outcome.result.output == 10


async def test_an_answer_is_not_swallowed_by_a_run_that_has_deferred_it():
    desk, model = Desk(), steps(REFUND, "Done.")

    async def resume(first):
        ai.resolve_hook(first.pending[0], YES)
        return await drain(desk.agent, model, first.messages)

    async with desk.agent.run(model, [ai.user_message("Go")]) as first:
        async for event in first:
            if is_pending(event):
                ai.defer_hook(event.hook)
        assert (await asyncio.create_task(resume(first))).text == "Done."
