"""One call, from the model's request to its result: validate, ask, record the start, run."""

import asyncio

from sayso.agent import clearing
from sayso.agent.hooks import Question
from sayso.agent.ledger import Halt
from sayso.agent.outcomes import failure
from sayso.agent.tool_code import Sleep, ToolCode
from sayso.agent.workbench import Delegate, Workbench
from sayso.conversation.callbacks import new_secret, wait_id_of
from sayso.conversation.calls import Call
from sayso.conversation.changes import CallHeld, CallStarted
from sayso.conversation.closing import closing, ending
from sayso.errors import InvalidInputError, ToolError, UnexpectedError
from sayso.ids import now
from sayso.messages import ApprovalWait, CallbackWait, ClientWait, TimeWait, ToolResult
from sayso.messages.parts import unknown_outcome
from sayso.messages.waits import CALLBACK_SECONDS
from sayso.tools import Approval, Arguments, Tool
from sayso.tools.context import Later

#: Services forget idempotency keys, so an older start is not run again.
IDEMPOTENT_SECONDS = 3600


class BoundCall:
    """A call, with all that is needed to give it its result."""

    def __init__(self, id: str, bench: Workbench) -> None:
        self.id = id
        self.ledger = bench.ledger
        self._bench = bench
        self._history = bench.ledger.history

    def begin(self) -> asyncio.Task[Halt | None] | Halt:
        """Give the call its result, once. A Halt, now or from the task, says that it must wait."""
        if self.id not in self._bench.tasks:
            if self._can_only_wait(self.id):
                return Halt("waiting")
            self._bench.tasks[self.id] = asyncio.create_task(self._settle())
        return self._bench.tasks[self.id]

    @property
    def _call(self) -> Call:
        return self._history.call(self.id)

    def _can_only_wait(self, id: str) -> bool:
        """So can a sub-agent whose open calls all can, and it then needn't be entered."""
        if wait := self._history.pending_of(id):
            return self._bench.waits.answers.is_out_of_reach(wait)
        inner = [call for step in self._history.inside(id) for call in step.calls]
        open = [call.id for call in inner if call.result is None]
        return bool(open) and all(map(self._can_only_wait, open))

    async def _settle(self) -> Halt | None:
        if self._call.part.result:
            return None
        self.ledger.working += 1
        try:
            result = await self._result()
        except Halt as halt:
            return halt
        except (ToolError, InvalidInputError) as error:
            result = self._refused(error.message)
        except (Exception, asyncio.CancelledError) as error:
            if self.ledger.stopped and isinstance(error, asyncio.CancelledError):
                return Halt("stopped")
            what = f"{self._call.part.name} was not run, because checking the call failed"
            logged = UnexpectedError.logged(what, error, about=self._bench.setup.whose)
            result = self._refused(logged.message)
        finally:
            self.ledger.working -= 1
        await self._end(result)
        return None

    async def _end(self, result: ToolResult) -> None:
        history, ledger = self._history, self.ledger
        if any(step.is_open for step in history.inside(self.id)):
            inner = closing(history, "its agent ended", lambda id: self.id in history.ancestors(id))
            ledger.record(*inner)
        ledger.record(ending(history, self._call, result))
        if self._call.part.expects_callback and not self._call.result_from_wait:
            await ledger.save()
            if first := ledger.host.callback_for(self.id):
                ending(history, self._call, first).apply(history)  # As the host has stored it.
        elif ledger.working:
            await ledger.save()
        else:  # The last call to end leaves its save to the runner, which knows if a pause follows.
            ledger.save_soon()

    def _refused(self, reason: str) -> ToolResult:
        """The call can't go on. If it has begun, the result says that instead."""
        if self._call.has_begun and not self._history.inside(self.id):
            return self._call.result_if_closed("its tool was changed or withdrawn")
        return failure(reason)

    async def _result(self) -> ToolResult:
        """Each pass looks at what the history says of the call, and takes the next step."""
        while True:
            call = self._call
            if call.pending:
                await self._bench.waits.until_settled(call.pending)
            elif result := self.ledger.host.callback_for(self.id) or call.settled_result:
                return result
            elif call.part.started_at is None or self._may_run_again(call.part.started_at):
                if result := await self._try(call):
                    return result
            elif call.part.expects_callback:
                self._await_callback(call.part.started_at + CALLBACK_SECONDS)
            else:
                return unknown_outcome("the server stopped before it recorded a result")

    def _may_run_again(self, started_at: float) -> bool:
        """The call started in a run that never recorded its end."""
        tool = self._bench.offer.tools.get(self._call.part.name)
        if self._history.inside(self.id) or isinstance(tool, Delegate):
            return tool is None or isinstance(tool, Delegate)
        is_recent = now() - started_at < IDEMPOTENT_SECONDS
        return tool is not None and tool.idempotent and is_recent

    async def _try(self, call: Call) -> ToolResult | None:
        """Run the call, if it may start. None if it has a wait now, or must be checked again."""
        tool = self._tool(call)
        arguments, cleared_by = self._arguments(tool, call), call.part.cleared_by
        if not call.has_begun:
            may_start, cleared_by = await self._clear(tool, arguments)
            if not may_start:
                return None
        if not await self._start(tool, arguments, cleared_by):
            return None
        if not isinstance(tool, Delegate):
            return await self._run(tool, arguments)
        self.ledger.working -= 1
        try:
            return await tool.delegate(self.id, arguments, self._bench)
        finally:
            self.ledger.working += 1

    def _tool(self, call: Call) -> Tool:
        offer, name = self._bench.offer, call.part.name
        if name in offer.tools:
            return offer.tools[name]
        if (call.waits or call.has_begun) and self.ledger.host.retries:
            raise Halt("error", offer.missing(name))
        raise ToolError(
            f"The tool {name!r} is not available, so the call was not run. "
            f"Available tools: {', '.join(offer.tools) or 'none'}."
        )

    def _arguments(self, tool: Tool, call: Call) -> Arguments:
        """Exactly what the approver saw or wrote, even if the tool has been deployed anew."""
        if not call.is_gated:
            return tool.validate(call.part.args)
        if call.approval is None or call.approval.tool_version == tool.version:
            if call.approval is None or call.edited_input is None:
                arguments = tool.restore(call.part.args, call.input)
            else:
                shown = call.approval.input or {}
                arguments = tool.restore_edit(call.part.args, shown, call.input)
            if arguments:
                return arguments
        raise ToolError(
            f"{tool.name} has changed since this call was approved, or would not get exactly the "
            "approved arguments, so it was not run. Call it again to ask anew."
        )

    async def _clear(self, tool: Tool, arguments: Arguments) -> tuple[bool, str | None]:
        """Whether the call may start, and what clears it if no person did. If not, it now waits."""
        call, waits, history = self._call, self._bench.waits, self._history
        if not call.waits:
            clearing.refuse_if_still_open(self.ledger, call, arguments.shown)
        async with self._bench.lineup.place():
            rule = await self._rule(tool, arguments)
        about = {"label": tool.name, "tool_call_id": self.id, "input": arguments.shown}
        if tool.client:
            waits.begin(ClientWait, call.step.id, **about)
            return False, None
        if call.approval and not (rule and rule.is_stricter_than(call.approval)):
            return True, None
        if rule is None:
            return True, "rule" if tool.is_gated else None
        owner, revoked = self._bench.setup.ctx.principal, self.ledger.host.revoked_grants
        grants = (
            []
            if call.approval
            else clearing.grants_for(history, call, tool, arguments, rule, owner)
        )
        if grant := next((grant for grant in grants if grant.id not in revoked), None):
            return True, grant.id
        waits.begin(ApprovalWait, call.step.id, **about, **clearing.terms_of(rule, tool, arguments))
        return False, None

    async def _rule(self, tool: Tool, arguments: Arguments) -> Approval | None:
        """It runs again once the call is approved, since the facts may have changed meanwhile."""
        setup = self._bench.setup
        try:
            return await clearing.ask_rule(tool, arguments, setup.ctx, setup.around_tool)
        except Exception as error:
            if self._call.approval is None or isinstance(error, ToolError):
                raise
            what = f"{tool.name} is approved and has not run yet, because its rule failed"
            raise Halt("error", UnexpectedError.logged(what, error, about=setup.whose)) from None

    async def _start(self, tool: Tool, arguments: Arguments, cleared_by: str | None) -> bool:
        """The start is saved before the tool runs, so that a crash can't lead to a second.

        False if its grant turns out to have been revoked.
        """
        call, ledger, budget = self._call, self.ledger, self._bench.setup.budget
        is_agent, is_granted = isinstance(tool, Delegate), cleared_by not in (None, "rule")
        ledger.check()
        if is_agent and call.has_begun:
            return True
        if not (is_agent or budget.fits(tool.timeout)):
            raise Halt("handoff")
        started = CallStarted(
            call_id=self.id,
            at=call.part.started_at or now(),
            cleared_by=cleared_by,
            input=arguments.shown if is_granted else None,
            secret=None if is_agent else call.part.secret or new_secret(),
            expects_callback=call.part.expects_callback or tool.returns_later or None,
        )
        ledger.record(started)
        if is_agent and not is_granted:
            return True  # Its first step saves this.
        may_run = False
        try:
            await ledger.save_before_acting()
            if budget.left <= 0:
                raise Halt("handoff")
            may_run = call.has_begun or cleared_by not in ledger.host.revoked_grants
        finally:
            if not may_run and call.part.started_at is None:
                ledger.record(CallHeld(call_id=self.id))
        return may_run

    async def _run(self, tool: Tool, arguments: Arguments) -> ToolResult | None:
        """The tool's result, or None if it has begun to wait."""
        code, waits = ToolCode(self.id, tool, self.ledger, self._bench.setup), self._bench.waits
        outcome = await code.run(arguments)
        self._bench.setup.budget.spent()
        step_id = self._call.step.id
        if isinstance(outcome, Later):
            self._await_callback(now() + outcome.expires_in)
        elif isinstance(outcome, Question):
            self.ledger.record(CallHeld(call_id=self.id))
            waits.ask(outcome, step_id, self.id)
        elif isinstance(outcome, Sleep):
            self.ledger.record(CallHeld(call_id=self.id))
            until = now() + outcome.seconds
            waits.begin(TimeWait, step_id, label=tool.name, tool_call_id=self.id, expires_at=until)
        elif outcome.status == "unknown" and code.has_shared_token:
            self._await_callback(now() + CALLBACK_SECONDS)  # Its job may have started all the same.
        else:
            return outcome
        return None

    def _await_callback(self, until: float) -> None:
        call = self._call
        id = wait_id_of(self.ledger.host.id_prefix, call.part.secret or "")
        about = {"label": call.part.name, "tool_call_id": self.id}
        self._bench.waits.begin(CallbackWait, call.step.id, hook_id=id, expires_at=until, **about)
