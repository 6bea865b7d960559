"""`ai.ToolRunner`: a step's calls, side by side."""

import asyncio
from typing import Self

from sayso.agent.calling import BoundCall
from sayso.agent.ledger import Halt


class ToolRunner:
    """`async with ToolRunner() as runner:` and schedule resolved calls. They run side by side.

    The block ends when each has its result in the history. If one must wait for a person, the
    others finish first, and then the loop is unwound, to start again when the run is resumed.
    The calls belong to the run: whatever becomes of the block, a started one is left to finish.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Halt | None]] = set()
        self._halts: list[Halt] = []

    def schedule(self, call: BoundCall) -> None:
        self._ledger = call.ledger
        if isinstance(begun := call.begin(), Halt):
            self._halts = [begun]
        else:
            self._tasks.add(begun)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            return
        if self._tasks:
            await asyncio.wait(self._tasks)
        if halt := Halt.of([*self._halts, *filter(None, (t.result() for t in self._tasks))]):
            raise halt
        if self._tasks:
            await self._ledger.save()
