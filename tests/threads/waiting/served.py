"""Jobs, grants and sub-agents as a server. Effects are lines in files, as in the desk's."""

import sayso as ai
from tests.support.chat import by_header
from tests.support.trees import follow_tree, sub_agents
from tests.threads.served import lookup, reach, refund


@ai.tool
async def deploy(ctx: ai.ToolContext, seconds: float = 3600) -> ai.Later:
    await reach(ctx, "deploy", ctx.callback.token)
    return ai.Later(expires_in=seconds)


async def answer(request):
    """The instructions name the thread."""
    ctx = ai.ToolContext(thread_id=request.instructions)
    await reach(ctx, "model", 1)
    for call in request.messages[-1].calls:
        if "Outcome unknown" in call.result.text:
            await reach(ctx, "warned-of", call.name)
    return follow_tree(request)


def thread_id(ctx):
    return ctx.thread_id


tools = [lookup, refund, deploy, *sub_agents(lambda: tools, instructions=thread_id)]
app = ai.create_app(
    ai.Agent(tools, thread_id), model=ai.testing.ScriptedModel(answer), authenticate=by_header
)
