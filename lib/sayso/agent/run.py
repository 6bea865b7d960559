"""One run: an agent at work on a history, until it is done or must stop."""

from collections.abc import Sequence

from sayso.agent.answers import Answers
from sayso.agent.budget import step_too_long
from sayso.agent.host import Host, Outcome, Setup
from sayso.agent.ledger import Halt, Ledger
from sayso.agent.loop import Loop, OutOfTime, Runnable
from sayso.agent.waiting import Waits
from sayso.conversation.history import History


class Run:
    """It changes `history` in place, and has `host` save each change before acting on it."""

    def __init__(
        self, agent: Runnable, history: History, answers: Answers, host: Host, setup: Setup
    ) -> None:
        self._answers = answers
        self._budget = setup.budget
        self._ledger = Ledger(history, host)
        waits = Waits(self._ledger, answers, setup.ctx.principal)
        self._loop = Loop(agent, self._ledger, waits, setup)

    def stop(self, *, cancel_calls: bool = False) -> None:
        """Start nothing more. The model is cut off, and running calls are left to finish."""
        self._ledger.stop()
        self._answers.defer()
        for call in self._loop.calls.values() if cancel_calls else ():
            call.cancel()

    async def drive(self, only_calls: Sequence[str] | None = None) -> Outcome:
        """Run to the next stop. An error is part of the outcome, and is not raised.

        Given calls, the run settles just those, and doesn't ask the agent's model.
        """
        ledger, halt = self._ledger, await self._loop.drive(only_calls)
        if halt.error:
            ledger.fail(halt.error)
        self._answers.defer()
        await self._loop.wait_for_calls()
        if ledger.stopped and halt.status != "done":
            halt = Halt("stopped")
        elif isinstance(halt, OutOfTime) and self._budget.fresh:
            ledger.fail(step_too_long())
        unsaved = await ledger.close()
        return Outcome("error" if ledger.failure else halt.status, ledger.failure, unsaved)
