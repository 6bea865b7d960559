"""One run: an agent's loop, driven until it is done or must stop."""

import asyncio
from abc import ABC, abstractmethod

from sayso.agent.answers import Answers
from sayso.agent.budget import step_too_long
from sayso.agent.calling import Workbench
from sayso.agent.context import Context
from sayso.agent.definition import Definition
from sayso.agent.hooks import asker
from sayso.agent.host import Host, Outcome, Setup
from sayso.agent.ledger import Halt, Ledger
from sayso.agent.waiting import Waits
from sayso.conversation.changes import closing
from sayso.conversation.history import History
from sayso.errors import ModelError, UnexpectedError
from sayso.events import DataEvent
from sayso.messages.message import note

MAX_CORRECTIONS = 2

_CORRECTING = {"code": "invalid_output", "message": "This answer didn't fit, so it is asked again."}


class Runnable(Definition, ABC):
    @abstractmethod
    async def loop(self, context: Context) -> None: ...


class _OutOfTime(Halt):
    """The deadline came in the middle of something."""


class Run:
    """It changes `history` in place, and has `host` save each change before acting on it."""

    def __init__(
        self, agent: Runnable, history: History, answers: Answers, host: Host, setup: Setup
    ) -> None:
        self._agent = agent
        self._setup = setup
        self._ledger = Ledger(history, host)
        self._waits = Waits(self._ledger, answers, setup.ctx.principal)
        self._calls: dict[str, asyncio.Task[Halt | None]] = {}
        #: Around the loop, while it runs. It ends at the deadline, or on a stop.
        self._limit: asyncio.Timeout | None = None

    def stop(self, *, cancel_calls: bool = False) -> None:
        """Start nothing more. The model is cut off, and running calls are left to finish."""
        self._ledger.stopped = True
        self._waits.answers.defer()
        # A save is not cut off. The loop sees the stop when that returns.
        if self._limit and not self._limit.expired() and not self._ledger.is_saving:
            self._limit.reschedule(0)
        for call in self._calls.values() if cancel_calls else ():
            call.cancel()

    async def drive(self) -> Outcome:
        """Run the loop to its next stop. An error is part of the outcome, and is not raised."""
        try:
            await self._loop()
            halt = None
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            halt = self._halt_for(error)
        self._waits.answers.defer()
        while running := [call for call in self._calls.values() if not call.done()]:
            await asyncio.wait(running)
        halt = Halt("done") if halt is None else self._explain(halt)
        unsaved = await self._ledger.close()
        failure = self._ledger.failure or halt.error
        return Outcome("error" if failure else halt.status, failure, unsaved)

    async def _loop(self) -> None:
        setup, token = self._setup, asker.set(None)
        limit = asyncio.timeout_at(setup.budget.deadline)
        try:
            async with limit:
                self._limit = limit
                self._waits.take_answers()
                self._ledger.check()
                offer = await self._agent.offer(setup.ctx)
                bench = Workbench(offer, setup, self._ledger, self._waits, self._calls)
                await self._loop_to_an_answer(bench)
        except (TimeoutError, asyncio.CancelledError):
            if limit.expired():
                raise _OutOfTime("handoff") from None
            raise
        finally:
            self._limit = None
            asker.reset(token)

    async def _loop_to_an_answer(self, bench: Workbench) -> None:
        """A typed answer that doesn't fit goes back to the model, a few times."""
        history, reply_id = self._ledger.history, self._setup.reply_id
        while True:
            context = Context(self._agent, bench)
            asker.set(context.ask)
            await self._agent.loop(context)
            self._ledger.record(*closing(history, "the agent's loop ended"))
            try:
                self._agent.output_in(history.last_text(reply_id))
                return
            except ModelError as error:
                if sum(m.role == "note" for m in history.reply(reply_id)) >= MAX_CORRECTIONS:
                    raise
                context.emit(DataEvent(data_type="notice", data=_CORRECTING))
                context.add(note(f"{error.message}. Answer again, with the JSON object alone."))

    def _halt_for(self, error: BaseException) -> Halt:
        if halt := Halt.of([error]):
            return halt
        if not isinstance(error, Exception):
            error = UnexpectedError.logged("The agent's loop was cut short", error)
        return self._ledger.fail(error)

    def _explain(self, halt: Halt) -> Halt:
        if self._ledger.stopped:
            return Halt("stopped")
        if isinstance(halt, _OutOfTime) and self._setup.budget.fresh:
            return Halt("error", step_too_long())
        return halt
