"""A hook goes out as a tool call with the hook's id, and is answered by a `tool` message."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from sayso.conversation.submissions import ClientResult, Decision
from sayso.data import MAX_HISTORY_VALUES, excess_in, plain, present
from sayso.errors import BadRequestError
from sayso.ids import iso
from sayso.messages import QuestionWait, ToolResult, Wait
from sayso.protocols import fields

APPROVAL = "request_approval"
QUESTION = "request_input"


def is_asked_of_clients(hook: Wait) -> bool:
    """A callback or a time is nobody's to answer."""
    return hook.asks_people or hook.kind == "client"


def call_of(hook: Wait, agents: Sequence[Any] = ()) -> dict[str, Any]:
    """`agents` has the name and task of each sub-agent that it is inside."""
    who = {"agent": hook.agent, "agents": agents or None}
    if hook.kind == "client":
        name, arguments = hook.label, hook.input
    elif isinstance(hook, QuestionWait):
        name = QUESTION
        arguments = present(
            label=hook.label, schema=hook.payload_schema, details=hook.metadata, **who
        )
    else:
        name = APPROVAL
        arguments = present(
            tool=hook.label,
            input=hook.input,
            details=hook.metadata,
            **who,
            role=hook.role,
            count=hook.count if hook.count > 1 else None,
            expires_at=hook.expires_at and iso(hook.expires_at),
        )
    function = {"name": name, "arguments": to_json(arguments).decode()}
    return {"id": hook.hook_id, "type": "function", "function": function}


def answer_to(hook: Wait, content: str) -> Decision | ClientResult:
    """What a `tool` message says of its hook. Raises BadRequestError if it is no answer."""
    said: Any = content
    if not excess_in(content.encode(errors="replace"), MAX_HISTORY_VALUES):
        with suppress(ValueError, RecursionError):
            said = plain(json.loads(content))
    if hook.kind == "approval":
        return _decision(hook.hook_id, said)
    if hook.kind == "question":
        return Decision(hook.hook_id, data=said)
    # Text such as 3.10 or 12e4 would reach the model as another number.
    output = content if isinstance(said, float) else said
    return ClientResult(hook.tool_call_id or "", ToolResult(status="ok", output=output))


def _decision(id: str, said: Any) -> Decision:
    said = said if isinstance(said, dict) else {"approved": said}
    # Another field may be meant as an edit, which must not approve the unedited arguments.
    if not isinstance(said.get("approved"), bool) or said.keys() - {"approved", "reason"}:
        raise BadRequestError(
            f'Answer {APPROVAL} with {{"approved": true}} or {{"approved": false}}, and no other '
            'field but "reason". Nothing was decided.',
            code="bad_decision",
        )
    return Decision(id, said["approved"], fields.optional_text(said, "reason", "a decision"))
