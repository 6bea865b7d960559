"""When a person must agree to a call."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ConfigDict, Field

from sayso.data import Data
from sayso.messages import ApprovalWait
from sayso.tools.context import ToolContext


class Approval(Data):
    """Who must agree to a call, and what they see beside its arguments."""

    model_config = ConfigDict(extra="forbid")

    #: Only holders of this role may decide, and never the person who asked.
    role: str | None = Field(default=None, min_length=1)
    #: How many distinct people must agree. One denial ends it.
    count: int = Field(default=1, ge=1)
    #: Seconds.
    expires_in: float | None = Field(default=None, gt=0, le=100 * 365 * 86_400)
    details: dict[str, Any] | None = None

    def is_stricter_than(self, asked: ApprovalWait) -> bool:
        is_other_role = self.role and self.role.casefold() != (asked.role or "").casefold()
        return bool(is_other_role) or self.count > asked.count


Rule = bool | Approval
RuleFunction = Callable[[dict[str, Any], ToolContext], Rule | Awaitable[Rule]]
