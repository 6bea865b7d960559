"""What `useChat` posts. Of all its history, one message is read, and no call or result in it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sayso.conversation.replay import KnownCall, KnownStep, Stage
from sayso.conversation.submissions import ClientResult, Continuation, Decision, Prompt, Submission
from sayso.data import plain
from sayso.errors import BadRequestError
from sayso.ids import new_id
from sayso.messages import DataPart, Message, Part, TextPart, ToolResult
from sayso.protocols import fields
from sayso.protocols.attachments import attachment, check_count
from sayso.protocols.vercel.handler import CUT_OFF, WAITING

MAX_PARTS = 20_000

_OWN_FIELDS = ("id", "messages", "message", "trigger", "messageId")
#: The field that each of these parts is known by.
_EXTRAS = {"source-url": "sourceId", "source-document": "sourceId", "file": "url"}
_IGNORED = ("reasoning-file", "custom")
_STAGES = {
    "input-streaming": Stage.NAMED,
    "input-available": Stage.READY,
    "approval-requested": Stage.ASKED,
    "approval-responded": Stage.APPROVED,
    "output-available": Stage.DONE,
    "output-error": Stage.DONE,
    "output-denied": Stage.DONE,
}


class ChatRequest(NamedTuple):
    thread_id: str
    submission: Submission
    #: The body's other fields, as they were sent.
    extra: dict[str, Any]


def parse_request(body: Mapping[str, Any]) -> ChatRequest:
    """Raises BadRequestError, naming the cause."""
    thread_id = fields.text(body, "id", "the body")
    posted = [body["message"]] if body.get("message") is not None else body.get("messages")
    if not isinstance(posted, list) or not posted or not isinstance(posted[-1], dict):
        raise BadRequestError("The body needs a `message`, or `messages` that is not empty.")
    trigger, named = body.get("trigger") or "submit-message", body.get("messageId")
    named = plain(named) if isinstance(named, str) else None
    last = posted[-1]
    submission: Submission
    if trigger == "regenerate-message":
        prompt = _last_with(posted, "role", "user") or last
        submission = Prompt(_user_message(prompt), regenerate=True, replaces=named, has_past=True)
    elif trigger != "submit-message":
        raise BadRequestError("`trigger` is submit-message or regenerate-message.")
    else:
        # An approval that was passed over can still be answered, and is then not the last message.
        answered = _last_with(posted, "id", named) if named else None
        message = answered if answered and answered.get("role") == "assistant" else last
        is_reply = message.get("role") == "assistant"
        if is_reply:
            submission = _continuation(message)
        else:
            submission = Prompt(_user_message(message), has_past=len(posted) > 1)
    extra = {name: value for name, value in body.items() if name not in _OWN_FIELDS}
    return ChatRequest(thread_id, submission, extra)


def to_chat_messages(posted: Sequence[Mapping[str, Any]]) -> list[Message]:
    """The users' messages and the assistant's text. Nothing else that is posted is trusted."""
    messages = []
    for message in posted:
        if message.get("role") == "user":
            messages.append(_user_message(message))
        elif message.get("role") == "assistant":
            said = (part for part in _parts(message) if part["type"] == "text")
            texts = [fields.text(part, "text", "a text part") for part in said]
            if any(texts):
                parts = tuple(TextPart(text=text) for text in texts)
                messages.append(Message(id=_id(message), role="assistant", parts=parts))
    return messages


def approval_responses(posted: Sequence[Mapping[str, Any]]) -> Sequence[Decision]:
    """The decisions in the last message, each for `resolve_hook(d.approval_id, d.resolution)`."""
    is_reply = posted and posted[-1].get("role") == "assistant"
    return _continuation(posted[-1]).decisions if is_reply else []


def _user_message(message: Mapping[str, Any]) -> Message:
    if message.get("role") != "user":
        raise BadRequestError("The last message's `role` must be user or assistant.")
    check_count(sum(part["type"] == "file" for part in _parts(message)))
    parts: list[Part] = []
    for part in _parts(message):
        if part["type"] == "text":
            text = fields.text(part, "text", "a text part")
            parts += [TextPart(text=text)] if text.strip() else []
        elif part["type"] == "file":
            url = fields.text(part, "url", "a file part")
            kind = fields.optional_text(part, "mediaType")
            parts.append(attachment(url, kind or "", fields.optional_text(part, "filename")))
        elif part["type"].startswith("data-"):
            name = fields.text(part, "type", "a part").removeprefix("data-")
            parts.append(DataPart(name=name, data=fields.within_depth(part.get("data"))))
        else:
            raise _unknown(part, "A user's message takes text, file and data parts.")
    if all(part.type == "data" for part in parts):
        raise BadRequestError("The message is empty. Send some text or a file.", code="empty")
    return Message(id=_id(message), role="user", parts=tuple(parts))


def _continuation(message: Mapping[str, Any]) -> Continuation:
    parts = _parts(message)
    decisions, results = [], []
    for part in filter(_is_call, parts):
        call_id, state = fields.text(part, "toolCallId", "a tool part"), part.get("state")
        if state == "approval-responded":
            decisions.append(_decision(part.get("approval")))
        elif state == "output-available":
            output = fields.within_depth(part.get("output"))
            results.append(ClientResult(call_id, ToolResult(status="ok", output=output)))
        elif state == "output-error" and part.get("errorText") != CUT_OFF:
            problem = fields.optional_text(part, "errorText") or "The client's tool failed."
            results.append(ClientResult(call_id, ToolResult(status="error", output=problem)))
    runs = groupby(parts, lambda part: part["type"] != "step-start")
    known = [_known_step(run) for is_step, run in runs if is_step]
    return Continuation(fields.optional_text(message, "id"), decisions, results, known)


def _decision(approval: Any) -> Decision:
    if not isinstance(approval, dict) or not isinstance(approval.get("approved"), bool):
        raise BadRequestError("A decision needs `approval.approved`: JSON true or false.")
    id = fields.text(approval, "id", "an approval")
    return Decision(id, approval["approved"], fields.optional_text(approval, "reason"))


def _known_step(parts: Iterable[dict[str, Any]]) -> KnownStep:
    words: list[str] = []
    calls: dict[str, KnownCall] = {}
    extras: list[str] = []
    for part in parts:
        kind = part["type"]
        if kind in ("text", "reasoning"):
            words.append(fields.text(part, "text", f"a {kind} part"))
        elif _is_call(part):
            calls[part["toolCallId"]] = KnownCall(_stage(part), part.get("input"))
        elif kind in _EXTRAS:
            extras.append(fields.text(part, _EXTRAS[kind], f"a {kind} part"))
        elif kind.startswith("data-"):
            extras += [kind.removeprefix("data-")] if part.get("id") is None else []
        elif kind not in _IGNORED:
            raise _unknown(part, "No reply has such a part.")
    return KnownStep("".join(words), calls, extras)


def _stage(call: Mapping[str, Any]) -> Stage:
    stage = _STAGES.get(fields.text(call, "state", "a tool part"), Stage.UNSEEN)
    if call.get("errorText") == CUT_OFF:
        return Stage.NAMED  # Its step may have been saved after all.
    if stage == Stage.APPROVED and not call["approval"]["approved"]:
        return Stage.DENIED
    return Stage.WAITING if call.get("output") == WAITING else stage


def _parts(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    parts = message.get("parts")
    if not isinstance(parts, list) or len(parts) > MAX_PARTS:
        raise BadRequestError(f"A message needs `parts`, a list of at most {MAX_PARTS:,}.")
    for part in parts:
        if not isinstance(part, dict) or not isinstance(part.get("type"), str):
            raise BadRequestError("Each of a message's `parts` is an object with a `type`.")
    return parts


def _id(message: Mapping[str, Any]) -> str:
    id = fields.optional_text(message, "id") or new_id("msg")
    if len(id) > 512:
        raise BadRequestError("A message's `id` is at most 512 characters.")
    return id


def _is_call(part: Mapping[str, Any]) -> bool:
    return bool(part["type"].startswith("tool-") or part["type"] == "dynamic-tool")


def _last_with(posted: list[Any], field: str, value: str) -> dict[str, Any] | None:
    matches = (m for m in reversed(posted) if isinstance(m, dict) and m.get(field) == value)
    return next(matches, None)


def _unknown(part: Mapping[str, Any], remedy: str) -> BadRequestError:
    return BadRequestError(
        f"Unknown part type {plain(part['type'][:80])!r}. {remedy}", code="bad_part"
    )
