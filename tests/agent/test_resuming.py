import asyncio
import json
import socket
import subprocess
import sys

import httpx
import pytest
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

import sayso as ai
from sayso.testing import call
from tests.agent.agents import (
    NO,
    REFUND,
    YES,
    Desk,
    Planned,
    drain,
    is_pending,
    results,
    steps,
    through_json,
)
from tests.support.needs import ROOT


def request(*arguments):
    command = [sys.executable, "-m", "tests.agent.request"]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(arguments).encode(), cwd=ROOT)
    )


@pytest.mark.parametrize(
    ("case", "answer", "before", "after"),
    [
        ("approval", {"granted": True}, ["lookup A1"], ["refund A1 40.0"]),
        ("denial", {"granted": False, "reason": "No."}, ["lookup A1"], []),
        ("hook", {"city": "Oslo"}, ["lookup A1", "pack A1"], ["ship A1 to Oslo"]),
        ("loop", {"city": "Oslo"}, [], ["lookup A1", "lookup B2"]),
    ],
)
def test_the_recipe_in_two_processes(case, answer, before, after):
    first = request(case, [], {})
    (hook_id,) = first["hooks"]
    second = request(case, first["messages"], {hook_id: answer})

    assert (first["effects"], second["effects"]) == (before, after)
    assert (first["asked"], second["asked"], second["hooks"]) == (1, 1, [])
    assert second["messages"][-1]["parts"][0]["text"] == "Done."
    assert "ToolCallStartEvent" not in second["seen"]
    assert (first["seen"] + second["seen"]).count("ToolOutputEvent") == 2


async def paused(desk, *calls):
    model = steps(list(calls or [REFUND]), "Done.")
    return model, await drain(desk.agent, model)


async def test_runs_in_one_process_never_see_each_others_resolutions():
    desk = Desk()
    model, first = await paused(desk)
    registered = asyncio.Event()

    async def another_request():
        await registered.wait()
        return await drain(desk.agent, model, first.messages)

    request = asyncio.create_task(another_request())
    ai.resolve_hook(first.pending[0], YES)
    registered.set()
    other = await request
    assert other.pending and not desk.effects
    own = await drain(desk.agent, model, first.messages)
    assert not own.pending and len(desk.effects) == 1
    later = await drain(desk.agent, model, first.messages)
    assert later.pending and len(desk.effects) == 1


def test_a_resolution_registered_before_the_event_loop_starts():
    desk = Desk()
    model, first = asyncio.run(paused(desk))
    ai.resolve_hook(first.pending[0].hook_id, YES)
    assert asyncio.run(drain(desk.agent, model, first.messages)).text == "Done."


async def test_a_resolution_inside_the_block():
    desk = Desk()
    model, first = await paused(desk)
    async with desk.agent.run(model, first.messages) as stream:
        ai.resolve_hook(first.pending[0].hook_id, YES)
        assert not [event async for event in stream if is_pending(event)]
    assert desk.effects == ["refund A1 40.0"]


@pytest.mark.parametrize("where", ["here", "task", "thread"])
async def test_a_live_answer(where):
    desk, loop = Desk(), asyncio.get_running_loop()
    async with desk.agent.run(steps(REFUND, "Done."), [ai.user_message("Go")]) as stream:
        async for event in stream:
            if is_pending(event) and where == "here":
                ai.resolve_hook(event.hook, YES)
                ai.resolve_hook(event.hook, NO)
            elif is_pending(event) and where == "task":
                loop.call_later(0.01, ai.resolve_hook, event.hook.hook_id, YES)
            elif is_pending(event):
                loop.run_in_executor(None, ai.resolve_hook, event.hook.hook_id, YES)
    assert (desk.effects, stream.text) == (["refund A1 40.0"], "Done.")


async def test_a_hook_left_unanswered_stays_deferred():
    desk = Desk()
    model, first = await paused(desk, REFUND, call("refund", order="B2", amount=1))
    ai.resolve_hook(first.pending[1], YES)
    second = await drain(desk.agent, model, first.messages, defer=False)
    assert desk.effects == ["refund B2 1.0"]
    assert second.pending == first.pending[:1] == [e.hook for e in second.seen if is_pending(e)]


async def test_a_tools_name_approves_nothing():
    desk = Desk()
    ai.resolve_hook("refund", YES)
    assert (await paused(desk))[1].pending and not desk.effects


@pytest.mark.parametrize("granted", ["false", "true", 1, None])
async def test_only_true_approves(granted):
    desk = Desk()
    model, first = await paused(desk)
    ai.resolve_hook(first.pending[0], {"granted": granted})
    with pytest.raises(ai.errors.InvalidInputError, match="granted"):
        await drain(desk.agent, model, first.messages)
    assert not desk.effects


async def test_a_new_message_closes_what_was_open():
    desk = Desk()
    model, first = await paused(desk)
    ai.resolve_hook(first.pending[0], YES)
    second = await drain(desk.agent, model, [*first.messages, ai.user_message("Never mind")])
    assert [result.status for result in results(second)] == ["superseded"]
    assert not desk.effects


CALLS = st.builds(
    lambda name, order: call(name, order=order, **({"amount": 1} if name == "refund" else {})),
    st.sampled_from(["lookup", "refund", "refund", "ship", "nonesuch"]),
    st.sampled_from(["A", "B", "C", 7]),
)


def answer_to(hook):
    if hook.kind == "question":
        return {"city": hook.label}
    return NO if hook.input["order"] == "B" else YES


def essence(messages):
    """A history without its ids and times."""
    return [
        (
            message.role,
            message.text,
            [(each.name, each.args, each.kept, each.result) for each in message.calls],
            sorted(repr((h.label, h.input, h.metadata, h.resolution)) for h in message.hooks),
        )
        for message in messages
    ]


@settings(max_examples=120)
@given(st.lists(st.lists(CALLS, min_size=1, max_size=4), max_size=3), st.booleans(), st.randoms())
def test_pausing_anywhere_changes_nothing(script, is_custom, random):
    async def play(pauses):
        desk, model = Desk(), steps(*script, "Done.")
        agent = Planned(tools=desk.tools) if is_custom else desk.agent
        messages, outputs = [ai.user_message("Go")], []
        while True:
            async with agent.run(model, through_json(messages)) as stream:
                async for event in stream:
                    if isinstance(event, ai.events.ToolOutputEvent):
                        outputs.append(event.tool_call_id)
                        if pauses and random.random() < 0.2:
                            stream.stop()
                    if is_pending(event) and pauses and random.random() < 0.7:
                        ai.defer_hook(event.hook)
                    elif is_pending(event):
                        ai.resolve_hook(event.hook, answer_to(event.hook))
            messages = [m for m in stream.messages if m.finish_reason != "stopped"]
            if stream.outcome == "done":
                assert len(outputs) == len(set(outputs)) == sum(map(len, script))
                return essence(messages), sorted(desk.effects)
            for hook in stream.pending:
                if random.random() < 0.6:
                    ai.resolve_hook(hook, answer_to(hook))

    assert asyncio.run(play(pauses=True)) == asyncio.run(play(pauses=False))


async def test_answers_given_outright():
    desk = Desk()
    model, first = await paused(desk)
    second = await drain(desk.agent, model, first.messages, answers={first.pending[0].hook_id: YES})
    assert (desk.effects, second.text) == (["refund A1 40.0"], "Done.")


async def test_a_handler_answers_and_its_streaming_response_runs():
    desk = Desk()
    model, first = await paused(desk)

    async def handler(request):
        if "approve" in request.query_params:
            ai.resolve_hook(first.pending[0].hook_id, YES)
        if "fail" in request.query_params:
            return Response("failed")

        async def lines():
            yield (await drain(desk.agent, model, first.messages)).outcome

        return StreamingResponse(lines())

    app = Starlette(routes=[Route("/", handler)])
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        async with httpx.AsyncClient(base_url=url) as one_connection:
            queries = ("approve&fail", "", "approve", "")
            answers = [(await one_connection.get(f"/?{query}")).text for query in queries]
        server.should_exit = True
        await serving
    assert answers == ["failed", "waiting", "done", "waiting"]
    assert desk.effects == ["refund A1 40.0"]
