"""A small support desk. Replace the orders and the tools with your own."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

import sayso as ai

LARGE_REFUND = 500


class Order(BaseModel):
    order_id: str
    item: str
    total: float
    refunded: float = 0


# These live in one process's memory. A real desk would call its shop and its payment service.
ORDERS = {
    "1001": Order(order_id="1001", item="Blue kettle", total=42.5),
    "1002": Order(order_id="1002", item="Espresso machine", total=1250),
    "1003": Order(order_id="1003", item="Milk frother", total=29),
    "1004": Order(order_id="1004", item="Two mugs", total=18),
    "1005": Order(order_id="1005", item="Coffee beans", total=12.9),
}


def find(order_id: str) -> Order:
    order = ORDERS.get(order_id.strip().removeprefix("#"))
    if order is None:
        raise ai.ToolError(f"There is no order {order_id}. Try {', '.join(ORDERS)}.")
    return order


def refundable(order_id: str, amount: float) -> Order:
    order = find(order_id)
    left = round(order.total - order.refunded, 2)
    if amount > left:
        raise ai.ToolError(f"Only {left:.2f} is left to refund on order {order.order_id}.")
    return order


@ai.tool(idempotent=True, timeout=10)
async def lookup_order(order_id: str) -> Order:
    """Look an order up."""
    return find(order_id)


def refund_rule(arguments: dict[str, Any], ctx: ai.ToolContext) -> ai.Approval:
    """Anyone may confirm a small refund. A large one needs two people from finance, in a day."""
    order = refundable(arguments["order_id"], arguments["amount"])
    details = {"item": order.item, "order total": order.total, "refunded so far": order.refunded}
    if order.refunded + arguments["amount"] > LARGE_REFUND:
        return ai.Approval(role="finance", count=2, expires_in=24 * 3600, details=details)
    # Whoever approves may also allow further refunds in this chat, up to 100 in all.
    more = ai.Remember(vary=["order_id"], total={"amount": 100})
    return ai.Approval(details=details, remember=more if arguments["amount"] < 100 else None)


@ai.tool(require_approval=refund_rule, timeout=10)
async def refund_order(
    order_id: str, amount: Annotated[float, Field(gt=0)], ctx: ai.ToolContext
) -> str:
    """Refund an order, in whole or in part, to the card that paid for it."""
    order = refundable(order_id, amount)
    # The rule takes no lock, so another chat may have refunded this order since it ran.
    approvers = ctx.approval.approvers if ctx.approval else ()
    if order.refunded + amount > LARGE_REFUND and sum(p.holds("finance") for p in approvers) < 2:
        raise ai.ToolError(f"Refunds past {LARGE_REFUND} on one order need finance. Ask again.")
    # Pass ctx.idempotency_key to your payment service here.
    order.refunded = round(order.refunded + amount, 2)
    return f"Refunded {amount:.2f} on order {order.order_id}."


@ai.tool(require_approval=True, reentrant=True)
async def ship_again(order_id: str, ctx: ai.ToolContext) -> str:
    """Pack and ship an order's item once more. It takes a while."""
    order = find(order_id)
    await ctx.sleep(15)  # No instance is held meanwhile, and the chat goes on.
    return f"{order.item} is on its way, for order {order.order_id}."


warehouse = ai.Agent(
    tools=[lookup_order, ship_again],
    instructions="You run the warehouse. Look an order up, then ship it again. Be brief.",
)

agent = ai.Agent(
    tools=[lookup_order, refund_order, warehouse.as_tool("warehouse", "Have an order replaced.")],
    instructions="You work at a shop's support desk. Look an order up before you refund it. "
    "Refunds wait for a person's approval, so call the tool without asking first. Be brief.",
    suggestions=[
        "Refund order 1001",
        "Refund order 1002",
        "Refund orders 1003, 1004 and 1005",
        "Replace order 1001",
    ],
)
