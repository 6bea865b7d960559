"""Each approval lists the thread's earlier calls like it, so that nobody pays twice."""

import pytest

import sayso as ai
from tests.support.desk import DAY, REFUND, ok


async def earlier(desk, id, who="ann"):
    shown = ok(await desk.http(who).get(f"/api/approvals/{id}"))
    [listed] = [
        a for a in ok(await desk.http(who).get("/api/approvals"))["approvals"] if a["id"] == id
    ]
    assert listed["earlier_calls"] == shown["earlier_calls"]
    calls = [(call["input"]["amount"], call["outcome"]) for call in shown["earlier_calls"]]
    return calls, shown["earlier_calls_omitted"]


@pytest.mark.parametrize("skew", [0, -5, -DAY])
@pytest.mark.parametrize("again", ["ask", "regenerate", "edit"])
async def test_a_paid_call_is_listed_however_slow_the_next_clock(desk, again, skew):
    chat = await (await desk.paused()).decide(True)
    desk.ahead += skew
    if again == "ask":
        await chat.say(REFUND)
    else:
        del chat.messages[1:]
        chat.messages[0]["parts"][0]["text"] += " please" * (again == "edit")
        await chat.send(trigger="regenerate-message" if again == "regenerate" else "submit-message")
    assert await earlier(desk, chat.approval_ids[0]) == ([(40, "ok")], 0)


async def test_what_never_ran_and_other_tools_are_left_out(desk):
    desk.tool(require_approval=True)(cancel)
    chat = await (await desk.paused("cancel(amount=1) refund(amount=2)")).decide(True, False)
    await (await chat.say("refund(amount=3)")).say(REFUND)
    assert await earlier(desk, chat.approval_ids[0]) == ([], 0)


async def cancel(amount: float): ...


async def test_calls_that_a_rule_let_through_or_that_still_wait_are_listed(desk):
    desk.rule = lambda arguments, ctx: arguments["amount"] > 10 and ai.Approval(role="finance")
    chat = await desk.paused("refund(amount=9); refund(amount=20)")
    await chat.say(REFUND)
    assert await earlier(desk, chat.approval_ids[0], "mia:finance") == ([(9, "ok"), (20, None)], 0)


async def test_the_list_is_bounded_and_keeps_an_equal_call_however_old(desk):
    chat = await (await desk.paused()).decide(True)
    await chat.say(" ".join(f"refund(amount={n})" for n in range(1, 15)))
    await (await chat.decide(*[True] * 14)).say(REFUND)
    listed, omitted = await earlier(desk, chat.approval_ids[0])
    assert ([amount for amount, _ in listed], omitted) == ([40, *range(6, 15)], 5)


async def test_a_sub_agents_payment_is_listed_for_its_parents(desk):
    desk.tools["clerk"] = ai.Agent([desk.tools["refund"]]).as_tool("clerk", "Refunds.")
    chat = await desk.chat().say(r"clerk(task='refund\x28amount=40\x29')")
    ok(await desk.vote((await desk.inbox("ann"))[0]))
    await chat.say(REFUND)
    assert await earlier(desk, chat.approval_ids[0]) == ([(40, "ok")], 0)
