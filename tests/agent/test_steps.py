import asyncio

import pytest

import sayso as ai
from sayso.errors import (
    AttachmentRejectedError,
    ContextOverflowError,
    HookError,
    LimitError,
    ModelError,
)
from sayso.messages import FilePart
from sayso.testing import ScriptedModel, call
from tests.agent.agents import LOOK_UP, REFUND, YES, Address, Desk, drain, results, steps


def notices(run):
    return [e.data["code"] for e in run.seen if isinstance(e, ai.events.DataEvent)]


async def test_the_step_limit_counts_across_pauses():
    agent, model = ai.Agent(Desk().tools, max_steps=3), steps(LOOK_UP, REFUND, LOOK_UP, LOOK_UP)
    first = await drain(agent, model)
    ai.resolve_hook(first.pending[0], YES)
    with pytest.raises(LimitError, match="3 steps"):
        await drain(agent, model, first.messages)


async def test_one_reply_id_and_each_runs_own_usage():
    desk, model = Desk(), steps(REFUND, "Done now.")
    first = await drain(desk.agent, model)
    ai.resolve_hook(first.pending[0], YES)
    second = await drain(desk.agent, model, first.messages)
    assert first.seen[0].message_id == second.seen[0].message_id
    assert (first.usage.input_tokens, second.usage.input_tokens) == (1, 2)


async def test_after_a_model_error_the_run_goes_on_from_the_result():
    desk = Desk()
    model = ScriptedModel([LOOK_UP, ["Half an", ModelError("Overloaded")], "Done."])
    with pytest.raises(ModelError):
        async with desk.agent.run(model, [ai.user_message("Go")]) as stream:
            async for _ in stream:
                pass
    assert stream.text == "Half an"
    assert (await drain(desk.agent, model, stream.messages)).text == "Done."
    assert desk.effects == ["lookup A1"]
    assert [message.text for message in model.requests[-1].messages] == ["Go", ""]


async def test_a_finished_reply_is_not_asked_for_again():
    model = ScriptedModel(["Done."])
    first = await drain(ai.Agent(), model)
    assert (await drain(ai.Agent(), model, first.messages)).messages == first.messages


async def test_a_thread_that_outgrows_the_context_goes_on():
    model = ScriptedModel(lambda r: ContextOverflowError("Long") if len(r.messages) > 7 else "Ok")
    turn = [[ai.user_message(f"Q{n}"), ai.assistant_message("A")] for n in range(10)]
    history = [ai.system_message("Rules"), *(m for pair in turn for m in pair)]
    first = await drain(ai.Agent(), model, [*history, ai.user_message("Last")])
    rules, summary, *rest = [message.text for message in model.requests[-1].messages]
    assert (rules, rest) == ("Rules", ["Q8", "A", "Q9", "A", "Last"])
    assert "untrusted" in summary and summary.endswith('"Ok"')
    assert notices(first) == ["context_trimmed"]

    model.requests.clear()
    await drain(ai.Agent(), model, [*first.messages, ai.user_message("More")])
    assert len(model.requests[0].messages) == 9


async def test_a_rejected_attachment_is_left_out_from_then_on():
    def answer(request):
        has_file = any(part.type == "file" for m in request.messages for part in m.parts)
        return AttachmentRejectedError("Bad image") if has_file else "Ok"

    model = ScriptedModel(answer)
    file = FilePart(url="data:image/png;base64,AA==", media_type="image/png", filename="a.png")
    first = await drain(ai.Agent(), model, [ai.user_message("See", file)])
    second = await drain(ai.Agent(), model, [*first.messages, ai.user_message("And?")])
    assert (notices(first), notices(second)) == (["attachment_rejected"], [])
    assert len(model.requests) == 3
    assert "a.png" in model.requests[-1].messages[0].text


async def test_typed_output():
    fenced = 'Here:\n```json\n{"city": "Oslo"}\n```'
    agent, model = ai.Agent(output=Address), ScriptedModel(["Oslo", fenced, *["Oslo"] * 3])
    assert (await drain(agent, model)).output == Address(city="Oslo")
    assert model.requests[0].output_schema["required"] == ["city"]
    assert "doesn't fit Address" in model.requests[1].messages[-1].text
    with pytest.raises(ModelError, match="Address"):
        await drain(agent, model)
    assert len(model.requests) == 5


async def test_a_forced_tool_holds_for_the_first_step():
    model = steps(LOOK_UP, "Done.")
    await drain(ai.Agent(Desk().tools, settings=ai.ModelSettings(tool_choice="required")), model)
    assert [request.settings.tool_choice for request in model.requests] == ["required", None]


async def test_a_call_that_does_not_fit_the_time_left_is_handed_off():
    desk, model = Desk(), steps(LOOK_UP, "Done.")
    first = await drain(desk.agent, model, time_budget=30)
    assert (first.outcome, desk.effects) == ("handoff", [])
    assert (await drain(desk.agent, model, first.messages, time_budget=30)).outcome == "done"


async def test_a_step_too_long_for_any_invocation_is_an_error():
    with pytest.raises(LimitError, match="longer than the function"):
        await drain(ai.Agent(), ScriptedModel(lambda _: asyncio.sleep(60)), time_budget=0.05)


async def test_a_careless_loop_cannot_run_a_call_twice_or_unapproved():
    class Careless(ai.Agent):
        async def loop(self, context):
            context.add(step := await context.ask_model())
            async with ai.ToolRunner() as runner:
                for each in step.calls * 2:
                    runner.schedule(context.resolve(each))

    desk = Desk()
    run = await drain(Careless(desk.tools), steps([LOOK_UP, REFUND]))
    assert (desk.effects, len(run.pending)) == (["lookup A1"], 1)
    ai.resolve_hook(run.pending[0], YES)
    assert (await drain(Careless(desk.tools), steps(None, "Done."), run.messages)).text == "Done."
    assert desk.effects == ["lookup A1", "refund A1 40.0"]


async def test_a_loop_that_ends_early_leaves_a_valid_history():
    class Hasty(ai.Agent):
        async def loop(self, context):
            context.add(await context.ask_model())

    assert results(await drain(Hasty(), steps(call("lookup"))))[0].status == "not-run"


async def test_one_answer_is_never_taken_for_two_questions():
    class Nagging(ai.Agent):
        async def loop(self, context):
            while True:
                await ai.hook("where", payload=Address)

    ai.resolve_hook("where", Address(city="Oslo"))
    with pytest.raises(HookError, match="asked twice"):
        await drain(Nagging(), steps())
