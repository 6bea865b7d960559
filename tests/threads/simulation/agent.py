"""The simulated agent: a tool of each kind, and a model that calls them at random."""

import json

from pydantic import BaseModel

import sayso as ai
from sayso.errors import ModelError
from sayso.messages import Usage
from sayso.models import Model
from tests.threads.simulation.instance import here


class Address(BaseModel):
    city: str


async def act(tool, ctx, **arguments):
    instance = here.get()
    if not instance.is_dead:
        instance.world.oracle.ran(tool, ctx.idempotency_key, arguments)
    instance.mishap()
    await instance.pass_time(instance.world.random.choice([0, 0, 0.1, 0.1, 1.5, 6]))


@ai.tool(timeout=5)
async def lookup(order: str, amount: int, ctx: ai.ToolContext):
    ctx.emit(ai.events.ProgressEvent(message="Looking"))
    await act("lookup", ctx)


@ai.tool(require_approval=True, timeout=5)
async def refund(order: str, amount: int, ctx: ai.ToolContext):
    await act("refund", ctx, order=order, amount=amount)


@ai.tool(require_approval=ai.Approval(role="finance", count=2, expires_in=4), timeout=5)
async def wire(order: str, amount: int, ctx: ai.ToolContext):
    await act("wire", ctx, order=order, amount=amount)


@ai.tool(require_approval=True, idempotent=True, timeout=5)
async def sync(order: str, amount: int, ctx: ai.ToolContext):
    await act("sync", ctx, order=order, amount=amount)


@ai.tool(reentrant=True, timeout=5)
async def ship(order: str, amount: int, ctx: ai.ToolContext):
    async def pack():
        await act("ship", ctx)

    await ctx.once("pack", pack)
    await ai.hook("address", payload=Address)


@ai.tool(reentrant=True, timeout=5)
async def consult(order: str, amount: int, ctx: ai.ToolContext):
    await ai.hook("advice", payload=Address, role="finance", expires_in=4)
    await act("consult", ctx)


@ai.tool(reentrant=True, timeout=5)
async def nap(order: str, amount: int, ctx: ai.ToolContext):
    await ctx.sleep(3)
    await act("nap", ctx)


@ai.tool(require_approval=True, timeout=5)
async def deploy(order: str, amount: int, ctx: ai.ToolContext):
    await start_job(ctx)
    await act("deploy", ctx, order=order, amount=amount)
    return ai.Later(expires_in=5)


@ai.tool(timeout=5)
async def build(order: str, amount: int, ctx: ai.ToolContext) -> ai.Later | str:
    await start_job(ctx)
    await act("build", ctx)
    return here.get().world.random.choice([ai.Later(expires_in=5), "Built at once"])


@ai.tool(reentrant=True, timeout=5)
async def poll(order: str, amount: int, ctx: ai.ToolContext):
    async def begin():
        await start_job(ctx)
        await act("poll", ctx)

    await ctx.once("begin", begin)
    await ctx.sleep(3)


async def start_job(ctx):
    token, instance = ctx.callback.token, here.get()
    await instance.pass_time(0.05)
    if not instance.is_dead:
        instance.world.people.start_job(ctx.idempotency_key, token)


MORE_TIPS = ai.Remember(vary=["order"], total={"amount": 100}, uses=3)


@ai.tool(require_approval=ai.Approval(role="finance", remember=MORE_TIPS), timeout=5)
async def tip(order: str, amount: int, ctx: ai.ToolContext):
    await act("tip", ctx, order=order, amount=amount)


TOOLS = [lookup, refund, wire, sync, ship, consult, nap, deploy, build, poll, tip]
CREW = ai.Agent(TOOLS).as_tool("crew", "Does the work.")
TEAM = ai.Agent([*TOOLS, CREW]).as_tool("team", "Has the work done.")
AGENT = ai.Agent([*TOOLS, TEAM])

#: A schedule is short, so each draws on a few kinds of call, and goes deep into those.
MIXES = [
    ["lookup", "refund", "refund", "wire", "wire", "sync", "ship"],
    ["deploy", "build", "poll", "nap", "consult", "wire", "refund"],
    ["team", "team", "crew", "crew", "refund", "wire", "build", "nap", "ship", "tip"],
    ["tip"],
    ["team", "crew", *(tool.name for tool in TOOLS)],
]


class RandomModel(Model):
    id = "random:model"

    def __init__(self, world):
        self._world = world
        self._orders = 0
        self._mix = world.random.choice(MIXES)
        self.last_request = None

    async def generate(self, request, draft):
        world, random, instance = self._world, self._world.random, here.get()
        self.last_request = request
        is_valid = all(call.result for message in request.messages for call in message.calls)
        world.oracle.expect(is_valid, "5: the provider was sent an open call")
        draft.text("So. ")
        fault = instance.mishap()
        await instance.pass_time(random.choice([0, 0.05, 0.5]))
        if instance.is_dead or fault == "error":
            raise ModelError("Overloaded.", retryable=random.random() < 0.7)
        is_first = request.messages[-1].role == "user"
        names = [name for name in self._mix if name in {tool.name for tool in request.tools}]
        chance = 0.95 if is_first else 0.7 if names == ["tip"] else 0.25
        if world.has_faults and random.random() < chance:
            for name in random.choices(names, k=random.choice([1, 1, 2])):
                self._orders += 1
                arguments = {"order": f"order-{self._orders}-", "amount": random.choice([40, 20])}
                task = {"task": arguments["order"]} if name in ("team", "crew") else None
                draft.arguments(draft.call(name, "call_0"), json.dumps(task or arguments))
        draft.usage, draft.finish_reason = Usage(input_tokens=len(request.messages)), "stop"
