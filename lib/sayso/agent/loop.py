"""One agent's loop within a run: that of the agent itself, or of a sub-agent inside a call."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence

from sayso.agent.calling import BoundCall
from sayso.agent.clearing import Lineup
from sayso.agent.context import Context
from sayso.agent.definition import Definition, Output
from sayso.agent.hooks import asker
from sayso.agent.host import Setup
from sayso.agent.ledger import Halt, Ledger
from sayso.agent.runner import ToolRunner
from sayso.agent.waiting import Waits
from sayso.agent.workbench import Workbench
from sayso.conversation.closing import closing
from sayso.conversation.remarks import remark
from sayso.errors import ModelError, UnexpectedError
from sayso.events import DataEvent
from sayso.messages.message import note

MAX_CORRECTIONS = 2


class Runnable(Definition[Output], ABC):
    @abstractmethod
    async def loop(self, context: Context) -> None: ...


class OutOfTime(Halt):
    """The deadline came in the middle of something."""


class Loop:
    def __init__(self, agent: Runnable, ledger: Ledger, waits: Waits, setup: Setup) -> None:
        self._agent = agent
        self._ledger = ledger
        self._waits = waits
        self._setup = setup
        self.calls: dict[str, asyncio.Task[Halt | None]] = {}
        #: Around the loop, while it runs. It ends at the deadline, or on a stop.
        self._limit: asyncio.Timeout | None = None

    async def drive(self, only_calls: Sequence[str] | None = None) -> Halt:
        """Run until the loop ends or must stop. Given calls, it only settles those."""
        self._ledger.on_stop.append(self._cut_off)
        try:
            await self._in_time(only_calls)
            return Halt("done")
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if halt := Halt.of([error]):
                return halt
            if isinstance(error, Exception):
                return Halt("error", error)
            return Halt("error", UnexpectedError.logged("The agent's loop was cut short", error))
        finally:
            self._ledger.on_stop.remove(self._cut_off)

    async def wait_for_calls(self) -> None:
        """Whatever has become of the loop, a call that has started is left to finish."""
        while running := [call for call in self.calls.values() if not call.done()]:
            await asyncio.wait(running)

    def _cut_off(self) -> None:
        if self._limit and not self._limit.expired():
            self._limit.reschedule(0)

    async def _in_time(self, only_calls: Sequence[str] | None) -> None:
        setup, token = self._setup, asker.set(None)
        limit = asyncio.timeout_at(setup.budget.deadline)
        try:
            async with limit:
                self._limit = limit
                if setup.parent_call_id is None:
                    self._waits.take_answers()
                self._ledger.check()
                offer = await self._agent.offer(setup.ctx)
                bench = Workbench(offer, setup, self._ledger, self._waits, self.calls, Lineup())
                if only_calls is None:
                    return await self._to_an_answer(bench)
                async with ToolRunner() as runner:
                    for id in only_calls:
                        runner.schedule(BoundCall(id, bench))
        except (TimeoutError, asyncio.CancelledError):
            if limit.expired():
                raise OutOfTime("handoff") from None
            raise
        finally:
            self._limit = None
            asker.reset(token)

    async def _to_an_answer(self, bench: Workbench) -> None:
        """A typed answer that doesn't fit goes back to the model, a few times."""
        history, setup = self._ledger.history, self._setup

        def is_ours(id: str) -> bool:
            if setup.parent_call_id:
                return setup.parent_call_id in history.ancestors(id)
            return history.step_of(id).reply_id == setup.reply_id

        while True:
            context = Context(self._agent, bench)
            asker.set(context.ask)
            await self._agent.loop(context)
            reply = history.steps(setup.reply_id, setup.parent_call_id)
            if any(step.is_open for step in reply):
                self._ledger.record(*closing(history, "the agent's loop ended", is_ours))
            try:
                self._agent.output_in(history.last_text(setup.reply_id, setup.parent_call_id))
                return
            except ModelError as error:
                if sum(message.role == "note" for message in reply) >= MAX_CORRECTIONS:
                    raise
                context.emit(DataEvent(data_type="notice", data=remark("invalid_output").data))
                context.add(note(f"{error.message}. Answer again, with the JSON object alone."))
