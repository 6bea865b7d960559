import pytest

import sayso as ai
from sayso.conversation.draft import Draft
from sayso.messages import ToolResult, user_message
from sayso.models import ModelRequest, ToolSpec
from sayso.providers import demo, get_model

ORDER = {"order_id": "1001", "item": "Kettle", "total": 42.5, "refunded": 0}
FOUND, PAID = ToolResult(status="ok", output=ORDER), ToolResult(status="ok", output="Paid")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS_A_WORD", 0)


async def converse(prompt, lookup=FOUND, refund=PAID):
    """The calls that the model makes, and its answer. A tool with no result isn't offered."""
    results = {"lookup_order": lookup, "refund_order": refund}
    tools = [ToolSpec(name, "", {}) for name, result in results.items() if result]
    messages, calls = [user_message(prompt)], []
    while True:
        await get_model(" Demo ").generate(ModelRequest(messages, tools=tools), draft := Draft())
        step = draft.message("demo")
        if not step.calls:
            assert "scripted demo model" in step.text
            assert len(draft.events) == len(step.text.split())
            return calls, step.text
        calls += [call.args for call in step.calls]
        done = [call.model_copy(update={"result": results[call.name]}) for call in step.calls]
        messages.append(step.with_parts(done))


@pytest.mark.parametrize(
    ("prompt", "amount"),
    [
        ("refund order 1001", 42.5),
        ("  REFUND\tOrder  #1001.\r\n", 42.5),
        ("please refund 1001", 42.5),
        ("refund order 1001, it came 3 days late", 42.5),
        ("refund $10 on order 1001", 10),
        ("refund 15 of order 1001", 15),
        ("refund order 1001 for 12,50", 12.5),
        ("refund order 1001 1,200.50", 1200.5),
        ("refund order 1001, 20 euros please", 20),
        ("refund order 1001 for -5", -5),
    ],
)
async def test_a_refund_follows_a_lookup(prompt, amount):
    calls, answer = await converse(prompt)
    assert calls == [{"order_id": "1001"}, {"order_id": "1001", "amount": amount}]
    assert "is done. Paid" in answer


@pytest.mark.parametrize(
    ("prompt", "amount"),
    [
        ("Refund orders 1003, 1004 and 1005", 42.5),
        ("refund orders #1003,1004,1005,1003.", 42.5),
        ("refund 1003, order 1004 & order #1005", 42.5),
        ("refund $5 on orders 1003 1004 1005", 5),
    ],
)
async def test_several_orders_are_refunded_at_once(prompt, amount):
    calls, answer = await converse(prompt)
    assert calls[3:] == [{"order_id": id, "amount": amount} for id in ("1003", "1004", "1005")]
    assert answer.count("is done") == 3


@pytest.mark.parametrize("status", ["denied", "error", "expired", "unknown"])
async def test_a_refund_that_did_not_go_through_is_not_called_done(status):
    _, answer = await converse("refund order 1001", refund=ToolResult(status=status, output="Why"))
    assert "Why" in answer
    assert "done" not in answer


@pytest.mark.parametrize(
    ("prompt", "tools", "count", "said"),
    [
        ("Look up order 1001", {}, 1, "Kettle"),
        ("look up order 1001, was it refunded?", {}, 1, "Kettle"),
        ("hello", {}, 0, "refund order 1002"),
        (
            "refund order 9",
            {"lookup": ToolResult(status="error", output="No order")},
            1,
            "No order",
        ),
        ("look up order 1001", {"lookup": None}, 0, "no `lookup_order` tool"),
        ("replace order 1001", {}, 0, "no `warehouse` tool"),
        ("refund order 1001", {"refund": None}, 1, "no `refund_order` tool"),
    ],
)
async def test_other_prompts_refund_nothing(prompt, tools, count, said):
    calls, answer = await converse(prompt, **tools)
    assert len(calls) == count
    assert said in answer


async def test_with_no_lookup_on_offer_it_asks_for_the_refund_at_once():
    @ai.tool(require_approval=True)
    async def refund_order(order_id: str, amount: float): ...

    prompt = [ai.user_message("refund order 1001")]
    async with ai.Agent([refund_order]).run(ai.get_model("demo"), prompt, defer=True) as stream:
        async for _ in stream:
            pass
    assert [hook.input for hook in stream.pending] == [{"order_id": "1001", "amount": 10}]
