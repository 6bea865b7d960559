"""A conversation with an agent, on the app's own threads, in which a test plays everyone else."""

import copy
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import AsyncExitStack, nullcontext
from datetime import timedelta
from itertools import chain, count, repeat
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from sayso.agent import Agent
from sayso.agent.loop import Runnable
from sayso.agent.subagents import SubAgent
from sayso.conversation.callbacks import token_of
from sayso.errors import ConfigError, ModelError, SaysoError
from sayso.ids import now
from sayso.lifespan import Lifespan
from sayso.messages import Message, ToolResult, Wait
from sayso.messages.seconds import in_seconds
from sayso.models import Model
from sayso.principal import Principal
from sayso.stores.memory import MemoryStore
from sayso.testing.clock import clock
from sayso.testing.direct import PUBLIC_URL, TESTER
from sayso.testing.script import ScriptedCall, ScriptedModel, Step
from sayso.threads import Threads, owing
from sayso.threads.config import Config
from sayso.threads.keys import wait_prefix
from sayso.threads.service import Limits
from sayso.threads.state import Thread
from sayso.tools import Tool, ToolContext, Toolset, awaited
from sayso.tracing import Tracer

#: A model, or the steps for a scripted one.
Script = Model | Iterable[Step]
SomeAgent = TypeVar("SomeAgent", bound=Runnable)

_THREAD_ID = "test"
_LEASE_SECONDS = 30
#: Sayso's times are rounded to the millisecond.
_ROUNDING = 0.002


class Chat:
    """`async with Chat(agent, script) as chat:`. It reads no setting, and uses no network.

    Each method returns once the agent has done all that it can, and raises if a turn fails. One
    that settles a wait takes the oldest of its kind, or the oldest of the tool or label named.
    """

    def __init__(
        self,
        agent: Agent,
        script: Script,
        *,
        sub_agents: Mapping[str, Script] | None = None,
        principal: Principal = TESTER,
        context: BaseModel | None = None,
        deps: Any = None,
    ) -> None:
        """A sub-agent follows `script` too, unless `sub_agents` has one under its name."""
        #: The conversation so far, with sub-agents' messages.
        self.messages: list[Message] = []
        self._agent, self._owner, self._context = agent, principal, context
        self._thread = Thread()
        self._voters = count(1)
        self._block: AsyncExitStack | None = None
        model = _model(script)
        models = {name: _model(own) for name, own in (sub_agents or {}).items()}
        config = Config(
            app="test",
            agent=_with_models(agent, models, model),
            model=model,
            context=None if context is None else type(context),
            lease_seconds=_LEASE_SECONDS,
            tracer=Tracer(),
            lifespan=Lifespan(lambda: nullcontext(deps)),
            public_url=lambda: PUBLIC_URL,
        )
        self._threads = Threads(config, MemoryStore(), Limits())

    async def __aenter__(self) -> Self:
        self._block = AsyncExitStack()
        self._block.enter_context(clock.in_use())
        self._block.push_async_callback(self._agent.aclose)
        self._block.push_async_callback(self._threads.aclose)
        return self

    async def __aexit__(self, *exception: object) -> None:
        if block := self._block:
            self._block = None
            await block.aclose()

    @property
    def text(self) -> str:
        """The last thing that the agent said, in its last reply."""
        own = (m for m in reversed(self.messages) if m.reply_id == self._thread.reply_id)
        return next((m.text for m in own if m.role == "assistant" and not m.parent_call_id), "")

    @property
    def waits(self) -> list[Wait]:
        """All that the chat waits for, oldest first."""
        return [self._thread.as_decided(wait) for wait in self._thread.undecided()]

    def results(self, tool: str) -> list[ToolResult]:
        """Those of this tool's calls that have ended, in any agent, oldest first."""
        calls = (call for message in self.messages for call in message.calls)
        return [call.result for call in calls if call.name == tool and call.result]

    async def say(self, text: str | Message) -> None:
        fields = self._context and self._context.model_dump(mode="json", by_alias=True)
        await self._after(self._open.send(self._owner, _THREAD_ID, text, context=fields))

    async def approve(
        self,
        tool: str | None = None,
        *,
        by: Principal | None = None,
        reason: str | None = None,
        input: dict[str, Any] | None = None,
        remember: bool = False,
    ) -> None:
        """Cast one vote. Without `by`, the owner votes, or else someone new who may."""
        vote = {"granted": True, "reason": reason, "input": input, "remember": remember}
        await self._decide(self._wait("approval", tool), by, **vote)

    async def deny(
        self, tool: str | None = None, *, by: Principal | None = None, reason: str | None = None
    ) -> None:
        await self._decide(self._wait("approval", tool), by, granted=False, reason=reason)

    async def answer(
        self, data: Any, *, label: str | None = None, by: Principal | None = None
    ) -> None:
        """Answer a question that `ai.hook` has asked."""
        if isinstance(data, BaseModel):
            data = data.model_dump(mode="json", by_alias=True)
        await self._decide(self._wait("question", label), by, data=data)

    async def complete(
        self, output: Any = None, *, error: str | None = None, tool: str | None = None
    ) -> None:
        """Call back with the result of a job."""
        call = self._thread.history.call(self._wait("callback", tool).tool_call_id or "")
        prefix = wait_prefix(self._threads.journal_of(self._thread).key)
        token = token_of(prefix, call.part.secret or "")
        await self._after(self._open.complete(token, output, error))

    async def skip(self, seconds: float | timedelta) -> None:
        """Let time pass, at once. Sleeps and deadlines end on the way, each at its own time."""
        await self._catch_up(in_seconds(seconds))

    async def stop(self) -> None:
        """Withdraw all that the chat waits for."""
        await self._after(self._open.stop(self._owner, _THREAD_ID))

    @property
    def _open(self) -> Threads:
        if self._block is None:
            raise ConfigError("Use `async with Chat(...) as chat:`.")
        return self._threads

    def _wait(self, kind: str, label: str | None) -> Wait:
        for wait in self.waits:
            if wait.kind == kind and label in (None, wait.label):
                return wait
        wanted = f"{kind} of {label}" if label else kind
        others = ", ".join(f"the {wait.kind} of {wait.label}" for wait in self.waits)
        raise AssertionError(f"The chat waits for no {wanted}. It waits for {others or 'nothing'}.")

    async def _decide(self, wait: Wait, by: Principal | None, **said: Any) -> None:
        if by is None and (wait.needs_others or said.get("input") is not None):
            role = wait.role or "reviewer"
            by = Principal(f"{role}-{next(self._voters)}", [role], self._owner.tenant)
        await self._after(self._open.decide(by or self._owner, wait.hook_id, **said))

    async def _after(self, request: Awaitable[object]) -> None:
        await request
        await self._read()
        await self._catch_up(0)

    async def _catch_up(self, seconds: float) -> None:
        """Deliver the wake-ups of the next `seconds`, as a platform would."""
        threads = self._open
        while (due := owing.wake_time(self._thread)) and due - now() <= seconds + _ROUNDING:
            if (jump := due - now()) >= 0:
                clock.ahead, seconds = clock.ahead + jump + _ROUNDING, seconds - jump
            await threads.wake(threads.journal_of(self._thread).key)
            await self._read()
        clock.ahead += max(seconds, 0)

    async def _read(self) -> None:
        known = self._thread.failures
        thread = self._thread = await self._threads.read(self._owner, _THREAD_ID)
        self.messages = await self._threads.journal_of(thread).fill(thread, thread.history.messages)
        for reply_id, failure in thread.failures.items():
            if failure is not known.get(reply_id):
                raise SaysoError(failure.message, code=failure.code)


def _model(script: Script) -> Model:
    if isinstance(script, Model):
        return script
    steps = [script] if isinstance(script, str | ScriptedCall) else script
    return ScriptedModel(chain(steps, repeat(ModelError("The script has no more steps."))))


def _with_models(agent: SomeAgent, models: Mapping[str, Model], usual: Model) -> SomeAgent:
    """A copy, in whose tree no sub-agent asks the model that it was deployed with."""

    def replaced(tool: Tool | Toolset) -> Tool | Toolset:
        if isinstance(tool, SubAgent):
            tool = copy.copy(tool)
            tool.agent = _with_models(tool.agent, models, usual)
            tool.model = models.get(tool.name, usual)
        return tool

    async def tools(ctx: ToolContext) -> list[Tool | Toolset]:
        listed = await awaited(agent.tools(ctx)) if callable(agent.tools) else agent.tools
        return [replaced(tool) for tool in {id(tool): tool for tool in listed}.values()]

    twin = copy.copy(agent)
    twin.tools = tools
    return twin
