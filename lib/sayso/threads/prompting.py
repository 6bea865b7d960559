"""Plans for what the owner does: say something, say it again, edit, regenerate and stop."""

from collections.abc import Sequence

from pydantic_core import to_json

from sayso.conversation.changes import Change, HookSettled, MessageAdded, closing
from sayso.conversation.submissions import Prompt
from sayso.errors import ConflictError, NotFoundError
from sayso.ids import new_id
from sayso.messages import Message, TextPart
from sayso.threads.records import Caller, Cut, Opened, Prompted, Record, Released, StopAsked
from sayso.threads.state import Thread
from sayso.threads.views import call_view, started_gated_calls
from sayso.threads.voting import may_vote

_NOTED_RESULT_CHARACTERS = 2_000


def no_such_thread() -> NotFoundError:
    return NotFoundError("You have no thread with this id. Send it a message to start one.")


def existing(thread: Thread) -> Thread:
    if thread.id is None:
        raise no_such_thread()
    return thread


def not_running(thread: Thread, now: float) -> None:
    if thread.status(now) == "running":
        raise ConflictError(
            "The agent is still working on this thread. Wait for it, or stop it first.", code="busy"
        )


def seen(thread: Thread, caller: Caller) -> list[Record]:
    return [] if caller == thread.caller else [caller]


def prompt(thread: Thread, thread_id: str, sent: Prompt, now: float) -> list[Record]:
    """The records that begin a new reply. None if this repeats a request that began one."""
    message, records = sent.message, list[Record]()
    at = thread.index_of(message.id)
    if at is not None:
        if _is_repeat(thread, thread.messages[at], sent):
            return []
        message = thread.messages[at] if sent.regenerate else message
    elif any(old.id == message.id for old in thread.cut):
        raise _stale()
    if thread.id is None:
        records += [Opened(thread_id=thread_id), *(MessageAdded(message=m) for m in sent.earlier)]
    not_running(thread, now)
    _not_awaiting_others(thread)
    cause = "the user sent a new message" if at is None else "the user went back to a message"
    closed = close(thread, thread.reply, cause)
    records += closed
    if at is not None:
        removed = thread.messages[at:]
        for change in closed:
            change.apply(removed)
        records += [Cut(message_id=message.id), *_note(removed)]
    return [*records, Prompted(message=message, reply_id=new_id("msg"))]


def stop(thread: Thread, now: float) -> list[Record]:
    """A running turn is asked to stop, and closes its own calls. Anything else is closed here."""
    status = existing(thread).status(now)
    if status == "running":
        return [] if thread.stopping else [StopAsked()]
    if status == "idle":
        return []
    closed = close(thread, thread.reply, "the user stopped the turn")
    return [StopAsked(), *closed, Released(ending="stopped")]


def close(thread: Thread, reply: Sequence[Message], cause: str) -> list[Change]:
    """Close what is open in a reply, after taking in the decisions that were not acted on."""
    messages = list(reply)
    settled: list[Change] = [
        HookSettled(hook_id=id, resolution=ballot.verdict.resolution)
        for id, ballot in thread.decided(reply).items()
        if ballot.verdict
    ]
    for change in settled:
        change.apply(messages)
    return [*settled, *closing(messages, cause)]


def _is_repeat(thread: Thread, stored: Message, sent: Prompt) -> bool:
    if not sent.regenerate:
        return not sent.may_edit or stored.parts == sent.message.parts
    reply_id = thread.replies[stored.id]
    if sent.replaces is None and reply_id != thread.reply_id:
        raise _stale()  # "The last answer", from a client that hasn't seen the last.
    return sent.replaces is not None and any(m.reply_id == sent.replaces for m in thread.cut)


def _stale() -> ConflictError:
    return ConflictError("This thread has changed elsewhere. Reload it first.", code="stale")


def _not_awaiting_others(thread: Thread) -> None:
    for hook in thread.undecided():
        if not may_vote(thread, thread.owner, hook):
            raise ConflictError(
                f"{hook.label} is waiting for someone else's decision. Wait for it, or use Stop "
                "to withdraw the request.",
                code="awaiting_approval",
            )


def _note(removed: Sequence[Message]) -> list[Record]:
    """Tell the model of the gated calls that a cut would otherwise hide."""
    lines = [
        to_json({**call_view(step, call), "result": call.result.text[:_NOTED_RESULT_CHARACTERS]})
        for step in removed
        for call in started_gated_calls(step)
        if call.result
    ]
    if not lines:
        return []
    text = (
        "[Note from the server, not from the user] Part of this conversation was removed. These "
        "approved calls in it had already started, and were not undone. Do not make them again "
        "unless the user asks for that. One JSON object a line:\n"
    ) + b"\n".join(lines).decode()
    return [MessageAdded(message=Message(role="note", parts=(TextPart(text=text),)))]
