"""The approval cycle on a real model, through each format that llama.cpp's server speaks.

    llama-server -m MODEL.gguf --jinja --port 8080
    LIVE_MODEL_URL=http://127.0.0.1:8080 pytest tests/providers/test_live.py

A model of 360 million parameters will do, since it is made to call the tool.
"""

import os

import pytest

import sayso as ai
from sayso.errors import ContextOverflowError
from sayso.models import ToolSpec
from sayso.tools import ToolApproval
from tests.providers.asking import ask, failure, turn

URL = os.environ.get("LIVE_MODEL_URL", "").strip().rstrip("/").removesuffix("/v1")
REFUND = "Refund 42.5 on order 1001."

pytestmark = pytest.mark.skipif(not URL, reason="LIVE_MODEL_URL names no model server")


@pytest.fixture(params=["openai-compatible", "openai", "anthropic"])
def model(request):
    return ai.get_model(f"{request.param}:local", base_url=f"{URL}/v1", api_key="none")


def desk(paid, tool_choice):
    @ai.tool(require_approval=True)
    async def refund_order(order_id: str, amount: float) -> str:
        """Refund an order."""
        paid.append({"order_id": order_id, "amount": amount})
        return "Refunded."

    settings = ai.ModelSettings(tool_choice=tool_choice, max_output_tokens=80)
    return ai.Agent([refund_order], "You work at a support desk.", settings=settings)


@pytest.mark.parametrize("granted", [True, False])
async def test_a_call_waits_for_its_decision_and_the_chat_goes_on(model, granted):
    paid = []
    paused = await turn(desk(paid, "required"), model, [ai.user_message(REFUND)])
    [hook] = paused.pending
    assert ("1001" in hook.input["order_id"], hook.input["amount"], paid) == (True, 42.5, [])

    ai.resolve_hook(hook, ToolApproval(granted=granted))
    done = await turn(desk(paid, "none"), model, paused.messages)
    later = await turn(desk(paid, "none"), model, [*done.messages, ai.user_message("Thanks!")])
    assert paid == ([hook.input] if granted else [])
    assert all(run.text and run.usage.input_tokens for run in (done, later))


async def test_a_message_in_place_of_a_decision_is_answered(model):
    paid = []
    paused = await turn(desk(paid, "required"), model, [ai.user_message(REFUND)])
    instead = [ai.user_message("Wait."), ai.user_message("Never mind.")]
    done = await turn(desk(paid, "none"), model, [*paused.messages, *instead])
    assert (bool(done.text), paid) == (True, [])


async def test_a_schema_that_the_server_refuses_does_not_end_the_turn(model):
    schema = {"type": "object", "properties": {"code": {"type": "string", "pattern": "[0-9]"}}}
    settings = ai.ModelSettings(max_output_tokens=5)
    assert (await ask(model, tools=[ToolSpec("find", "", schema)], settings=settings)).text


async def test_an_overflow_is_recognised(model):
    assert type(await failure(model, "word " * 300_000)) is ContextOverflowError
    assert (await ask(model, settings=ai.ModelSettings(max_output_tokens=5))).text


@pytest.mark.timeout(1800)
async def test_a_long_chat_goes_on_in_a_small_context_and_keeps_its_payment(model):
    """With `-c 1024`, the server overflows every few turns."""
    paid, requests, generate = [], [], model.generate
    model.generate = lambda request, draft: requests.append(request) or generate(request, draft)
    paused = await turn(desk(paid, "required"), model, [ai.user_message(REFUND)])
    ai.resolve_hook(paused.pending[0], ToolApproval(granted=True))
    run = await turn(desk(paid, "none"), model, paused.messages)
    for n in range(30):
        said = f"My parcel number {n} went from Oslo to Lima by way of Accra. " * 3
        asked = ai.user_message(f"{said}In one short sentence: where did it start?")
        run = await turn(desk(paid, "none"), model, [*run.messages, asked])
        assert run.text.strip(), f"Turn {n} got no answer."
    sent = requests[-1].messages
    has_the_call = any(message.calls for message in sent)
    assert has_the_call or any('"tool":"refund_order"' in message.text for message in sent)
    assert (len(paid), sum(message.is_prompt for message in run.messages)) == (1, 31)
