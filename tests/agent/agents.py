"""An agent whose side effects can be counted, and the ways to run it."""

import json

from pydantic import BaseModel

import sayso as ai
from sayso.testing import ScriptedModel, call

YES, NO = ai.tools.ToolApproval(granted=True), ai.tools.ToolApproval(granted=False, reason="No.")
LOOK_UP, REFUND = call("lookup", order="A1"), call("refund", order="A1", amount=40)


class Address(BaseModel):
    city: str


class Desk:
    def __init__(self):
        self.effects = effects = []

        @ai.tool
        async def lookup(order: str) -> dict:
            effects.append(f"lookup {order}")
            return {"total": 40}

        @ai.tool(require_approval=True)
        async def refund(order: str, amount: float) -> str:
            """Refund an order."""
            effects.append(f"refund {order} {amount}")
            return "paid"

        @ai.tool(reentrant=True)
        async def ship(order: str, ctx: ai.ToolContext) -> str:
            await ctx.once("pack", lambda: effects.append(f"pack {order}"))
            address = await ai.hook("address", payload=Address, metadata={"order": order})
            effects.append(f"ship {order} to {address.city}")
            return "shipped"

        self.tools = [lookup, refund, ship]
        self.agent = ai.Agent(tools=self.tools)


class Planned(ai.Agent):
    """A custom loop that asks a question of its own before each round of calls."""

    async def loop(self, context):
        while context.keep_running():
            if not context.open_calls:
                context.add(await context.ask_model())
                continue
            await ai.hook(f"where {len(context.steps)}", payload=Address)
            async with ai.ToolRunner() as runner:
                for each in context.open_calls:
                    runner.schedule(context.resolve(each))


def steps(*script):
    """A model that picks its step from the history, as one in another process would."""
    return ScriptedModel(lambda r: script[sum(m.role == "assistant" for m in r.messages)])


def through_json(messages):
    saved = json.dumps([message.model_dump(mode="json") for message in messages])
    return [ai.messages.Message.model_validate(message) for message in json.loads(saved)]


async def drain(agent, model, messages=None, **options):
    options.setdefault("defer", True)
    async with agent.run(
        model, through_json(messages or [ai.user_message("Go")]), **options
    ) as run:
        run.seen = [event async for event in run]
    return run


def results(run):
    return [each.result for message in run.messages for each in message.calls]


def is_pending(event):
    return isinstance(event, ai.events.HookEvent) and event.hook.status == "pending"
