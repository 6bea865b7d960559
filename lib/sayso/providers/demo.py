"""A scripted model for trying the example support desk, with no key and no network."""

import asyncio
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sayso.conversation.draft import Draft
from sayso.messages import Message, ToolCallPart, Usage
from sayso.models import Model, ModelRequest

_SECONDS_A_WORD = 0.01
#: For a refund with no amount named, and no order to look up.
_SOME_AMOUNT = 10
_SIGNATURE = "\n\n*This is the scripted demo model. Set `SAYSO_MODEL` to use a real one.*"
_SUGGESTIONS = (
    "I follow a short script. Try one of these:\n\n"
    "- **look up order 1001** runs a tool at once.\n"
    "- **refund order 1001** waits for your approval.\n"
    "- **refund order 1002** is a large refund."
)
#: A number that is marked as money, or that counts nothing else, as in "3 days" it does.
_AMOUNT = (
    r"(?P<sign>[$€£] ?)?(?<![\d.,])"
    r"(?P<number>-?(?>\d{1,3}(?:,\d{3}){1,4}(?:\.\d+)?|\d{1,12}(?:[.,]\d{1,6})?))"
    r"(?(sign)|(?! ?(?!(?:of|on|for|from|to|please|only)\b|usd|eur|dollar|pound|buck)[a-z%]))"
)


class _Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


class DemoModel(Model):
    id = "demo"

    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        move = _next_move(request.messages, {tool.name for tool in request.tools})
        if isinstance(move, _Call):
            may_call = not request.settings or request.settings.tool_choice != "none"
            if may_call and any(tool.name == move.name for tool in request.tools):
                draft.arguments(draft.call(move.name), json.dumps(move.arguments))
                draft.finish_reason, draft.usage = "tool-calls", Usage()
                return
            move = f"I can't do that here: this agent offers me no `{move.name}` tool."
        for word in re.findall(r"\s*\S+", move + _SIGNATURE):
            draft.text(word)
            await asyncio.sleep(_SECONDS_A_WORD)
        draft.finish_reason, draft.usage = "stop", Usage()


def _next_move(messages: Sequence[Message], offered: set[str]) -> _Call | str:
    prompt, calls = "", dict[str, ToolCallPart]()
    for message in messages:
        if message.role == "user":
            prompt, calls = message.text, {}
        calls.update((call.name, call) for call in message.calls)
    prompt = " ".join(prompt[:2000].lower().split())
    order = re.search(r"order ?#? ?(\d+)", prompt) or re.search(r"(?<![$.,\d])(\d{4,})", prompt)
    wants_refund = re.search("refund(?!ed)", prompt)
    if not order or not (wants_refund or re.search("look|order", prompt)):
        return _SUGGESTIONS
    order_id = order[1]
    if refund := calls.get("refund_order"):
        return _report("The refund", refund)
    amount = _amount(prompt.replace(order[0], " ", 1))
    if wants_refund and "refund_order" in offered and "lookup_order" not in offered:
        return _Call("refund_order", {"order_id": order_id, "amount": amount or _SOME_AMOUNT})
    if not (lookup := calls.get("lookup_order")):
        return _Call("lookup_order", {"order_id": order_id})
    found = lookup.result.output if lookup.result and lookup.result.status == "ok" else None
    if not isinstance(found, dict) or not isinstance(found.get("total"), int | float):
        return _report("The lookup", lookup)
    if not wants_refund:
        return _describe(order_id, found)
    return _Call(
        "refund_order",
        {"order_id": order_id, "amount": found["total"] if amount is None else amount},
    )


def _amount(prompt: str) -> float | None:
    named = re.search(_AMOUNT, prompt)
    if not named:
        return None
    # A comma before three digits groups thousands. Any other is a decimal comma.
    return float(re.sub(r",(?=\d{3})", "", named["number"]).replace(",", "."))


def _describe(order_id: str, order: dict[str, Any]) -> str:
    refunded = order.get("refunded")
    if isinstance(refunded, bool) or not refunded:
        state = "It has been refunded." if refunded else "Nothing has been refunded."
    else:
        state = f"Refunded so far: {refunded}."
    item = order.get("item", "one item")
    return f"Order {order_id} is **{item}**, for a total of {order['total']:.2f}. {state}"


def _report(what: str, call: ToolCallPart) -> str:
    assert call.result
    outcomes = {
        "ok": "is done",
        "error": "failed",
        "denied": "was denied, so nothing was paid",
        "unknown": "may or may not have happened",
    }
    return f"{what} {outcomes.get(call.result.status, 'was not run')}. {call.result.text[:500]}"
