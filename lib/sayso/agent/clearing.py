"""Deciding whether a call may start: by its rule, by a grant, or by asking someone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from sayso.agent.definition import AroundTool
from sayso.agent.ledger import Ledger
from sayso.conversation.calls import Call
from sayso.conversation.grants import Grant, grants
from sayso.conversation.history import History
from sayso.data import plain, same
from sayso.errors import ToolError
from sayso.ids import now
from sayso.messages import ApprovalWait
from sayso.messages.remember import Remember
from sayso.messages.waits import ToolApproval
from sayso.principal import Principal
from sayso.tools import Approval, Arguments, Tool, ToolContext
from sayso.tools.context import Approved
from sayso.tools.running import surrounded_by

MAX_SHOWN_BYTES = 1_000_000

_SLOW_RULE_SECONDS = 0.1


class Lineup:
    """A step's rules run side by side. Its calls then go on together, in the model's order.

    So their approvals are in that order, and share a write. A slow rule holds the others only
    briefly.
    """

    def __init__(self) -> None:
        self._places: list[asyncio.Future[None]] = []
        self._checking = 0
        self._timer: asyncio.Handle | None = None

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        self._places.append(place := loop.create_future())
        self._checking += 1
        try:
            yield
        finally:
            self._checking -= 1
            loop.call_soon(self._release_or_wait)
        await place

    def _release_or_wait(self) -> None:
        if not self._checking:
            self._release()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SLOW_RULE_SECONDS, self._release)

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        places, self._places, self._timer = self._places, [], None
        for place in places:
            if not place.done():
                place.set_result(None)


async def ask_rule(
    tool: Tool, arguments: Arguments, ctx: ToolContext, around: AroundTool | None
) -> Approval | None:
    """What the tool's rule wants for these arguments. A function runs as the tool itself would."""
    if not callable(tool.require_approval):
        return await tool.approval_for(arguments, ctx)
    async with asyncio.timeout(tool.timeout):
        with surrounded_by(around and partial(around, ctx)):
            return await tool.approval_for(arguments, ctx)


def refuse_if_still_open(ledger: Ledger, call: Call, shown: dict[str, Any]) -> None:
    history = ledger.history
    for other in (history.call(id) for id in ledger.open_at_first if id in history.open_calls):
        edited = ledger.host.edit_of(other.pending) if other.pending else None
        is_equal = same(other.part.args, call.part.args) or same(edited or other.input, shown)
        is_elsewhere = other.step.reply_id != call.step.reply_id
        if other.part.name == call.part.name and is_equal and is_elsewhere:
            raise ToolError(
                f"The same call to {call.part.name} is still waiting, from an earlier reply, so "
                "this one was not made. You will be told when that one ends."
            )


def terms_of(rule: Approval, tool: Tool, arguments: Arguments) -> dict[str, Any]:
    """The fields of the approval that this rule asks for."""
    details = plain(rule.details)
    if len(to_json([arguments.shown, details])) > MAX_SHOWN_BYTES:
        raise ToolError(
            f"A person can be shown at most {MAX_SHOWN_BYTES:,} bytes of arguments and details, so "
            "this call was not run. Ask for less at once."
        )
    return {
        "description": tool.spec.description or None,
        "tool_version": tool.version,
        "metadata": details,
        "role": rule.role,
        "count": rule.count,
        "expires_at": rule.expires_in and now() + rule.expires_in,
        "remember": _bounds(rule, arguments),
        "fingerprint": _fingerprint(tool) if rule.remember else None,
    }


def grants_for(
    history: History,
    call: Call,
    tool: Tool,
    arguments: Arguments,
    rule: Approval,
    owner: Principal | None,
) -> list[Grant]:
    """The grants that cover this call, under the rule as it now stands."""
    if not (history.grants and (bounds := _bounds(rule, arguments))):
        return []
    agent, fingerprint, at = history.agents_of(call.id), _fingerprint(tool), now()
    return [
        grant
        for grant in grants(history)
        if grant.wait.fingerprint == fingerprint
        and history.agents_of(grant.id) == agent
        and _meets(grant.wait, rule, owner)
        and grant.covers(arguments.shown, grant.bounds, at)
        and grant.covers(arguments.shown, bounds, at)
    ]


def approved(history: History, call: Call) -> Approved | None:
    """For `ctx.approval`."""
    wait = history.wait(call.grant_id) if call.grant_id else call.approval
    if wait is None:
        return None
    said = ToolApproval.model_validate(wait.resolution)
    at = said.decided_at or call.part.started_at or now()
    facts = {"approvers": said.approvers, "reason": said.reason, "grant_id": call.grant_id}
    return Approved.model_validate({"id": wait.hook_id, "decided_at": at, **facts})


def _bounds(rule: Approval, arguments: Arguments) -> Remember | None:
    """None for a call whose summed arguments aren't all numbers. A `Decimal` is shown as text."""
    if rule.remember is None:
        return None
    decimals = {str(value) for value in arguments.values.values() if isinstance(value, Decimal)}
    summed = (arguments.shown.get(name) for name in rule.remember.total)
    are_numbers = all(type(n) in (int, float) or str(n) in decimals for n in summed)
    return rule.remember if are_numbers else None


def _meets(granted: ApprovalWait, rule: Approval, owner: Principal | None) -> bool:
    """A grant's voters count with the roles that they had when they made it."""
    asked_now = granted.model_copy(update={"role": rule.role, "count": rule.count})
    return asked_now.is_met_by(ToolApproval.model_validate(granted.resolution).approvers, owner)


def _fingerprint(tool: Tool) -> str:
    return blake2b(to_json([*tool.spec, tool.version]), digest_size=8).hexdigest()
