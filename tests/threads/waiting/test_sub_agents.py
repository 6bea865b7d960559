import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import sayso as ai
from sayso.agent import subagents
from sayso.errors import ConfigError, ModelError
from sayso.testing import ScriptedModel, call
from tests.support.chat import make_app
from tests.support.desk import REFUND, audit, ok, refused, status, stop, until
from tests.support.trees import Choice, follow_tree, inside
from tests.threads.waiting.acts import (
    FIN,
    approve,
    call_back,
    count_writes,
    later,
    said,
    waits,
    withdraw,
)

ANN = ai.Principal("ann")


def deep(task):
    return inside(task, "helper", "clerk")


def offer(desk, agent, **options):
    desk.tools["helper"] = agent.as_tool("helper", "Helps.", **options)


async def endings(chat):
    return [(e["tool"], e["outcome"]) for e in await audit(chat) if e["event"] == "ended"]


async def test_an_approval_two_levels_down_reaches_the_same_stream_and_inbox(desk):
    chat = await desk.paused(deep(f"lookup(); {REFUND}"))
    (approval,) = ok(await chat.http.get("/api/approvals"))["approvals"]
    assert [approval["id"]] == chat.approval_ids
    assert [agent["name"] for agent in approval["agents"]] == ["helper", "clerk"]
    assert approval["agents"][1]["task"] == f"lookup(); {REFUND}"
    await chat.decide(True)
    assert (desk.lookups, desk.paid, chat.text, len(desk.model.requests)) == ([1], [40], "ok", 7)
    assert [(ctx.principal.id, ctx.thread_id) for ctx in desk.contexts] == [("ann", chat.id)] * 2
    assert {e["agent"] for e in await audit(chat) if e["tool"] == "refund"} == {"clerk"}


async def test_each_agent_sees_only_its_own_conversation(desk):
    own = ScriptedModel(follow_tree)
    offer(
        desk, ai.Agent([desk.tools["lookup"]], lambda ctx: f"Help {ctx.principal.id}."), model=own
    )
    chat = await desk.chat().say("A secret")
    await chat.say(inside(f"lookup(), {REFUND}"))
    assert [m.role for m in own.requests[-1].messages] == ["user", "assistant"]
    assert (own.requests[0].instructions, len(own.requests[0].tools)) == ("Help ann.", 1)
    assert ([result.text for result in desk.told], desk.paid) == (["ok error"], [])
    assert "A kettle" not in str(desk.model.requests[-1].messages)
    assert await said(chat) == ["A secret", "Hello.", inside(f"lookup(), {REFUND}"), "ok"]


async def test_a_typed_answer_is_the_result(desk):
    model = ScriptedModel(["Red!", '{"colour": "red"}', *["Blue!"] * 3])
    offer(desk, ai.Agent(output=Choice), model=model)
    await desk.chat().say("helper(task='Pick'); helper(task='Again')")
    assert (desk.told[0].output, desk.outcomes) == ({"colour": "red"}, ["ok", "error"])


@pytest.mark.parametrize("arguments", ["", "task=' '", "task=7", "task='a', more=1"])
async def test_a_bad_task_is_an_error_that_the_model_can_fix(desk, arguments):
    await desk.chat().say(f"helper({arguments})")
    assert (desk.outcomes, len(desk.model.requests)) == (["error"], 2)


def test_bad_definitions_fail_at_start_up():
    agent = ai.Agent()
    with pytest.raises(ConfigError, match="my helper"):
        agent.as_tool("my helper", "Helps.")
    with pytest.raises(ConfigError, match="helper"):
        ai.Agent([agent.as_tool("helper", "One."), agent.as_tool("helper", "Two.")])
    with pytest.raises(ConfigError, match="get_model"):
        agent.as_tool("helper", "Helps.", model="demo")
    with pytest.raises(ConfigError, match="as_tool"):
        ai.Agent([agent])


async def test_a_sub_agent_can_be_gated_and_its_task_edited(desk):
    offer(desk, ai.Agent(desk.tools.values()), require_approval=True)
    chat = await desk.paused(inside("lookup(order=1)"))
    edited = await approve(desk, chat, "rev:reviewer", input={"task": f"lookup(order=2); {REFUND}"})
    assert (edited["outcome"], desk.lookups, desk.contexts[0].approval) == (None, [2], None)
    assert (await approve(desk, chat, "ann"))["reply"]["text"] == "ok"
    assert desk.told[0].edited_input


async def test_sub_agents_work_side_by_side_and_wait_for_anything(desk):
    tasks = (REFUND, "deploy()", "nap()", "ask()")
    chat = desk.chat()

    async def all_wait():
        return len(await waits(desk.chat(id=chat.id))) == len(tasks)

    async with desk.held("lookup", chat.say(", ".join(map(deep, ("lookup()", *tasks))))):
        await until(all_wait)
    ok(await call_back(desk))
    await later(desk, 3601)
    await approve(desk, chat, "ann")
    ok(await desk.vote(*await waits(chat, "id"), data={"colour": "red"}))
    assert ([result.output for result in desk.told], len(desk.model.requests)) == (["ok"] * 5, 22)


async def test_a_sub_agents_own_loop_can_ask(desk):
    class Asking(ai.Agent):
        async def loop(self, context):
            choice = await ai.hook("colour", payload=Choice, role="finance")
            context.add(ai.assistant_message(choice.colour))

    offer(desk, Asking())
    chat = await (await desk.chat().say(inside("Pick"))).say("Any news?")
    ok(await desk.vote(*await desk.inbox(FIN), FIN, data={"colour": "red"}))
    assert (desk.told[0].output, await status(chat)) == ("red", "idle")


async def test_a_sub_agents_tool_can_run_in_the_client(desk):
    @desk.tool(client=True)
    def locate(): ...

    chat = await desk.chat().say(deep("locate()"))
    chat.calls[-1].update(state="output-available", output="Oslo")
    assert (await chat.send()).text == "ok"


@pytest.mark.parametrize("ending", ["denial", "expiry", "withdrawal"])
async def test_a_sub_agent_hears_how_its_approval_ended(desk, ending):
    desk.rule = ai.Approval(expires_in=60)
    chat = await desk.paused(inside(REFUND))
    if ending == "denial":
        await chat.decide(False)
    elif ending == "withdrawal":
        ok(await withdraw(chat, *chat.approval_ids))
    await later(desk, 61)
    heard = {"denial": "denied", "expiry": "expired", "withdrawal": "superseded"}[ending]
    assert (desk.told[0].output, desk.paid) == (heard, [])


@pytest.mark.parametrize("ending", ["stop", "message", "limit"])
async def test_the_parent_learns_what_an_unfinished_sub_agent_paid(desk, ending):
    if ending == "limit":
        offer(desk, ai.Agent([desk.tools["refund"]], max_steps=1))
    chat = await (await desk.paused(inside(f"{REFUND}; refund(amount=5)"))).decide(True)
    if ending == "stop":
        await stop(chat)
    await chat.say("What happened?")
    assert desk.outcomes == ["error"] and await waits(chat) == []
    assert '{"tool":"refund","input":{"amount":40.0},"outcome":"ok"}' in desk.told[0].text


async def test_a_cut_does_not_hide_what_a_sub_agent_paid(desk):
    chat = await (await desk.paused(deep(REFUND))).decide(True)
    asked = len(desk.model.requests)
    await chat.send(trigger="regenerate-message", messageId=chat.messages.pop()["id"])
    assert '"tool":"refund"' in desk.model.requests[asked].messages[0].text
    (approval,) = ok(await chat.http.get("/api/approvals"))["approvals"]
    assert [like["outcome"] for like in approval["earlier_calls"]] == ["ok"]


@pytest.mark.parametrize("place", ["lookup", "inner model"])
async def test_stop_covers_the_tree(desk, place):
    chat = desk.chat(app=(app := desk.start()))
    async with desk.held(place, chat.say(deep("lookup(); lookup(order=2)"))):
        await stop(desk.chat(app=app, id=chat.id))
    inner = [("lookup", "ok"), ("clerk", "error")] if place == "lookup" else []
    assert await endings(chat) == [*inner, ("helper", "error")]
    assert await status(chat) == "idle" and 2 not in desk.lookups


async def test_deletion_covers_the_tree(desk):
    desk.found = "A private kettle"
    chat = await (await desk.paused(deep(f"lookup(); {REFUND}; refund(amount=5)"))).decide(True)
    ok(await chat.http.delete(chat.path))
    assert refused(await desk.vote(*chat.approval_ids))[0] == 404
    assert b"private" not in desk.stored and b"lookup" not in desk.stored
    assert await endings(chat) == [("refund", "ok"), ("refund", "superseded")]


async def test_a_crash_is_an_unknown_outcome_for_everyone_above(desk):
    chat, app = await desk.paused(deep(REFUND)), desk.start()
    await desk.crash("refund", app, desk.vote(*chat.approval_ids, app=app))
    await desk.sweep()
    assert '"outcome":"unknown"' in desk.told[0].text
    assert await endings(chat) == [("refund", "unknown"), ("clerk", "ok"), ("helper", "ok")]
    assert (desk.paid, len(desk.model.requests)) == ([40], 6)


async def test_an_outage_of_a_sub_agents_model_is_tried_again(desk):
    chat = await desk.paused(deep(REFUND))
    desk.model_errors.append(ModelError("Overloaded", retryable=True))
    assert "Overloaded" in (await chat.decide(True)).error
    await later(desk, 60)
    assert ((await said(chat))[-1], desk.paid, len(desk.model.requests)) == ("ok", [40], 7)


async def test_a_tree_is_handed_off_when_time_runs_out(desk, monkeypatch):
    @desk.tool(timeout=30)
    async def slow(n: int):
        desk.effects.append(n)

    monkeypatch.setenv("SAYSO_TIME_BUDGET_SECONDS", "20")
    chat = await desk.chat().say(deep("slow(n=1); slow(n=2); slow(n=3)"))
    assert await status(chat) == "unfinished"
    await later(desk)
    assert (desk.effects, (await said(chat))[-1], len(desk.model.requests)) == ([1, 2, 3], "ok", 8)


@pytest.mark.parametrize("gone", ["helper", "clerk", "refund"])
async def test_a_deployment_without_the_whole_path_does_not_spend_the_approval(desk, gone):
    chat = await desk.paused(deep(REFUND))
    tool = desk.tools.pop(gone)
    assert refused(await desk.vote(*chat.approval_ids)) == (409, "cannot_run")
    desk.tools[gone] = tool
    assert ok(await desk.vote(*chat.approval_ids))["outcome"] == "ok"


@pytest.mark.parametrize(("calls", "code"), [(1, "depth_limit"), (3, "step_limit")])
async def test_an_agent_that_calls_itself_ends_with_a_clear_error(desk, calls, code):
    desk.model = ScriptedModel(lambda request: [call("helper", task="Again")] * calls)
    reply = await desk.start().threads.send(ANN, "t", "Go")
    assert (reply.status, reply.error.code) == ("idle", code)
    await later(desk, 600)
    assert len(desk.model.requests) <= 1 + (10 if calls == 1 else subagents.MAX_AT_ONCE)


async def test_the_limit_on_steps_holds_for_sub_agents_that_have_begun(desk, monkeypatch):
    monkeypatch.setattr("sayso.agent.context.MAX_STEPS", 20)
    task = inside("; ".join(["lookup()"] * 30))
    reply = await desk.start().threads.send(ANN, "t", f"{task}, {task}")
    assert reply.error.code == "step_limit" and len(desk.model.requests) <= 23


@pytest.mark.parametrize("steps", ["lookup()", f"lookup(), lookup(); {REFUND}; lookup()"])
async def test_a_sub_agent_adds_no_more_writes_than_the_same_steps_at_the_top(desk, steps):
    async def writes(prompt):
        counted = count_writes(app := desk.start())
        chat = await desk.chat(app=app).say(prompt)
        if chat.approval_ids:
            await chat.decide(True)
        return len(counted)

    # Handing a task down is itself a call, so the same steps at the top have one more too.
    assert await writes(inside(steps)) <= await writes(f"{steps}; lookup()")
    assert await writes(deep(steps)) <= await writes(f"{steps}; lookup(); lookup()")


async def test_usage_covers_the_tree_by_model(desk):
    own = ScriptedModel(follow_tree)
    own.id = "scripted:inner"
    offer(desk, ai.Agent([desk.tools["refund"]]), model=own)
    await (await desk.paused(inside(REFUND))).decide(True)
    usage = ok(await desk.http("root:admin").get("/api/usage"))["usage"]
    assert {each["model"]: each["input_tokens"] for each in usage} == {
        model.id: sum(len(request.messages) for request in model.requests)
        for model in (desk.model, own)
    }


async def test_a_trace_nests_as_the_tree_does(desk):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    chat = await desk.paused(deep(REFUND), app=desk.start(tracer=ai.otel.OtelTracer(provider)))
    await chat.decide(True)
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def path(span):
        return [*path(spans[span.parent.span_id]), span.name.split()[-1]] if span.parent else []

    paths = [path(span) for span in spans.values()]
    assert ["helper", "clerk", "refund"] in paths
    assert sorted(len(each) for each in paths if each[-1:] == ["test"]) == [1, 1, 2, 2, 3, 3]
    assert all(span.status.is_ok for span in spans.values())


async def test_closing_the_app_closes_a_sub_agents_model_and_toolsets():
    closed = []

    class Remote(ai.Toolset):
        async def tools(self, ctx):
            return []

        async def aclose(self):
            closed.append("toolset")

    class Own(ScriptedModel):
        async def aclose(self):
            closed.append("model")

    helper = ai.Agent([Remote()]).as_tool("helper", "Helps.", model=Own([]))
    await make_app(ai.Agent([helper]), ScriptedModel([])).threads.aclose()
    assert sorted(closed) == ["model", "toolset"]


async def test_a_long_task_and_a_long_answer_arrive_whole(desk):
    long = "x" * 300_000
    model = ScriptedModel([call("refund", amount=40), long])
    offer(desk, ai.Agent([desk.tools["refund"]]), model=model)
    chat = await desk.paused(f"helper(task='{long}'), nap()")
    await approve(desk, chat, "ann")
    await later(desk, 3601)
    assert model.requests[-1].messages[0].text == desk.told[0].output == long


@pytest.mark.parametrize("error", [ModelError("No such model"), KeyError("hunter2")])
async def test_a_sub_agent_that_fails_for_good_fails_alone(desk, error):
    offer(desk, ai.Agent(), model=ScriptedModel([error]))
    chat = await desk.chat().say(f"{inside('Go')}, {inside('lookup()', 'clerk')}")
    assert chat.text == "error ok" and "hunter2" not in desk.told[0].text


async def test_a_sub_agent_that_is_cut_short_does_not_pass_for_finished(desk):
    class Cut(ScriptedModel):
        async def generate(self, request, draft):
            draft.text("The customers who may be refunded are")
            draft.finish_reason = request.messages[0].text

    offer(desk, ai.Agent(), model=Cut([]))
    await desk.chat().say(f"{inside('length')}, {inside('content-filter')}, {inside('stop')}")
    assert desk.outcomes == ["error", "error", "ok"]
