"""When a person must agree to a call, and their answer."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import (
    ConfigDict,
    Field,
    StrictBool,
)

from sayso.data import Data
from sayso.principal import Principal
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


class ToolApproval(Data):
    """The answer to an approval."""

    granted: StrictBool
    reason: str | None = None
    #: Arguments to run with, in place of those that were shown.
    input: dict[str, Any] | None = None
    #: Who decided. A rule with a role or a count is checked against them.
    approvers: tuple[Principal, ...] = ()
    #: When, in seconds since the epoch, if not just now. An expiry is checked against it.
    decided_at: float | None = None
    expired: bool = False


Rule = bool | Approval
RuleFunction = Callable[[dict[str, Any], ToolContext], Rule | Awaitable[Rule]]
