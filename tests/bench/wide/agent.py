"""The agent that is measured. It imports only Sayso, so that a bundle can ship it as it is.

Each tool takes `then`, which it ignores: it is how the model tells itself what to do next.
"""

import logging
import os
import time

import sayso as ai

# The turn's line is still written, but not among the figures.
turn_log = logging.getLogger("sayso.turn")
turn_log.addHandler(logging.FileHandler(os.devnull))
turn_log.setLevel(logging.INFO)
turn_log.propagate = False


@ai.tool
async def fetch(then: str, rows: int = 1, note: str = "") -> list[dict]:
    """Return rows of about 100 bytes each."""
    return [{"id": n, "item": "Blue kettle " * 6, "total": 42.5} for n in range(rows)]


@ai.tool
async def report(then: str, events: int, ctx: ai.ToolContext) -> str:
    """Emit events."""
    for n in range(events):
        ctx.emit(ai.events.DataEvent(data_type="row", data={"n": n}, id=f"row-{n}"))
    return "Reported."


@ai.tool(require_approval=True)
async def refund(then: str, rows: int = 1) -> list[dict]:
    """Wait for approval."""
    return [{"id": n, "item": "Blue kettle " * 6, "total": 42.5} for n in range(rows)]


@ai.tool(require_approval=ai.Approval(expires_in=0.5))
async def offer(then: str) -> str:
    """Wait for an approval that soon expires."""
    return "Offered."


BOUNDS = ai.Remember(vary=["then"], total={"amount": 1_000_000}, uses=1_000)


@ai.tool(require_approval=ai.Approval(remember=BOUNDS))
async def credit(then: str, amount: float = 1.5) -> str:
    """Wait for an approval that can be remembered."""
    return "Credited."


#: Those of the jobs that have started, for the benchmark to call back with.
tokens = []


@ai.tool
async def build(then: str, ctx: ai.ToolContext) -> ai.Later:
    """Wait for a callback."""
    tokens.append(ctx.callback.token)
    return ai.Later()


def take_tokens():
    taken, tokens[:] = tokens[:], []
    return taken


@ai.tool(reentrant=True)
async def nap(then: str, ctx: ai.ToolContext) -> str:
    """Sleep for a moment."""
    await ctx.sleep(0.05)
    return "Rested."


@ai.tool(require_approval=True)
async def stamp(then: str) -> int:
    """Wait for approval, and say when this began."""
    return time.monotonic_ns()


helper = ai.Agent(lambda ctx: [refund, helper]).as_tool("helper", "Hand a task down.")
tools = [fetch, report, refund, offer, credit, build, nap, stamp, helper]
if url := os.environ.get("BENCH_MCP_URL"):
    tools.append(ai.mcp.Server("shop", url))
agent = ai.Agent(tools, instructions="Be brief.")
