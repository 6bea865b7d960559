"""Plans for what the owner does: say something, say it again, edit, regenerate and rate."""

import re
from contextlib import suppress

from sayso.conversation.big_values import lightened
from sayso.conversation.changes import MessageAdded
from sayso.conversation.submissions import Prompt
from sayso.errors import BadRequestError, ConflictError, NotFoundError, TooLargeError
from sayso.ids import new_id
from sayso.messages import Message, Part
from sayso.threads.access import may_vote
from sayso.threads.plans.closing import close, existing, refuse_if_running
from sayso.threads.records import Caller, Cut, Opened, Prompted, Rated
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
    if (reply_id := thread.replies.get(sent.message.id)) is None:
        return False
    history = thread.history
    if sent.must_be_new:
        raise ConflictError("Another request has taken this message's id.", code="taken")
    if not sent.regenerate:
        stored = history.all[thread.prompts[sent.message.id]]
        return not sent.may_edit or lightened(stored, {}).parts == lightened(sent.message, {}).parts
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
    _refuse_if_full(write.thread)
    _refuse_if_awaiting_others(write.thread)
    close(write, "the user sent a new message" if at is None else "the user went back to a message")
    if at is not None:
        message = write.thread.history.all[at] if sent.regenerate else message
        write.add(Cut(message_id=message.id))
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
