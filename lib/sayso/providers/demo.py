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
    "- **refund order 1002** is a large refund.\n"
    "- **refund orders 1003, 1004 and 1005** makes several calls at once.\n"
    "- **replace order 1001** goes to a sub-agent, whose job runs in the background."
)
_NOUNS = {
    "lookup_order": "The lookup",
    "refund_order": "The refund",
    "ship_again": "The replacement",
    "warehouse": "The replacement",
}
_OUTCOMES = {
    "ok": "is done",
    "error": "failed",
    "denied": "was denied",
    "unknown": "may or may not have happened",
}
_ORDER_ID = r"(?<![$€£.\d])(\d{4,})"
#: A number that is marked as money, or that counts nothing else, as in "3 days" it does.
_AMOUNT = (
    r"(?P<sign>[$€£] ?)?(?<![\d.,])"
    r"(?P<number>-?(?>\d{1,3}(?:,\d{3}){1,4}(?:\.\d+)?|\d{1,12}(?:[.,]\d{1,6})?))"
    r"(?(sign)|(?! ?(?!(?:of|on|for|from|to|please|only)\b|usd|eur|dollar|pound|buck)[a-z%]))"
)


class _Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


#: The calls of the next step, or else the answer.
_Move = list[_Call] | str


class DemoModel(Model):
    id = "demo"

    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        offered = {tool.name: tool.schema.get("properties", {}) for tool in request.tools}
        move = _next_move(request.messages, set(offered))
        may_call = not request.settings or request.settings.tool_choice != "none"
        if isinstance(move, list) and not (may_call and move[0].name in offered):
            move = f"I can't do that here: this agent offers me no `{move[0].name}` tool."
        if isinstance(move, list):
            for call in move:
                names = offered[call.name] or call.arguments
                taken = {name: value for name, value in call.arguments.items() if name in names}
                draft.arguments(draft.call(call.name), json.dumps(taken))
        else:
            is_sub_agent = any(message.parent_call_id for message in request.messages)
            for word in re.findall(r"\s*\S+", move if is_sub_agent else move + _SIGNATURE):
                draft.text(word)
                await asyncio.sleep(_SECONDS_A_WORD)
        draft.finish_reason = "tool-calls" if isinstance(move, list) else "stop"
        # A word counts as a token, so that there is some usage to look at.
        read = sum(len(message.text.split()) for message in request.messages)
        draft.usage = Usage(input_tokens=read, output_tokens=len(draft.events))


def _next_move(messages: Sequence[Message], offered: set[str]) -> _Move:
    starts = (at for at, m in enumerate(messages) if m.is_prompt or m.reports)
    prompt, *steps = messages[max(starts, default=0) :]
    if prompt.reports:
        ended = [call for m in messages for call in m.calls if call.id in prompt.reports]
        return f"Here is news of what was waiting. {_report(ended)}"
    calls = [call for step in steps for call in step.calls]
    if acts := [call for call in calls if call.name != "lookup_order"]:
        return _report(acts)
    words = " ".join(prompt.text[:2000].lower().split())
    order_ids, amount = _orders_and_amount(words)
    wants_refund, wants_another = re.search("refund(?!ed)", words), "replace" in words
    if not order_ids or not (wants_refund or wants_another or re.search("look|order", words)):
        return _SUGGESTIONS
    if wants_another and not wants_refund and "ship_again" not in offered:
        return [_Call("warehouse", {"task": f"Replace order {id}."}) for id in order_ids]
    if wants_refund and "refund_order" in offered and "lookup_order" not in offered:
        return [_refund(id, amount or _SOME_AMOUNT) for id in order_ids]
    if not calls:
        return [_Call("lookup_order", {"order_id": id}) for id in order_ids]
    orders = {call.args.get("order_id", ""): _order_in(call) for call in calls}
    if failed := [call for call in calls if not _order_in(call)]:
        return _report(failed)
    if wants_refund:
        return [_refund(id, o["total"] if amount is None else amount) for id, o in orders.items()]
    if wants_another:
        return [_Call("ship_again", {"order_id": id}) for id in orders]
    return "\n\n".join(_describe(*each) for each in orders.items())


def _refund(order_id: str, amount: float) -> _Call:
    return _Call("refund_order", {"order_id": order_id, "amount": amount})


def _order_in(lookup: ToolCallPart) -> dict[str, Any]:
    """Empty if it found none."""
    found = lookup.result.output if lookup.result and lookup.result.status == "ok" else None
    return found if isinstance(found, dict) and isinstance(found.get("total"), int | float) else {}


def _orders_and_amount(prompt: str) -> tuple[list[str], float | None]:
    """Unless the prompt speaks of several orders, a second number is the amount."""
    if re.search(r"orders|\d,? (?:and|&) (?:order ?)?#?\d{4}", prompt):
        ids = re.findall(_ORDER_ID, prompt)
        return list(dict.fromkeys(ids)), _amount(re.sub(_ORDER_ID, " ", prompt))
    order = re.search(r"order ?#? ?(\d+)", prompt) or re.search(_ORDER_ID, prompt)
    return ([order[1]], _amount(prompt.replace(order[0], " ", 1))) if order else ([], None)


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


def _report(calls: Sequence[ToolCallPart]) -> str:
    told = []
    for call in calls:
        assert call.result
        what, text = _NOUNS.get(call.name, "The call"), call.result.output_text[:500]
        is_relayed = call.name == "warehouse" and call.result.status == "ok"
        outcome = _OUTCOMES.get(call.result.status, "was not run")
        told.append(text if is_relayed else f"{what} {outcome}. {text}")
    return "\n\n".join(told)
