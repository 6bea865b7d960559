"""What the model is sent: a view of the history, through a `Window`. The history never changes.

Wherever the view is cut, the model is told so, and keeps a record of the gated calls in what it
can no longer see.
"""

from collections.abc import Sequence
from typing import cast

from pydantic_core import to_json

from sayso.conversation import attachments
from sayso.conversation.big_values import PREVIEW_CHARACTERS
from sayso.conversation.call_record import RECORDED_IN_FULL, record_of
from sayso.conversation.calls import Call
from sayso.conversation.history import History
from sayso.messages import FilePart, Message, Part, TextPart, ToolCallPart, ToolResult, Window
from sayso.messages.message import note, quotation

_WITHHELD = "[Left out, because the model's provider refused a request that held it.]"


def last_window(messages: Sequence[Message], model_id: str) -> Window:
    """What this model last took, so that a long thread isn't refused at every step."""
    for message in reversed(messages):
        if message.window and message.model == model_id and message.role == "assistant":
            return message.window
    return Window()


def start_of(messages: Sequence[Message], first: str | None) -> int:
    if first is None:
        return 0
    return next((at for at, message in enumerate(messages) if message.id == first), 0)


def item_key(message: Message, index: int) -> str:
    return f"{message.id}/{index}"


def selected(messages: Sequence[Message], window: Window) -> list[Message]:
    """The messages in the window. If it begins inside a turn, that turn's prompt stays."""
    start = start_of(messages, window.first)
    kept = [message for message in messages[:start] if message.role == "system"]
    if start and not messages[start].is_prompt:
        kept += [message for message in messages[:start] if message.is_prompt][-1:]
    return kept + [
        message
        for message in messages[start:]
        if message.finish_reason != "interrupted"
        and (message.role not in ("note", "summary") or _is_current_note(message))
    ]


def _is_current_note(message: Message) -> bool:
    """Format 1 stored a note at each cut. The record of gated calls says the same."""
    return message.role == "note" and (message.format > 1 or bool(message.reply_id))


def with_left_out(messages: list[Message], window: Window) -> list[Message]:
    """With a mark in place of what the provider refused, and what is clipped to its preview."""
    if not (window.withheld or window.without_files or window.clipped):
        return messages
    prompt = next((message for message in reversed(messages) if message.is_prompt), None)

    def shown(message: Message, index: int) -> Part:
        part, key = message.parts[index], item_key(message, index)
        if part.type == "file" and (key in window.withheld or message.id in window.without_files):
            name = part.filename or part.media_type
            return TextPart(text=f"[The attachment {name} could not be read.]")
        if part.type == "tool-call" and f"{key}/args" in window.withheld:
            part = part.model_copy(update={"args": {"withheld": _WITHHELD}, "state": None})
        if part.type == "tool-call" and part.result and key in window.withheld:
            return _with_text(part, f"{_WITHHELD} The call's outcome: {part.result.status}.")
        # A prompt that is sent again is the user's own wish.
        if key in window.withheld and message is not prompt:
            return _with_text(part, _WITHHELD)
        if window.clipped.get(key, PREVIEW_CHARACTERS) < PREVIEW_CHARACTERS and part.type != "file":
            return _clipped(part, window.clipped[key])  # Its stored value need not be read.
        return part

    return [m.with_parts([shown(m, at) for at in range(len(m.parts))]) for m in messages]


def without_what_was_emitted(messages: list[Message]) -> list[Message]:
    """Data, and the files that tools show, never reach a model, so their values aren't read."""

    def shown(message: Message, part: Part) -> Part:
        is_for_the_user = part.type == "data" or (part.type == "file" and message.role != "user")
        return part.model_copy(update={"stored": None}) if is_for_the_user else part

    return [m.with_parts([shown(m, part) for part in m.parts]) for m in messages]


def with_clips(messages: list[Message], window: Window) -> list[Message]:
    if not window.clipped:
        return messages

    def shown(message: Message, index: int) -> Part:
        part, key = message.parts[index], item_key(message, index)
        if (limit := window.clipped.get(key)) is not None:
            part = _clipped(part, limit)
        if part.type == "tool-call" and (limit := window.clipped.get(f"{key}/args")) is not None:
            args = {"clipped": clip(to_json(part.args).decode(), limit)}
            part = part.model_copy(update={"args": args, "state": None})
        return part

    return [m.with_parts([shown(m, at) for at in range(len(m.parts))]) for m in messages]


def clip(text: str, limit: int, *, is_whole: bool = True) -> str:
    """At most about `limit` characters. Of a whole text, the end is kept too."""
    if is_whole and len(text) <= limit:
        return text
    mark = "\n[Clipped to fit the model's context: the rest is not shown.]\n"
    room = max(limit - len(mark), 20)
    end = room // 4 if is_whole else 0
    return text[: room - end] + mark + text[len(text) - end :]


def _clipped(part: Part, limit: int) -> Part:
    if part.type == "text":
        return _with_text(part, clip(part.text, limit, is_whole=not part.stored))
    if part.type == "tool-call" and part.result:
        text = clip(part.result.output_text, limit, is_whole=not part.result.stored)
        return _with_text(part, text)
    return _clipped_file(part, limit) if part.type == "file" else part


def _clipped_file(part: FilePart, limit: int) -> Part:
    name = part.filename or part.media_type
    if (text := attachments.read(part).text) is None:
        return TextPart(text=f"[The attachment {name} is too large for the model's context.]")
    return TextPart(text=f"Attached file {name}:\n\n{clip(text, limit)}")


def _with_text(part: Part, text: str) -> Part:
    if isinstance(part, ToolCallPart) and part.result:
        result = part.result.model_copy(update={"output": text, "stored": None})
        return part.model_copy(update={"result": result})
    return TextPart(text=text) if part.type == "text" else part


def preface(history: History, messages: Sequence[Message], window: Window) -> list[Message]:
    """What stands for the messages that the model doesn't see: a summary, and the record."""
    has_cuts = history.cut and not messages[0].parent_call_id
    if not (window.first or has_cuts):
        return []
    start, told = start_of(messages, window.first), list[Message]()
    if summary := next((m for m in messages if m.id == window.summary), None):
        told.append(
            quotation("A summary of the earlier conversation", summary.text, summary.reply_id)
        )
    elif start:
        told.append(note("The oldest part of this conversation is left out."))
    unseen = {message.id for message in messages[:start]}

    def is_unseen(id: str) -> bool:
        if has_cuts and history.position_of(id) in history.cut:
            return True
        return any(history.step_of(each).id in unseen for each in (id, *history.ancestors(id)))

    # Any call that is still open is listed too, so that the model doesn't make it again.
    calls = map(history.call, filter(is_unseen, {**history.gated, **history.open_calls}))
    if listed := [call for call in calls if call.has_begun or call.part.result is None]:
        listed = [_as_recorded(call, window) for call in listed] if window.withheld else listed
        record = record_of(listed, recorded_in(window), with_results=window.recorded is None)
        told.append(note(record))
    return told


def recorded_in(window: Window) -> int:
    return RECORDED_IN_FULL if window.recorded is None else window.recorded


def _as_recorded(call: Call, window: Window) -> Call:
    """What the provider has refused stays out of the record too."""
    index = next(at for at, part in enumerate(call.step.parts) if part is call.part)
    key, part = item_key(call.step, index), call.part
    if key in window.withheld:
        part = cast(ToolCallPart, _with_text(part, _WITHHELD))
    if f"{key}/args" in window.withheld:
        hidden = part.model_copy(update={"input": {"withheld": _WITHHELD}})
        return call._replace(part=hidden, waits=())
    return call._replace(part=part)


def with_open_calls_answered(history: History, messages: list[Message]) -> list[Message]:
    """A call from an earlier reply may still wait, and providers refuse one that has no result."""

    def answered(part: Part) -> Part:
        if part.type != "tool-call" or part.result:
            return part
        wait = history.call(part.id).pending
        told = (
            f"This call is still waiting {wait.waits_for if wait else 'for its work to end'}. You "
            "will be told when it ends. Do not make it again."
        )
        return part.model_copy(update={"result": ToolResult(status="ok", output=told)})

    steps = {history.step_of(id).id for id in history.open_calls}
    return [m.with_parts([*map(answered, m.parts)]) if m.id in steps else m for m in messages]
