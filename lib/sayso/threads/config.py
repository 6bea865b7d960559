"""What an app's turns are run with: its agent, its model, and the client's context."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterator
from itertools import islice
from typing import Any, NamedTuple, cast

from pydantic import AliasChoices, AliasPath, BaseModel, ValidationError
from pydantic_core import to_json

from sayso import invocation
from sayso.agent import Agent
from sayso.agent.clearing import ask_rule
from sayso.agent.definition import AroundTool, Definition
from sayso.agent.workbench import Delegate
from sayso.data import invalid, plain
from sayso.errors import BadRequestError, CannotRunError, UnavailableError, UnexpectedError
from sayso.lifespan import Lifespan
from sayso.messages import Wait
from sayso.models import Model
from sayso.principal import Principal
from sayso.threads.records import Caller
from sayso.threads.state import Thread
from sayso.threads.write import Value
from sayso.tools import Approval, Arguments, Tool, ToolContext
from sayso.tracing import Tracer

MAX_CONTEXT_BYTES = 64_000


class Config(NamedTuple):
    app: str
    agent: Agent
    model: Model
    context: type[BaseModel] | None
    lease_seconds: float
    tracer: Tracer
    lifespan: Lifespan
    #: Where callbacks are sent. It gives nothing if that isn't known.
    public_url: Callable[[], str] = str

    @property
    def context_fields(self) -> set[str]:
        """The names, in a request's body, that the context is read from."""
        return set(_names_read_by(self.context)) if self.context else set()

    def caller(self, principal: Principal, fields: dict[str, Any] | None) -> Caller:
        """Of the client's extra fields, those that the app's model declares are kept, as sent."""
        model = self.context
        if model is None:
            return Caller(principal=principal)
        names, keeps_all = self.context_fields, model.model_config.get("extra") == "allow"
        kept = {name: v for name, v in (fields or {}).items() if keeps_all or name in names}
        try:
            if len(json.dumps(kept, ensure_ascii=False, default=str)) > MAX_CONTEXT_BYTES:
                raise ValueError(f"they are over {MAX_CONTEXT_BYTES:,} bytes")
            kept = plain(kept)
        except (ValueError, RecursionError) as error:
            raise BadRequestError(f"The extra fields can't be read: {error}.") from None
        # The model may forbid other fields, which takes only their names.
        others = dict.fromkeys(islice((name for name in fields or {} if name not in kept), 20))
        try:
            model.model_validate_json(to_json({**plain(others), **kept}))
        except ValidationError as error:
            raise invalid("Invalid fields in the request", error) from None
        return Caller(principal=principal, context=kept)

    def caller_again(
        self, thread: Thread, owner: Principal, fields: dict[str, Any] | None
    ) -> Caller:
        """What `useChat` sends by itself lacks the fields that came with the message."""
        recorded = thread.caller.context if thread.caller else None
        if not fields:
            return Caller(principal=owner, context=recorded)
        return self.caller(owner, {**(recorded or {}), **fields})

    async def ctx(self, caller: Caller | None, thread_id: str | None) -> ToolContext:
        """The owner, as recorded, whoever it is that resumes the turn."""
        assert caller is not None
        model = self.context
        try:
            context = model.model_validate_json(to_json(caller.context or {})) if model else None
        except ValidationError as error:
            problem = invalid("The context stored with this thread no longer fits", error)
            raise CannotRunError(problem.message) from None
        deps = await self.lifespan.deps()
        return ToolContext(
            caller.principal, thread_id, context, deps=deps, _public_url=self.public_url
        )

    async def isolated(self, work: Coroutine[Any, Any, Value]) -> Value:
        """Run the deployer's code as a turn would: with none of the request's context variables."""
        return await asyncio.create_task(work, context=invocation.added_to(self.tracer.context()))

    async def tool_for(self, thread: Thread, wait: Wait) -> Tool:
        """The tool of the call that waits. Raises if this deployment couldn't run it now."""
        return (await self._find(thread, wait))[0]

    async def rule_for(self, thread: Thread, wait: Wait, arguments: Arguments) -> Approval | None:
        """What the rule of the call that waits would want for other arguments."""
        tool, ctx, around = await self._find(thread, wait)
        return await self.isolated(ask_rule(tool, arguments, ctx, around))

    async def _find(
        self, thread: Thread, wait: Wait
    ) -> tuple[Tool, ToolContext, AroundTool | None]:
        ctx, agent = await self.ctx(thread.caller, thread.id), cast(Definition, self.agent)
        around = agent.around_tool
        for name in thread.history.agents_of(wait.hook_id):
            if not isinstance(tool := await self._offered(agent, ctx, name), Delegate):
                raise CannotRunError(f"{name} is no longer an agent")
            agent, around = tool.agent, tool.agent.around_tool or around
        return await self._offered(agent, ctx, wait.label), ctx, around

    async def _offered(self, agent: Definition, ctx: ToolContext, name: str) -> Tool:
        try:
            offer = await (agent.offer(ctx) if agent.is_fixed else self.isolated(agent.offer(ctx)))
        except Exception as error:
            told = UnexpectedError.logged("The agent's tools could not be listed", error)
            raise UnavailableError(told.message) from None
        if name not in offer.tools:
            raise offer.missing(name)
        return offer.tools[name]


def _names_read_by(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        for each in (name, *(alias.choices if isinstance(alias, AliasChoices) else [alias])):
            yield str(each.path[0] if isinstance(each, AliasPath) else each or name)
