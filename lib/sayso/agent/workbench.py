"""What a loop and its calls share, and the kind of tool that is another loop."""

import asyncio
from abc import abstractmethod
from typing import Any, NamedTuple

from sayso.agent import clearing
from sayso.agent.definition import Definition, Offer
from sayso.agent.host import Setup
from sayso.agent.ledger import Halt, Ledger
from sayso.agent.waiting import Waits
from sayso.errors import ToolError
from sayso.messages import ToolResult
from sayso.tools import Arguments, Tool, ToolContext


class Workbench(NamedTuple):
    """What one agent's loop and its calls share."""

    offer: Offer
    setup: Setup
    ledger: Ledger
    waits: Waits
    #: The task that settles each call, by the call's id.
    tasks: dict[str, asyncio.Task[Halt | None]]
    lineup: clearing.Lineup


class Delegate(Tool):
    """A tool that is another agent. It has no code of its own, so it can always be resumed."""

    agent: Definition

    @abstractmethod
    async def delegate(self, call_id: str, arguments: Arguments, bench: Workbench) -> ToolResult:
        """Begin its work, or go on with it. Raises Halt if that must wait."""

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        raise ToolError("A sub-agent runs only as a tool of another agent.")
