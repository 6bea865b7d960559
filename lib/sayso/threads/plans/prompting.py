"""Plans for what the owner does: say something, say it again, edit and regenerate."""

import re
from contextlib import suppress

from sayso.conversation.big_values import lightened
from sayso.conversation.calls import Call
from sayso.conversation.changes import MessageAdded
from sayso.conversation.submissions import Prompt
from sayso.errors import BadRequestError, ConflictError, TooLargeError
from sayso.ids import new_id
from sayso.messages import Message, Part
from sayso.threads.plans.closing import Which, close, refuse_if_running
from sayso.threads.records import Caller, Cut, Opened, Prompted
from sayso.threads.state import Thread
from sayso.threads.write import Write

#: A cold instance folds all of a journal, which takes several times its size in memory.
MAX_THREAD_BYTES = 10_000_000
MAX_VALUE_BYTES = 500_000_000


def note_caller(write: Write, caller: Caller) -> None:
    if caller != write.thread.caller:
        write.add(caller)


def is_repeat(thread: Thread, sent: Prompt) -> bool:
    """Whether this request has already begun a reply."""
    if sent.message.id not in thread.replies:
        return False
    history = thread.history
    if sent.must_be_new:
        raise ConflictError("Another request has taken this message's id.", code="taken")
    if not sent.regenerate:
        stored = history.all[thread.prompts[sent.message.id]]
        return not sent.may_edit or lightened(stored, {}).parts == lightened(sent.message, {}).parts
    if sent.replaces is None and thread.is_reporting:
        raise _stale()
    if sent.replaces in thread.reports.values():
        raise ConflictError("This reply answers no message, so it can't be regenerated.")
    since = history.all[thread.prompts[sent.message.id] + 1 :]
    if sent.replaces is None and any(
        m.id in thread.prompts and m.id in thread.replies for m in since
    ):
        raise _stale()  # "The last answer", from a client that hasn't seen the last.
    return not history.cut.isdisjoint(history.positions_of(sent.replaces))


def begin_reply(write: Write, thread_id: str, sent: Prompt) -> None:
    message, edited = sent.message, sent.instead_of or sent.message.id
    at = write.thread.prompts.get(edited)
    if at in write.thread.history.cut or (at is None and sent.instead_of):
        raise _stale()
    if message.id in write.thread.prompts and not sent.may_edit:
        raise _stale()
    if write.thread.id is None:
        write.add(Opened(thread_id=thread_id))
    refuse_if_running(write)
    _refuse_if_full(write.thread)
    if at is None:
        close(write, "the user sent a new message", _superseded(write.thread))
    else:
        history = write.thread.history
        cause = "the user went back to a message"
        close(write, cause, lambda id: history.position_of(history.root_of(id)) >= at)
        message = history.all[at] if sent.regenerate else message
        write.add(Cut(message_id=edited))
    write.add(*(MessageAdded(message=each) for each in sent.earlier))
    write.add(Prompted(message=message, reply_id=new_id("msg")))


def _stale() -> ConflictError:
    return ConflictError("This thread has changed elsewhere. Reload it first.", code="stale")


def _superseded(thread: Thread) -> Which:
    """What a new message closes of the last reply. A call that waits on others stays open.

    So does the whole of a sub-agent with such a call, but for what it asks of the owner.
    """
    history = thread.history
    calls = [history.call(id) for id in history.open_calls if thread.is_in_last_reply(id)]
    waits = [wait for wait in thread.undecided() if thread.is_in_last_reply(wait.hook_id)]
    with_others = [
        call.id for call in calls if call.survives_a_new_message and not _is_decided(thread, call)
    ]
    for wait in (wait for wait in waits if wait.needs_others and wait.tool_call_id is None):
        if not history.ancestors(wait.hook_id):
            # The loop that asked can't be resumed once another reply has begun.
            raise ConflictError(
                "The agent is waiting for someone else's answer. Wait for it, or use Stop to "
                "withdraw the question.",
                code="awaiting_approval",
            )
        with_others.append(wait.hook_id)
    spared = set(map(history.root_of, with_others))
    own = {id for w in waits if not w.needs_others for id in (w.hook_id, w.tool_call_id)}
    return lambda id: (
        thread.is_in_last_reply(id) and (id in own or history.root_of(id) not in spared)
    )


def _is_decided(thread: Thread, call: Call) -> bool:
    """A verdict that no run has taken in ends it, and no sub-agent has to hear of that."""
    decided = call._replace(waits=tuple(map(thread.as_decided, call.waits)))
    return decided.settled_result is not None and not call.step.parent_call_id


def with_files_in_place(thread: Thread, message: Message) -> Message:
    """On an edit or a regenerate, a client posts back the links that it was given for files."""

    def resolved(part: Part) -> Part:
        if part.type != "file" or not part.url.startswith("/"):
            return part
        if found := re.search(r"/files/(\d{1,9})-(\d{1,9})(\?.*)?$", part.url):
            with suppress(IndexError):
                if (file := thread.history.all[int(found[1])].parts[int(found[2])]).type == "file":
                    return file
        raise BadRequestError("A file's link names no file of this thread. Attach the file again.")

    return message.with_parts([resolved(part) for part in message.parts])


def _refuse_if_full(thread: Thread) -> None:
    if thread.size > MAX_THREAD_BYTES or thread.value_bytes > MAX_VALUE_BYTES:
        raise TooLargeError(
            f"This thread is full: it holds up to {MAX_THREAD_BYTES // 10**6} MB of conversation, "
            f"and {MAX_VALUE_BYTES // 10**6} MB of attachments and big results. Start a new one. "
            "This one can still be read, decided on and deleted.",
            code="thread_full",
        )
