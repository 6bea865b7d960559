"""All that the server takes from a client: new input, decisions and client tools' results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sayso.conversation.replay import KnownStep
from sayso.data import present
from sayso.messages import Message, ToolResult


class Prompt(NamedTuple):
    """A user's message. With the id of an earlier one, it is a repeat or an edit of it."""

    message: Message
    regenerate: bool = False
    #: The reply to regenerate, if the client named it.
    replaces: str | None = None
    #: Text to begin a new thread with, from a client that keeps its own history.
    earlier: Sequence[Message] = ()
    #: If not, a known id is a repeat, whatever the message says.
    may_edit: bool = True
    #: A known id is refused, since the server made it up and another request got there first.
    must_be_new: bool = False
    #: The id of a prompt to cut the history at, for an edit that has an id of its own.
    instead_of: str | None = None
    #: The client posted earlier messages too, so the thread is probably stored already.
    has_past: bool = False


class Decision(NamedTuple):
    """`granted` for an approval, or `data` for a question."""

    approval_id: str
    granted: bool | None = None
    reason: str | None = None
    input: dict[str, Any] | None = None
    data: Any = None
    #: Also allow more calls like this one.
    remember: bool = False
    #: The rule's details for an edited `input`. Only the server sets this.
    details: dict[str, Any] | None = None

    @property
    def resolution(self) -> Any:
        """For `resolve_hook`, outside the app."""
        if self.granted is None:
            return self.data
        more = present(input=self.input, remember=self.remember or None)
        return {"granted": self.granted, "reason": self.reason, **more}


class ClientResult(NamedTuple):
    """Ignored unless the call is waiting for the client."""

    call_id: str
    result: ToolResult


class Continuation(NamedTuple):
    """A request to go on with a reply, with any answers that the client has for it."""

    reply_id: str | None
    decisions: Sequence[Decision] = ()
    results: Sequence[ClientResult] = ()
    known: Sequence[KnownStep] = ()


Submission = Prompt | Continuation
