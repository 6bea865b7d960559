"""One serverless request, as the recipe has it. JSON comes in on stdin and leaves on stdout."""

import asyncio
import json
import sys

import sayso as ai
from sayso.testing import call
from tests.agent.agents import LOOK_UP, REFUND, Address, Desk, Planned, steps


async def main(case, saved, answers):
    desk = Desk()
    agent = Planned(tools=desk.tools) if case == "loop" else desk.agent
    second = {"hook": call("ship", order="A1"), "loop": call("lookup", order="B2")}.get(
        case, REFUND
    )
    model = steps([LOOK_UP, second], "Done.")
    messages = [ai.messages.Message.model_validate(message) for message in saved]
    for hook_id, answer in answers.items():
        if "granted" in answer:
            ai.resolve_hook(hook_id, ai.tools.ToolApproval(**answer))
        else:
            ai.resolve_hook(hook_id, answer, payload=Address)

    deferred_hooks, seen = [], []
    async with agent.run(model, messages or [ai.user_message("Go")]) as stream:
        async for event in stream:
            if isinstance(event, ai.events.HookEvent) and event.hook.status == "pending":
                deferred_hooks.append(event.hook)
                ai.defer_hook(event.hook)
            seen.append(type(event).__name__)

    return {
        "messages": [message.model_dump(mode="json") for message in stream.messages],
        "hooks": [hook.hook_id for hook in deferred_hooks],
        "effects": desk.effects,
        "asked": len(model.requests),
        "seen": seen,
    }


json.dump(asyncio.run(main(*json.load(sys.stdin))), sys.stdout)
