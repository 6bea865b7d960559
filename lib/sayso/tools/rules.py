"""When a person must agree to a call."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ConfigDict, Field

from sayso.data import Data
from sayso.messages import ApprovalWait
from sayso.messages.remember import Remember
from sayso.messages.seconds import Seconds
from sayso.principal import Principal
from sayso.tools.context import ToolContext


class Approval(Data):
    """Who must agree to a call, and what they see beside its arguments."""

    model_config = ConfigDict(extra="forbid")

    #: Only holders of this role may decide, and never the person who asked.
    role: str | None = Field(default=None, min_length=1)
    #: How many distinct people must agree. One denial ends it.
    count: int = Field(default=1, ge=1)
    expires_in: Seconds | None = None
    details: dict[str, Any] | None = None
    #: Lets the approvers also allow more calls like this one, within these bounds.
    remember: Remember | None = None
    #: A guest may confirm their own call. Otherwise a guest's goes to reviewers.
    guests: bool = False

    def for_owner(self, owner: Principal | None) -> "Approval":
        """The rule as it applies in this person's thread."""
        if owner and owner.is_guest and not (self.role or self.guests):
            return self.model_copy(update={"role": "reviewer"})
        return self

    def is_stricter_than(self, asked: ApprovalWait) -> bool:
        is_other_role = self.role and self.role.casefold() != (asked.role or "").casefold()
        return bool(is_other_role) or self.count > asked.count


Rule = bool | Approval
RuleFunction = Callable[[dict[str, Any], ToolContext], Rule | Awaitable[Rule]]
