"""A call together with its step and its waits, and what follows from them."""

from collections import defaultdict
from typing import Any, NamedTuple

from pydantic_core import to_json

from sayso.messages import ApprovalWait, Message, ToolCallPart, ToolResult, Wait
from sayso.messages.parts import unknown_outcome

_BRIEF_CHARACTERS = 500


class Call(NamedTuple):
    step: Message
    part: ToolCallPart
    #: Oldest first. Only the last can be pending.
    waits: tuple[Wait, ...]

    @property
    def id(self) -> str:
        return self.part.id

    @property
    def pending(self) -> Wait | None:
        return self.waits[-1] if self.waits and self.waits[-1].status == "pending" else None

    @property
    def gate(self) -> Wait | None:
        """The wait that holds its validated arguments: its approval, or its wait for a client."""
        return next((wait for wait in reversed(self.waits) if wait.input is not None), None)

    @property
    def approval(self) -> ApprovalWait | None:
        """The latest, since a rule that has grown stricter asks again."""
        return gate if isinstance(gate := self.gate, ApprovalWait) else None

    @property
    def grant_id(self) -> str | None:
        """That of the grant that it started under."""
        is_granted = self.part.cleared_by not in (None, "rule") and self.has_begun
        return self.part.cleared_by if is_granted else None

    @property
    def is_gated(self) -> bool:
        return bool(self.approval or self.grant_id)

    @property
    def survives_a_new_message(self) -> bool:
        """What it last waited for is beyond the thread's owner, so a new message leaves it be."""
        is_out = self.part.expects_callback and self.part.started_at is not None
        return bool(is_out or (self.waits and self.waits[-1].needs_others))

    @property
    def input(self) -> dict[str, Any]:
        """The arguments to show: those that its approver saw or wrote, if it has one."""
        gate = self.gate
        if isinstance(gate, ApprovalWait) and gate.edited_input is not None:
            return gate.edited_input
        validated = gate.input if gate else self.part.input
        return self.part.args if validated is None else validated

    @property
    def brief_input(self) -> dict[str, Any]:
        return brief(self.input)

    @property
    def edited_input(self) -> dict[str, Any] | None:
        edits = (w.edited_input for w in reversed(self.waits) if isinstance(w, ApprovalWait))
        return next((edit for edit in edits if edit is not None), None)

    @property
    def has_begun(self) -> bool:
        """Its tool's code may have run. It may now be waiting, in the middle of that code."""
        return self.part.started_at is not None or any(wait.input is None for wait in self.waits)

    @property
    def result_from_wait(self) -> ToolResult | None:
        """Such as a denial, or the client's output."""
        has_outcome = self.waits and self.waits[-1].status in ("resolved", "expired")
        return self.waits[-1].call_result() if has_outcome else None

    @property
    def settled_result(self) -> ToolResult | None:
        """The result of an open call that needs no more of its tool: the above, or a withdrawal."""
        if self.waits and self.waits[-1].status == "cancelled":
            return self.result_if_closed("the user withdrew it")
        return self.result_from_wait

    def result_if_closed(self, cause: str) -> ToolResult:
        """The truth about a call that goes no further. `cause` is a clause."""
        if result := self.result_from_wait:
            return result
        if self.part.started_at is not None and not (
            self.waits and self.waits[-1].kind == "callback"
        ):
            return unknown_outcome("no result was recorded")
        if self.waits:
            return self.waits[-1].result_if_closed(cause)
        return ToolResult(status="not-run", output=f"This call was not run, because {cause}.")


def brief(arguments: dict[str, Any]) -> dict[str, Any]:
    """For a list of calls, where arguments that are long are cut."""
    text = to_json(arguments).decode()
    if len(text) <= _BRIEF_CHARACTERS:
        return arguments
    return {"truncated": True, "preview": text[:_BRIEF_CHARACTERS]}


def calls_of(step: Message) -> list[Call]:
    waits = defaultdict(list)
    for wait in step.hooks:
        waits[wait.tool_call_id].append(wait)
    return [Call(step, part, tuple(waits.get(part.id, ()))) for part in step.calls]
