"""An agent: its tools, its instructions and its loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from sayso.agent.budget import Budget
from sayso.agent.context import Context
from sayso.agent.ledger import Checkpoint
from sayso.agent.run import Run
from sayso.agent.runner import ToolRunner
from sayso.agent.setup import Offer, Setup
from sayso.errors import ConfigError, UnavailableError
from sayso.messages import Message
from sayso.models import Model, ModelSettings
from sayso.principal import Principal
from sayso.tools import Tool, ToolContext, Toolset, awaited
from sayso.tracing import Tracer

Tools = Iterable[Tool | Toolset]


class Agent:
    """`tools` and `instructions` may each be a function of the run's `ctx`, async or not."""

    def __init__(
        self,
        tools: Tools | Callable[[ToolContext], Tools | Awaitable[Tools]] = (),
        instructions: str | Callable[[ToolContext], str | Awaitable[str]] | None = None,
        *,
        settings: ModelSettings | None = None,
        output: type[BaseModel] | None = None,
        max_steps: int = 50,
        suggestions: Iterable[str] = (),
    ) -> None:
        self.tools = tools if callable(tools) else tuple(tools)
        self.instructions = instructions
        self.settings = settings
        #: The model that the final answer must fit; see `Run.output`.
        self.output = output
        #: The most model steps in one reply, over all of its requests.
        self.max_steps = max_steps
        #: What the page suggests in an empty thread.
        self.suggestions = tuple(suggestions)
        if not callable(self.tools):
            _by_name(tool for tool in self.tools if not isinstance(tool, Toolset))

    async def loop(self, context: Context) -> None:
        """Override this for a custom loop. It starts from the top on every resume."""
        while context.keep_running():
            if calls := context.open_calls:
                async with ToolRunner() as runner:
                    for call in calls:
                        runner.schedule(context.resolve(call))
            else:
                context.add(await context.ask_model())

    def run(
        self,
        model: Model,
        messages: Sequence[Message],
        *,
        principal: Principal | None = None,
        context: Any = None,
        defer: bool = False,
        checkpoint: Checkpoint | None = None,
        thread_id: str | None = None,
        time_budget: float | None = None,
        tracer: Tracer | None = None,
    ) -> Run:
        """Reply to `messages`, or go on with the reply that they end in. Use with `async with`.

        With `defer`, the run waits for no hook. `checkpoint` is awaited with the messages before
        a call starts and after it ends; if it raises, nothing more starts.
        """
        ctx = ToolContext(principal=principal, thread_id=thread_id, context=context)
        deadline = None if time_budget is None else asyncio.get_running_loop().time() + time_budget
        setup = Setup(model, ctx, defer, checkpoint, Budget(deadline), tracer or Tracer())
        return Run(self, messages, setup)

    async def offer(self, ctx: ToolContext) -> Offer:
        """The tools and instructions for this principal."""
        listed = await awaited(self.tools(ctx)) if callable(self.tools) else self.tools
        tools: list[Tool] = []
        for item in listed:
            with suppress(UnavailableError):  # The reply goes on without that toolset.
                tools += await item.tools(ctx) if isinstance(item, Toolset) else [item]
        given = self.instructions
        return Offer(_by_name(tools), await awaited(given(ctx)) if callable(given) else given)


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", tool)
            raise ConfigError(f"{name!r} is not a tool. Decorate it with @ai.tool.")
        if named.setdefault(tool.name, tool) is not tool:
            raise ConfigError(f"Two tools are named {tool.name!r}. Rename one.")
    return named
