"""Grants: approvals whose voters have also allowed more calls like them, within bounds.

A grant is nothing but its approval and the calls that have started under it, so it is spent in the
same change that starts a call, and no cut gives anything back.
"""

from collections.abc import Iterator, Mapping
from decimal import Context, Decimal, Inexact, InvalidOperation, Overflow
from functools import reduce
from typing import Any, NamedTuple

from sayso.conversation.calls import Call
from sayso.conversation.history import History
from sayso.data import same
from sayso.messages import ApprovalWait
from sayso.messages.remember import Remember

#: A sum that would have to be rounded raises instead.
_EXACT = Context(prec=100, traps=[Inexact, InvalidOperation, Overflow])


class Grant(NamedTuple):
    wait: ApprovalWait
    bounds: Remember
    #: The approved call, and then those that have started under the grant.
    calls: list[Call]

    @property
    def id(self) -> str:
        return self.wait.hook_id

    @property
    def made_at(self) -> float:
        return float(self.wait.resolution["decided_at"])

    @property
    def expires_at(self) -> float:
        return self.made_at + self.bounds.expires_in

    @property
    def is_void(self) -> bool:
        """Its own call was asked about anew, or has ended without running."""
        first = self.calls[0]
        return first.approval != self.wait or bool(first.part.result and not first.has_begun)

    @property
    def uses_left(self) -> int:
        return max(self.bounds.uses - len(self.calls), 0)

    @property
    def fixed(self) -> dict[str, Any]:
        """The arguments that every call must have."""
        return _without(self.calls[0].input, self.bounds.names)

    def left(self, name: str) -> Decimal:
        spent = _sum([call.input.get(name) for call in self.calls])
        most = Decimal(self.bounds.total[name])
        return Decimal(0) if spent is None or spent > most else _EXACT.subtract(most, spent)

    def covers(self, arguments: Mapping[str, Any], bounds: Remember, now: float) -> bool:
        """Whether one more call is within `bounds`: the grant's own, or its rule's present ones."""
        if len(self.calls) >= bounds.uses or now >= self.made_at + bounds.expires_in:
            return False
        if not same(_without(arguments, bounds.names), _without(self.calls[0].input, bounds.names)):
            return False
        inputs = [arguments, *(call.input for call in self.calls)]
        sums = (
            (_sum([each.get(name) for each in inputs]), most) for name, most in bounds.total.items()
        )
        return all(total is not None and total <= most for total, most in sums)


def grant(history: History, id: str) -> Grant:
    wait = history.wait(id)
    assert isinstance(wait, ApprovalWait) and wait.remember and wait.tool_call_id
    under = (history.call(call_id) for call_id in history.grants[id])
    started = [call for call in under if call.part.cleared_by == id and call.has_begun]
    return Grant(wait, wait.remember, [history.call(wait.tool_call_id), *started])


def grants(history: History) -> Iterator[Grant]:
    """Oldest first, spent and expired ones included."""
    return (made for id in history.grants if not (made := grant(history, id)).is_void)


def _without(arguments: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}


def _sum(values: list[Any]) -> Decimal | None:
    """None unless each is a number of zero or more. A float counts as the digits that it shows."""
    try:
        amounts = [Decimal(str(value)) for value in values]
        if all(amount.is_finite() and amount >= 0 for amount in amounts):
            return reduce(_EXACT.add, amounts)
    except ArithmeticError:
        pass
    return None
