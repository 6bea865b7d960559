"""An agent as another's tool. Its steps are part of the same history, inside the call.

It shares its parent's ledger, so one lease and one write cover the whole tree, and whatever an
agent can wait for, a sub-agent can.
"""

import asyncio
from typing import Any

from sayso.agent.ledger import Halt
from sayso.agent.loop import Loop, Runnable
from sayso.agent.outcomes import failure, success
from sayso.agent.workbench import Delegate, Workbench
from sayso.conversation.changes import MessageAdded
from sayso.errors import InvalidInputError, LimitError, SaysoError, UnexpectedError
from sayso.messages import Message, ToolResult, user_message
from sayso.models import Model, ToolSpec
from sayso.tools import Arguments, Rule, RuleFunction

MAX_DEPTH = 10
MAX_AT_ONCE = 256

_CUT_SHORT: dict[str | None, str] = {"length": "its output limit", "content-filter": "a filter"}
_SCHEMA = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "description": "What to do, with every fact that it takes."}
    },
    "required": ["task"],
    "additionalProperties": False,
}


class SubAgent(Delegate):
    agent: Runnable

    def __init__(
        self,
        agent: Runnable,
        name: str,
        description: str,
        model: Model | None,
        require_approval: Rule | RuleFunction,
    ) -> None:
        super().__init__(ToolSpec(name, description, _SCHEMA), require_approval=require_approval)
        self.agent = agent
        self.model = model

    async def aclose(self) -> None:
        await self.agent.aclose()
        if self.model:
            await self.model.aclose()

    def validate(self, args: dict[str, Any]) -> Arguments:
        problems = {name: "Unknown argument" for name in list(args)[:20] if name != "task"}
        if not (isinstance(task := args.get("task"), str) and task.strip()):
            problems["task"] = "Give the task as text"
        if problems:
            raise InvalidInputError(f"Invalid arguments for {self.name}", problems)
        return Arguments({"task": task}, {"task": task})

    async def delegate(self, call_id: str, arguments: Arguments, bench: Workbench) -> ToolResult:
        ledger, history = bench.ledger, bench.ledger.history
        reply_id = history.step_of(call_id).reply_id or ""
        if len(path := [*history.agents_of(call_id), self.name]) > MAX_DEPTH:
            told = f"Agents are nested more than {MAX_DEPTH} deep: {' > '.join(path)}."
            raise ledger.fail(LimitError(f"{told} Does one call itself?", code="depth_limit"))
        if ledger.delegating >= MAX_AT_ONCE:
            told = f"A reply has at most {MAX_AT_ONCE} sub-agents at work."
            raise ledger.fail(LimitError(f"{told} Ask for less at once.", code="step_limit"))
        if not history.inside(call_id):
            task = user_message(arguments.values["task"])
            ledger.record(MessageAdded(message=task.model_copy(update={"parent_call_id": call_id})))
        setup = bench.setup._replace(
            model=self.model or bench.setup.model,
            reply_id=reply_id,
            parent_call_id=call_id,
            around_tool=self.agent.around_tool or bench.setup.around_tool,
        )
        loop = Loop(self.agent, ledger, bench.waits, setup)
        with setup.tracer.call(history.call(call_id).part) as span:
            ledger.delegating += 1
            try:
                halt = await loop.drive()
                await self._let_calls_end(loop)
            finally:
                ledger.delegating -= 1
            result = self._result(halt, history.model_steps(reply_id, call_id))
            span.call_ended(result)
        return result

    async def _let_calls_end(self, loop: Loop) -> None:
        """If the sub-agent's own task was cancelled, so are its calls."""
        task = asyncio.current_task()
        for call in loop.calls.values() if task and task.cancelling() else ():
            call.cancel()
        await loop.wait_for_calls()

    def _result(self, halt: Halt, steps: list[Message]) -> ToolResult:
        """An error that would come again is the call's result. Any other halts the parent too."""
        if halt.status == "done":
            last = steps[-1] if steps else None
            text = last.text if last else ""
            if cause := last and _CUT_SHORT.get(last.finish_reason):
                return failure(f"The agent {self.name} was cut short by {cause}, after: {text}")
            return success(self.name, self.agent.output_in(text) or text)
        error = halt.error
        if error is None or (isinstance(error, SaysoError) and error.may_pass):
            raise halt
        if not isinstance(error, SaysoError):
            error = UnexpectedError.logged("Its loop failed", error)
        return failure(f"The agent {self.name} did not finish. {error.message}")
