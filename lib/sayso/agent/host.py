"""The one interface between a run and whoever runs it.

A run takes a history, the answers to its waits, and a host. It gives back an `Outcome`. There are
two hosts: the stream that `agent.run` returns, and a stored thread's turn.
"""

from abc import ABC, abstractmethod
from collections.abc import Container
from typing import Any, Literal, NamedTuple

from sayso.agent.budget import Budget
from sayso.agent.definition import AroundTool
from sayso.conversation.changes import Change
from sayso.conversation.draft import Draft
from sayso.messages import Message, ToolResult, Wait
from sayso.models import Model
from sayso.tools import ToolContext
from sayso.tracing import Tracer

#: `waiting` is for an unanswered wait, and `handoff` for want of time. Both can be resumed.
Status = Literal["done", "waiting", "handoff", "stopped", "error"]


class Host(ABC):
    #: What the ids of waits start with, so that an id alone can find its thread.
    id_prefix = "hook"
    #: It runs again after an error, so an approved call that can't run now is kept for then.
    retries = False

    @property
    def revoked_grants(self) -> Container[str]:
        """A start under one of these is not stored, and doesn't happen."""
        return ()

    def edit_of(self, wait: Wait) -> dict[str, Any] | None:
        """The arguments that a voter has put in place of those of an approval that is open."""
        return None

    def callback_for(self, call_id: str) -> ToolResult | None:
        """The result that has come for a call, though its wait may not have begun.

        Once one has, the host stores it in place of any other result for that call.
        """
        return None

    @abstractmethod
    async def save(self, changes: list[Change]) -> None:
        """Keep the changes made since the last save. If this raises, nothing more starts."""

    @property
    def has_stored_values(self) -> bool:
        """Whether any message may hold a reference in place of a big value."""
        return False

    async def load(self, messages: list[Message]) -> list[Message]:
        """The messages with their big values in place."""
        return messages

    def check_room(self) -> None:  # noqa: B027
        """Called before each model step. Raises LimitError if no more can be kept."""

    @abstractmethod
    def hear(self, draft: Draft) -> None:
        """The model has written more of this step."""


class Setup(NamedTuple):
    """What a run works with."""

    model: Model
    ctx: ToolContext
    budget: Budget
    tracer: Tracer
    reply_id: str
    around_tool: AroundTool | None = None
    #: For a sub-agent, the call that it works inside.
    parent_call_id: str | None = None

    @property
    def whose(self) -> dict[str, str | None]:
        """For the log."""
        owner = self.ctx.principal
        return {"thread_id": self.ctx.thread_id, "owner": owner.id if owner else None}


class Outcome(NamedTuple):
    status: Status
    error: Exception | None
    #: The run's last changes. The host saves them, in a write that it may have to make anyway.
    unsaved: list[Change]
