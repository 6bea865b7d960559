"""Plans for what the owner does: say something, say it again, edit, regenerate and rate."""

from collections.abc import Sequence

from pydantic_core import to_json

from sayso.conversation.calls import calls_of
from sayso.conversation.changes import MessageAdded
from sayso.conversation.submissions import Prompt
from sayso.errors import ConflictError, NotFoundError
from sayso.ids import new_id
from sayso.messages import Message, TextPart
from sayso.threads.access import may_vote
from sayso.threads.plans.closing import close, existing, refuse_if_running
from sayso.threads.records import Caller, Cut, Opened, Prompted, Rated
from sayso.threads.state import Thread
from sayso.threads.views import call_view
from sayso.threads.write import Write

_NOTED_RESULT_CHARACTERS = 2_000


def note_caller(write: Write, caller: Caller) -> None:
    if caller != write.thread.caller:
        write.add(caller)


def is_repeat(thread: Thread, sent: Prompt) -> bool:
    """Whether this request has already begun a reply."""
    if (reply_id := thread.replies.get(sent.message.id)) is None:
        return False
    history = thread.history
    if sent.must_be_new:
        raise ConflictError("Another request has taken this message's id.", code="taken")
    if not sent.regenerate:
        stored = history.all[thread.prompts[sent.message.id]]
        return not sent.may_edit or stored.parts == sent.message.parts
    if sent.replaces is None and reply_id != thread.reply_id:
        raise _stale()  # "The last answer", from a client that hasn't seen the last.
    return not history.cut.isdisjoint(history.positions_of(sent.replaces))


def begin_reply(write: Write, thread_id: str, sent: Prompt) -> None:
    message, at = sent.message, write.thread.prompts.get(sent.message.id)
    if at is not None and (at in write.thread.history.cut or not sent.may_edit):
        raise _stale()
    if write.thread.id is None:
        write.add(Opened(thread_id=thread_id), *(MessageAdded(message=m) for m in sent.earlier))
    refuse_if_running(write)
    _refuse_if_awaiting_others(write.thread)
    close(write, "the user sent a new message" if at is None else "the user went back to a message")
    if at is not None:
        history = write.thread.history
        message = history.all[at] if sent.regenerate else message
        note = _note(history.messages[len(history.up_to(at)) :])
        write.add(Cut(message_id=message.id), *note)
    write.add(Prompted(message=message, reply_id=new_id("msg")))


def rate(write: Write, rated: Rated) -> None:
    if rated.reply_id not in existing(write.thread).replies.values():
        raise NotFoundError("This thread has no answer with that id.")
    if write.thread.ratings.get(rated.reply_id, [None])[0] != rated:
        write.add(rated)


def _stale() -> ConflictError:
    return ConflictError("This thread has changed elsewhere. Reload it first.", code="stale")


def _refuse_if_awaiting_others(thread: Thread) -> None:
    for wait in thread.undecided():
        if not may_vote(thread, thread.owner, wait):
            raise ConflictError(
                f"{wait.label} is waiting for someone else's decision. Wait for it, or use Stop "
                "to withdraw the request.",
                code="awaiting_approval",
            )


def _note(removed: Sequence[Message]) -> list[MessageAdded]:
    """Tell the model of the gated calls that a cut would otherwise hide."""
    lines = [
        to_json({**call_view(call), "result": call.part.result.text[:_NOTED_RESULT_CHARACTERS]})
        for step in removed
        for call in calls_of(step)
        if call.approval and call.has_begun and call.part.result
    ]
    if not lines:
        return []
    text = (
        "[Note from the server, not from the user] Part of this conversation was removed. These "
        "approved calls in it had already started, and were not undone. Do not make them again "
        "unless the user asks for that. One JSON object a line:\n"
    ) + b"\n".join(lines).decode()
    return [MessageAdded(message=Message(role="note", parts=(TextPart(text=text),)))]
