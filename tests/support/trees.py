"""A model and tools for work that waits, in agents at any depth.

The model does what its prompt or task spells out in Python. `lookup(), nap(); deploy()` is a step
of two calls and a step of one. Its last word is the outcomes that it was told of: "ok ok denied".
"""

import ast

from pydantic import BaseModel

import sayso as ai


def inside(task, *agents):
    """The call that hands `task` down through these sub-agents, or to `helper`."""
    for name in reversed(agents or ["helper"]):
        task = f"{name}(task={task!r})"
    return task


def follow_tree(request):
    results = [call.result for message in request.messages for call in message.calls]
    assert all(results), "a provider would refuse a call with no result"
    at = max(n for n, message in enumerate(request.messages) if message.is_prompt)
    taken = sum(bool(message.calls) for message in request.messages[at:])
    prompt = request.messages[at].text
    steps = ast.parse(prompt).body if "(" in prompt else []
    if taken >= len(steps):
        return " ".join(result.status for result in results) or "Hello."
    return [
        ai.testing.call(call.func.id, **{k.arg: ast.literal_eval(k.value) for k in call.keywords})
        for call in getattr(steps[taken].value, "elts", [steps[taken].value])
    ]


class Choice(BaseModel):
    colour: str


def waiting_tools(effects, tokens):
    """A job, a sleep and a question. Each adds what it does to `effects`."""

    @ai.tool
    async def deploy(ctx: ai.ToolContext, version: int = 1, seconds: float = 3600) -> ai.Later:
        effects.append(f"deploy {version}")
        tokens.append(ctx.callback.token)
        return ai.Later(expires_in=seconds)

    @ai.tool(reentrant=True)
    async def nap(ctx: ai.ToolContext, seconds: float = 3600, times: int = 1):
        for n in range(times):
            await ctx.once(f"nap {n}", lambda n=n: effects.append(f"nap {n}"))
            await ctx.sleep(seconds)
        effects.append("awake")
        return "Awake"

    @ai.tool(reentrant=True)
    async def ask(role: str | None = None, seconds: float | None = None):
        return (await ai.hook("colour", payload=Choice, role=role, expires_in=seconds)).colour

    return [deploy, nap, ask]


def sub_agents(tools, **options):
    """`helper` and `clerk`, which have whatever `tools()` gives."""
    agent = ai.Agent(lambda ctx: tools(), **options)
    return [agent.as_tool(name, "Does what it is told.") for name in ("helper", "clerk")]
