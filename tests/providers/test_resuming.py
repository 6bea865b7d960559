"""A paused turn goes on, through the agent, against a strict stand-in for each provider."""

import json
from itertools import permutations

import pytest
from pydantic import BaseModel

from sayso import Agent, resolve_hook
from sayso.events import SourceEvent
from sayso.messages import FilePart, user_message
from sayso.models import ModelSettings
from sayso.tools import ToolApproval, tool
from tests.providers.asking import turn
from tests.support.model_server import ModelServer, Reply, chunk, fails
from tests.support.provider_wires import MODELS, WRITERS, Step
from tests.support.strict_providers import PROVIDERS, StrictProvider


def desk(paid, **settings):
    @tool
    async def lookup_order(order_id: str) -> dict:
        """Look an order up."""
        return {"total": 42.5}

    @tool(require_approval=True)
    async def refund_order(order_id: str, amount: float) -> str:
        """Refund an order."""
        paid.append((order_id, amount))
        return "Refunded"

    thoughtful = ModelSettings(reasoning_effort="low", **settings)
    return Agent([lookup_order, refund_order], "Be kind.", settings=thoughtful)


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("granted", [True, False])
async def test_a_pause_is_resumed_with_its_reasoning(name, granted):
    paid, messages = [], []
    with StrictProvider(name) as provider:
        for order in ("1001", "1002"):
            prompt = user_message(f"refund order {order}")
            paused = await turn(desk(paid), provider.model(), [*messages, prompt])
            [hook] = paused.pending
            resolve_hook(hook, ToolApproval(granted=granted, reason="Checked"))
            done = await turn(desk(paid), provider.model(), paused.messages)
            assert '{"total":42.5} | ' in done.text
            assert ("Refunded" if granted else "Checked") in done.text
            messages = done.messages
    assert paid == ([("1001", 42.5), ("1002", 42.5)] if granted else [])
    assert len(provider.requests) == 4


@pytest.mark.parametrize(("before", "after"), list(permutations(PROVIDERS, 2)))
async def test_a_thread_survives_a_change_of_provider_during_a_pause(before, after):
    paid = []
    with StrictProvider(before) as first, StrictProvider(after) as second:
        paused = await turn(desk(paid), first.model(), [user_message("refund order 1001")])
        resolve_hook(paused.pending[0], ToolApproval(granted=True))
        done = await turn(desk(paid), second.model(), paused.messages)
        back = await turn(desk(paid), first.model(), [*done.messages, user_message("Thanks")])
    assert "Refunded" in done.text
    assert (back.text, paid) == ("Hello.", [("1001", 42.5)])


def answers(wire, text):
    return Reply(list(WRITERS[wire](Step(text=[text]))))


@pytest.mark.parametrize("wire", MODELS)
async def test_a_thread_outlives_its_context_and_a_rejected_file(wire):
    def picky(request):
        if b"Ancient" in request.body:
            return fails(400, "prompt is too long")
        return fails(400, "Bad image") if b"UE5H" in request.body else answers(wire, "Fine")

    image = FilePart(url="data:image/png;base64,UE5H", media_type="image/png")
    with ModelServer(answers(wire, "Noted"), picky) as server:
        model = server.model(MODELS[wire])
        first = await turn(Agent(), model, [user_message("Ancient")])
        second = await turn(Agent(), model, [*first.messages, user_message("Look", image)])
    assert second.text == "Fine"


async def test_a_citation_reaches_the_stream_and_is_not_sent_back():
    cited = chunk(annotations=[{"url_citation": {"url": "https://a.test/", "title": "A"}}])
    with ModelServer(Reply([cited, chunk("stop", content="So")])) as server:
        async with Agent().run(server.model(), [user_message("Why?")]) as run:
            urls = [event.url async for event in run if isinstance(event, SourceEvent)]
        await turn(Agent(), server.model(), [*run.messages, user_message("And?")])
    assert urls == ["https://a.test/"]
    assert b"a.test" not in server.requests[-1].body


@pytest.mark.parametrize("wire", MODELS)
async def test_typed_output(wire):
    class Verdict(BaseModel):
        refundable: bool

    with ModelServer(answers(wire, json.dumps({"refundable": True}))) as server:
        run = await turn(Agent(output=Verdict), server.model(MODELS[wire]), [user_message("Well?")])
    assert run.output == Verdict(refundable=True)
    assert b"refundable" in server.requests[0].body


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("long", ["text", "arguments"])
async def test_a_step_that_was_clipped_is_still_valid_beside_its_reasoning(name, long):
    words = {"text": "Hm.", "arguments": "1001", long: "Long. " * 1_000}
    asked = ("call_1", "lookup_order", [json.dumps({"order_id": words["arguments"]})])
    with StrictProvider(name, context=3_000) as provider:
        provider.script.append(Step([words["text"]], ["Let me see."], calls=[asked]))
        run = await turn(Agent(), provider.model(), [user_message("Hello")])
    assert run.text.startswith("Results:")
    assert b"[Clipped" in provider.accepted[-1].body
