"""One call, from the model's request to its result: validate, ask, record the start, run."""

import asyncio
from typing import NamedTuple, Self

from pydantic_core import to_json

from sayso.agent.definition import Offer
from sayso.agent.host import Setup
from sayso.agent.ledger import Halt, Ledger
from sayso.agent.tool_code import ToolCode, failure
from sayso.agent.waiting import Waits
from sayso.conversation.calls import Call
from sayso.conversation.changes import CallHeld, CallStarted, ending
from sayso.data import plain
from sayso.errors import InvalidInputError, ToolError, UnexpectedError
from sayso.ids import now
from sayso.messages import ApprovalWait, ClientWait, ToolResult
from sayso.messages.parts import unknown_outcome
from sayso.tools import Approval, Arguments, Tool

#: Services forget idempotency keys, so an older start is not run again.
IDEMPOTENT_SECONDS = 3600
MAX_SHOWN_BYTES = 1_000_000


class Workbench(NamedTuple):
    """What the loop and the calls of one run share."""

    offer: Offer
    setup: Setup
    ledger: Ledger
    waits: Waits
    #: The task that settles each call, by the call's id.
    tasks: dict[str, asyncio.Task[Halt | None]]


class BoundCall:
    """A call, with all that is needed to give it its result."""

    def __init__(self, id: str, bench: Workbench) -> None:
        self.id = id
        self.ledger = bench.ledger
        self._bench = bench

    def begin(self) -> asyncio.Task[Halt | None]:
        """Give the call its result, once. The task returns a Halt if that must wait."""
        if self.id not in self._bench.tasks:
            self._bench.tasks[self.id] = asyncio.create_task(self._settle())
        return self._bench.tasks[self.id]

    @property
    def _call(self) -> Call:
        return self.ledger.history.call(self.id)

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
            result = self._refused(UnexpectedError.logged(what, error).message)
        finally:
            self.ledger.working -= 1
        self.ledger.record(ending(self._call, result))
        # The last call to end leaves its save to the runner, which knows if a pause follows.
        if self.ledger.working:
            await self.ledger.save()
        else:
            self.ledger.save_soon()
        return None

    def _refused(self, reason: str) -> ToolResult:
        """The call can't go on. If it has begun, the result says that instead."""
        if self._call.has_begun:
            return self._call.result_if_closed("its tool was changed or withdrawn")
        return failure(reason)

    async def _result(self) -> ToolResult:
        """Each pass looks at what the history says of the call, and takes the next step."""
        while True:
            call = self._call
            if call.pending:
                await self._bench.waits.until_settled(call.pending)
                continue
            if result := call.result_from_wait:
                return result
            if call.part.started_at is not None and not self._may_run_again(call.part.started_at):
                return unknown_outcome("the server stopped before it recorded a result")
            tool = self._tool(call)
            arguments = self._arguments(tool, call)
            if not call.has_begun and await self._asks_first(tool, arguments):
                continue
            await self._start(tool)
            outcome = await ToolCode(self.id, tool, self.ledger, self._bench.setup).run(arguments)
            self._bench.setup.budget.spent()
            if isinstance(outcome, ToolResult):
                return outcome
            self.ledger.record(CallHeld(call_id=self.id))
            self._bench.waits.ask(outcome, call.step.id, self.id)

    def _may_run_again(self, started_at: float) -> bool:
        """The call started in a run that never recorded its end."""
        tool = self._bench.offer.tools.get(self._call.part.name)
        return tool is not None and tool.idempotent and now() - started_at < IDEMPOTENT_SECONDS

    def _tool(self, call: Call) -> Tool:
        offer, name = self._bench.offer, call.part.name
        if name in offer.tools:
            return offer.tools[name]
        if call.waits and self.ledger.host.retries:
            raise Halt("error", offer.missing(name))
        raise ToolError(
            f"The tool {name!r} is not available, so the call was not run. "
            f"Available tools: {', '.join(offer.tools) or 'none'}."
        )

    def _arguments(self, tool: Tool, call: Call) -> Arguments:
        """Exactly what the approver saw or wrote, even if the tool has been deployed anew."""
        if call.approval is None:
            return tool.validate(call.part.args)
        if call.approval.tool_version == tool.version:
            if call.edited_input is None:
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

    async def _asks_first(self, tool: Tool, arguments: Arguments) -> bool:
        """Begin the wait that must come before the call's start, if there is one."""
        call, waits = self._call, self._bench.waits
        about = {"label": tool.name, "tool_call_id": self.id, "input": arguments.shown}
        if tool.client:
            waits.begin(ClientWait, call.step.id, **about)
            return True
        rule = await self._rule(tool, arguments)
        if rule is None or (call.approval and not rule.is_stricter_than(call.approval)):
            return False
        if len(to_json([arguments.shown, details := plain(rule.details)])) > MAX_SHOWN_BYTES:
            raise ToolError(
                f"A person can be shown at most {MAX_SHOWN_BYTES:,} bytes of arguments and "
                "details, so this call was not run. Ask for less at once."
            )
        waits.begin(
            ApprovalWait,
            call.step.id,
            description=tool.spec.description or None,
            tool_version=tool.version,
            metadata=details,
            role=rule.role,
            count=rule.count,
            expires_at=rule.expires_in and now() + rule.expires_in,
            **about,
        )
        return True

    async def _rule(self, tool: Tool, arguments: Arguments) -> Approval | None:
        """It runs again once the call is approved, since the facts may have changed meanwhile."""
        try:
            async with asyncio.timeout(tool.timeout):
                return await tool.approval_for(arguments, self._bench.setup.ctx)
        except Exception as error:
            if self._call.approval is None or isinstance(error, ToolError):
                raise
            what = f"{tool.name} is approved and has not run yet, because its rule failed"
            raise Halt("error", UnexpectedError.logged(what, error)) from None

    async def _start(self, tool: Tool) -> None:
        """The start is saved before the tool runs, so that a crash can't lead to a second."""
        budget, first_start = self._bench.setup.budget, self._call.part.started_at
        self.ledger.check()
        if not budget.fits(tool.timeout):
            raise Halt("handoff")
        is_unasked = callable(tool.require_approval) and self._call.approval is None
        cleared_by = "rule" if is_unasked else None
        self.ledger.record(
            CallStarted(call_id=self.id, at=first_start or now(), cleared_by=cleared_by)
        )
        try:
            await self.ledger.save_before_acting()
            if budget.left <= 0:
                raise Halt("handoff")
        except BaseException:
            if first_start is None:
                self.ledger.record(CallHeld(call_id=self.id))
            raise


class ToolRunner:
    """`async with ToolRunner() as runner:` and schedule resolved calls. They run side by side.

    The block ends when each has its result in the history. If one must wait for a person, the
    others finish first, and then the loop is unwound, to start again when the run is resumed.
    The calls belong to the run: whatever becomes of the block, a started one is left to finish.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Halt | None]] = set()

    def schedule(self, call: BoundCall) -> None:
        self._ledger = call.ledger
        self._tasks.add(call.begin())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None and self._tasks:
            await asyncio.wait(self._tasks)
            if halt := Halt.of(filter(None, (task.result() for task in self._tasks))):
                raise halt
            await self._ledger.save()
