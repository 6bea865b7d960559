"""The desk as a server. Its effects are lines in files, so they outlive a SIGKILL.

In a thread's folder, a file `hold-NAME` keeps the tool NAME, or the model's answer, from ending.
"""

import asyncio
import os
from pathlib import Path

import sayso as ai
from sayso.threads import watch
from tests.support.chat import by_header
from tests.support.desk import follow_script

watch.HEARTBEAT_SECONDS = 0.5


async def reach(ctx, place, line):
    folder = Path(os.environ["DESK_FOLDER"], ctx.thread_id)
    with (folder / place).open("a") as effects:
        effects.write(f"{line}\n")
    while (folder / f"hold-{place}").exists():
        await asyncio.sleep(0.02)


@ai.tool
async def lookup(ctx: ai.ToolContext, size: int = 1):
    await reach(ctx, "lookup", size)
    return "x" * size


def rule(arguments, ctx):
    return ai.Approval(**arguments["rule"] or {})


@ai.tool(require_approval=rule)
async def refund(amount: int, ctx: ai.ToolContext, rule: dict | None = None):
    await reach(ctx, "refund", amount)
    return f"Paid {amount}"


class Model(ai.testing.ScriptedModel):
    """Its last word is the outcomes that it was told of. The instructions name the thread."""

    async def generate(self, request, draft):
        if follow_script(request) != "Done.":
            return await super().generate(request, draft)
        results = [call.result for message in request.messages for call in message.calls]
        draft.text("Told:")
        await reach(ai.ToolContext(thread_id=request.instructions), "answer", 1)
        draft.text("".join(f" {result.status}" for result in results))
        draft.finish_reason = "stop"
        return None


agent = ai.Agent([lookup, refund], instructions=lambda ctx: ctx.thread_id)
app = ai.create_app(agent, model=Model(follow_script), authenticate=by_header)
