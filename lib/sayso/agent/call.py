"""One call, from the model's request to its result: validate, ask, record the start, run."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

from sayso.agent.asking import Asking
from sayso.agent.attempt import Attempt, failure
from sayso.agent.ledger import CallEntry, Halt, Ledger
from sayso.agent.setup import Setup
from sayso.conversation.changes import (
    CallHeld,
    CallStarted,
    cut_short,
    denial,
    ending,
    unknown_outcome,
)
from sayso.data import plain
from sayso.errors import InvalidInputError, ToolError, UnexpectedError
from sayso.ids import now
from sayso.messages import Hook, ToolResult, input_of
from sayso.tools import Arguments, Tool

#: Services forget idempotency keys, so an older start is not run again.
IDEMPOTENT_SECONDS = 3600


class Workbench(NamedTuple):
    """What the calls of one run share."""

    tools: dict[str, Tool]
    setup: Setup
    ledger: Ledger
    asking: Asking
    #: The task that settles each call, by the call's id.
    tasks: dict[str, asyncio.Task[Halt | None]]


class Call:
    def __init__(self, id: str, bench: Workbench) -> None:
        self.id = id
        self._bench = bench
        self._ledger = bench.ledger
        self._entry = CallEntry(bench.ledger, id)

    def begin(self) -> asyncio.Task[Halt | None]:
        """Give the call its result, once. The task returns a Halt if that must wait."""
        if self.id not in self._bench.tasks:
            self._bench.tasks[self.id] = asyncio.create_task(self._settle())
        return self._bench.tasks[self.id]

    async def _settle(self) -> Halt | None:
        if self._entry.call.result:
            return None
        try:
            result = await self._result()
        except Halt as halt:
            return halt
        except (ToolError, InvalidInputError) as error:
            result = self._refused(error.message)
        except (Exception, asyncio.CancelledError) as error:
            if self._ledger.stopped and isinstance(error, asyncio.CancelledError):
                return Halt("stopped")
            what = f"{self._entry.call.name} was not run, because checking the call failed"
            result = self._refused(UnexpectedError.logged(what, error).message)
        self._ledger.record(ending(self._entry.step, self._entry.call, result))
        await self._ledger.save(unless_pausing=True)
        return None

    def _refused(self, reason: str) -> ToolResult:
        """The call can't go on. If it has begun, the result says that instead."""
        step, call = self._entry.step, self._entry.call
        if call.started_at is not None:
            return unknown_outcome("the server failed before it had a result")
        if step.has_begun(call):
            return cut_short(step, call, "its tool was changed or withdrawn")
        return failure(reason)

    async def _result(self) -> ToolResult:
        call = self._entry.call
        tool = self._bench.tools.get(call.name)
        if call.started_at is not None:
            return await self._recover(tool, now() - call.started_at)
        if (gate := self._entry.gate) is None:
            tool = self._offered(tool)
            arguments = tool.validate(call.args)
            is_free = self._entry.step.has_begun(call)
            if is_free or (gate := await self._ask(tool, arguments)) is None:
                return await self._run(tool, arguments)
        if gate.status == "pending":
            await self._bench.asking.wait(gate)
            gate = self._entry.gate or gate
        if gate.kind == "client":
            return ToolResult.model_validate(gate.resolution)
        if not gate.granted:
            return denial(gate)
        tool = self._offered(tool)
        return await self._run(tool, self._arguments(tool))

    async def _recover(self, tool: Tool | None, age: float) -> ToolResult:
        """The call started in a run that never recorded its end."""
        unknown = unknown_outcome("the server stopped before it recorded a result")
        if tool is None or not tool.idempotent or age >= IDEMPOTENT_SECONDS:
            return unknown
        try:
            arguments = self._arguments(tool)
        except (ToolError, InvalidInputError):
            return unknown
        return await self._run(tool, arguments)

    def _offered(self, tool: Tool | None) -> Tool:
        if tool is None:
            names = ", ".join(self._bench.tools) or "none"
            raise ToolError(
                f"The tool {self._entry.call.name!r} is not available, so the call was not run. "
                f"Available tools: {names}."
            )
        return tool

    async def _ask(self, tool: Tool, arguments: Arguments) -> Hook | None:
        fields: dict[str, Any] = {"kind": "client"}
        if not tool.client:
            async with asyncio.timeout(tool.timeout):
                rule = await tool.approval_for(arguments, self._bench.setup.ctx)
            if rule is None:
                return None
            fields = {
                "kind": "approval",
                "description": tool.spec.description or None,
                "tool_version": tool.version,
                "metadata": plain(rule.details),
                "role": rule.role,
                "count": rule.count,
                "expires_at": rule.expires_in and now() + rule.expires_in,
            }
        return self._bench.asking.ask(
            self._entry.step.id,
            label=tool.name,
            tool_call_id=self.id,
            input=arguments.shown,
            **fields,
        )

    def _arguments(self, tool: Tool) -> Arguments:
        """Exactly what the approver saw or wrote, even if the tool has been deployed anew."""
        call, gate = self._entry.call, self._entry.gate
        if gate is None:
            return tool.validate(call.args)
        if gate.tool_version == tool.version:
            # The model's own come first, or a validator would convert twice. Those that were
            # shown pin a default that differs each time. An edit may leave defaults out.
            edited, approved = gate.edited_input, input_of(call, gate)
            for args in (call.args, approved) if edited is None else (edited,):
                with suppress(InvalidInputError):
                    shown = (arguments := tool.validate(args)).shown
                    if shown == (approved if edited is None else {**shown, **edited}):
                        return arguments
        raise ToolError(
            f"{tool.name} has changed since this call was approved, or would not get exactly the "
            "approved arguments, so it was not run. Call it again to ask anew."
        )

    async def _run(self, tool: Tool, arguments: Arguments) -> ToolResult:
        while True:
            for hook in self._entry.hooks:
                if hook.status == "pending":
                    await self._bench.asking.wait(hook)
            await self._start(tool)
            outcome = await Attempt(self._entry, tool, self._bench.setup).run(arguments)
            self._bench.setup.budget.spent()
            if isinstance(outcome, ToolResult):
                return outcome
            self._ledger.record(CallHeld(call_id=self.id))
            self._bench.asking.ask_question(self._entry.step.id, outcome, self.id)

    async def _start(self, tool: Tool) -> None:
        """The start is saved before the tool runs, so that a crash can't lead to a second."""
        budget, first_start = self._bench.setup.budget, self._entry.call.started_at
        self._ledger.check()
        if not budget.fits(tool.timeout):
            raise Halt("handoff")
        self._ledger.record(CallStarted(call_id=self.id, at=first_start or now()))
        try:
            await self._ledger.save_before_acting()
            if budget.left <= 0:
                raise Halt("handoff")
        except BaseException:
            if first_start is None:
                self._ledger.record(CallHeld(call_id=self.id))
            raise
