"""`ai.Agent`: a definition, its loop, and the way to run it with no store."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from sayso.agent.budget import Budget
from sayso.agent.context import Context
from sayso.agent.definition import Output
from sayso.agent.hooks import addressed
from sayso.agent.host import Setup
from sayso.agent.loop import Runnable
from sayso.agent.stream import Checkpoint, Stream
from sayso.agent.subagents import SubAgent
from sayso.errors import ConfigError
from sayso.ids import new_id
from sayso.messages import Message
from sayso.models import Model, one_model
from sayso.principal import Principal
from sayso.tools import Rule, RuleFunction, Tool, ToolContext
from sayso.tracing import Tracer


class Agent(Runnable[Output]):
    """`tools` and `instructions` may each be a function of the run's `ctx`, async or not."""

    async def loop(self, context: Context) -> None:
        """Override this for a custom loop. It starts from the top on every resume."""
        while context.keep_running():
            context.add(await context.ask_model())

    def as_tool(
        self,
        name: str,
        description: str,
        *,
        model: Model | Sequence[Model] | None = None,
        require_approval: Rule | RuleFunction = False,
    ) -> Tool:
        """This agent as a tool of another, which gives it a `task` and gets its answer.

        It uses its parent's model unless it is given its own.
        """
        own_model = None if model is None else one_model(model)
        return SubAgent(self, name, description, own_model, require_approval)

    def run(
        self,
        model: Model | Sequence[Model],
        messages: Sequence[Message],
        *,
        answers: Mapping[str, Any] | None = None,
        principal: Principal | None = None,
        context: Any = None,
        deps: Any = None,
        defer: bool = False,
        checkpoint: Checkpoint | None = None,
        thread_id: str | None = None,
        time_budget: float | None = None,
        tracer: Tracer | None = None,
    ) -> Stream[Output]:
        """Reply to `messages`, or go on with the reply that they end in. Use with `async with`.

        `answers` resolves hooks, by id. With `defer`, the run waits for no other. `checkpoint` is
        awaited with the messages before a call starts and after it ends; if it raises, nothing
        more starts.
        """
        is_list = isinstance(messages, Sequence) and len(messages) > 0
        if not (is_list and all(isinstance(each, Message) for each in messages)):
            raise ConfigError(
                "agent.run takes a list of at least one message, such as [ai.user_message(...)]. "
                "Load saved ones with ai.messages.Message.model_validate."
            )
        ctx = ToolContext(principal=principal, thread_id=thread_id, context=context, deps=deps)
        deadline = None if time_budget is None else asyncio.get_running_loop().time() + time_budget
        reply_id = next(
            (m.reply_id for m in messages[::-1] if not m.parent_call_id), None
        ) or new_id("msg")
        setup = Setup(
            one_model(model), ctx, Budget(deadline), tracer or Tracer(), reply_id, self.around_tool
        )
        given = dict(addressed(key, answer) for key, answer in (answers or {}).items())
        return Stream(self, messages, given, setup, defer=defer, checkpoint=checkpoint)
