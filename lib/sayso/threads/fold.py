"""Every transition of a thread's state: what each record does to it. See `apply`."""

from sayso.conversation import changes
from sayso.messages import Message, Settlement
from sayso.stores.base import Head
from sayso.threads import records
from sayso.threads.ballots import NO_VOTES, Ballot, Verdict, Vote
from sayso.threads.marks import MARKS_A_WRITE, Spent, marks_of
from sayso.threads.notice_causes import notice_of
from sayso.threads.records import Batch, OwedNotice, Record
from sayso.threads.state import USE_SECONDS, Thread


def batch_into(thread: Thread, position: int, batch: Batch, size: int) -> None:
    begin_batch(thread, position, batch)
    for index, record in enumerate(batch.records):
        apply(thread, record, batch, index)
    end_batch(thread, batch, size)


def begin_batch(thread: Thread, position: int, batch: Batch) -> None:
    thread.head, thread.format, thread.tombstone = Head(position, batch.token), batch.format, None


def end_batch(thread: Thread, batch: Batch, size: int) -> None:
    thread.size += size
    thread.value_bytes += batch.value_bytes or 0
    if thread.last_owner is None or (thread.tombstone and thread.tombstone.whole):
        return
    for mark in marks_of(thread.head.position, batch, thread.history):
        thread.marks.append(mark)
        if mark.usage:
            thread.spent = thread.spent.after(mark)
    if batch.format > 1:
        thread.marked = min(len(thread.marks), thread.marked + MARKS_A_WRITE)


def apply(thread: Thread, record: Record, batch: Batch, index: int) -> None:
    at = batch.at
    match record.type:
        case "message" | "part" | "settled" | "started" | "shared" | "held" | "kept" | "ended":
            _change(thread, record)
        case "claimed":
            _claim(thread, record)
        case "released":
            _release(thread, record, at)
        case "voted" | "callback" | "expired" | "withdrawn":
            _decide(thread, record, at)
        case "revoked":
            thread.revoked |= {record.grant_id}
        case "prompted":
            _prompt(thread, record, at)
        case "opened":
            thread.id = record.thread_id
        case "caller":
            thread.caller = record
        case "cut":
            _cut(thread, thread.prompts[record.message_id])
        case "stop":
            thread.stopping = True
        case "rated":
            thread.ratings[record.reply_id] = (record, at)
        case "notified":
            thread.notices = {id: n for id, n in thread.notices.items() if id not in record.ids}
        case "delivered":
            thread.delivered.update(dict.fromkeys(record.ids, record.reply_id))
        case "deleted":
            _delete(thread, record, at)
        case "late":
            thread.late |= {record.call_id}
        case "erased" | "read" | "listed":
            pass
    if batch.notify and (
        owed := notice_of(record, thread.history, thread.ballots, thread.reply_id)
    ):
        thread.notices[f"ntc{batch.token}{index}"] = OwedNotice(
            type=owed[0], subject=owed[1], at=at
        )


def _change(thread: Thread, change: changes.Change) -> None:
    if change.type == "message":
        _note_position(thread, change.message)
    change.apply(thread.history)
    thread.changes_saved += 1
    if changes.is_progress(change):
        thread.vain_tries = 0
    if change.type == "settled":
        thread.decided.pop(change.hook_id, None)
        # A new message closed it, and its sub-agent has yet to hear of that.
        thread.owes_earlier |= not thread.lease and bool(thread.history.ancestors(change.hook_id))
    elif change.type == "part" and change.part.type == "hook":
        _note_verdict(thread, change.part.hook_id)
    elif change.type == "ended" and _is_to_be_reported(thread, change.call_id):
        thread.unreported.append(change.call_id)


def _is_to_be_reported(thread: Thread, call_id: str) -> bool:
    """The owner needs no report of what they ended themselves."""
    if thread.stopping or thread.is_in_last_reply(call_id):
        return False
    call = thread.history.call(call_id)
    last = call.waits[-1] if call.waits and call_id not in thread.callbacks else None
    is_withdrawn = last and last.status == "cancelled" and last.hook_id in thread.ballots
    return not (is_withdrawn or call.step.parent_call_id)


def _decide(
    thread: Thread,
    record: records.Voted | records.CalledBack | records.Expired | records.Withdrawn,
    at: float,
) -> None:
    id, seen = record.hook_id, len(thread.history.all)
    ballot = thread.ballots.get(id, NO_VOTES)
    if record.type == "voted":
        ballot = ballot.with_vote(thread.history.wait(id), Vote(record, at, seen))
    elif record.type == "callback":
        thread.callbacks[record.call_id] = record.result
        result = Settlement("resolved", record.result.model_dump(exclude_none=True))
        ballot = Ballot(verdict=Verdict("answered", result, seen))
        if (other := thread.history.call(record.call_id).pending) and other.hook_id != id:
            _note_verdict(thread, other.hook_id)
    elif record.type == "expired":
        ballot = ballot._replace(
            verdict=Verdict("expired", thread.history.wait(id).on_expiry(), seen)
        )
    elif record.type == "withdrawn":
        ballot = ballot.withdrawn(seen)
    thread.ballots[id] = ballot
    _note_verdict(thread, id)
    if record.type != "expired":
        _use(thread, at)
        thread.vain_tries = 0


def _note_verdict(thread: Thread, wait_id: str) -> None:
    if (wait := thread.history.pending.get(wait_id)) is None:
        return
    if wait.tool_call_id in thread.callbacks and not thread.ballot(wait).verdict:
        # Its result has come while it slept or asked, so it has no more to wait for.
        thread.ballots[wait_id] = thread.ballot(wait).withdrawn(len(thread.history.all))
    if verdict := thread.ballot(wait).verdict:
        thread.decided[wait_id] = verdict.settlement


def _claim(thread: Thread, record: records.Claimed) -> None:
    if not thread.is_leased_by(record.lease):
        thread.changes_saved = 0
        _drop_lease(thread)
    thread.lease = record
    thread.vain_tries += bool(record.by_sweep)
    thread.failures.pop(None if record.earlier else thread.reply_id, None)
    if record.earlier:
        thread.owes_earlier = True
    else:
        thread.ending = None


def _release(thread: Thread, record: records.Released, at: float) -> None:
    _drop_lease(thread)
    if thread.stopping and record.earlier and record.ending == "stopped":
        thread.unreported = []
    thread.stopping = False
    _use(thread, at)
    if record.failure:
        thread.failures[None if record.earlier else thread.reply_id] = record.failure
    if record.ending == "failed":
        thread.vain_tries = 0
    if record.earlier:
        thread.owes_earlier = record.ending in ("handoff", "interrupted")
    else:
        thread.ending, thread.unwatched = record.ending, bool(record.unwatched)
        thread.trace = record.trace or thread.trace
        if record.ending == "stopped" and thread.reply_id:
            thread.stopped |= {thread.reply_id}


def _drop_lease(thread: Thread) -> None:
    """If it has run out in the middle of the last reply, that reply is still owed."""
    if thread.lease and thread.ending is None:
        thread.ending = "handoff"
    thread.lease = None


def _prompt(thread: Thread, record: records.Prompted, at: float) -> None:
    message = record.message
    if not thread.replies:
        thread.title = _title(message)
    _note_position(thread, message)
    thread.history.add(message)
    thread.owes_earlier = bool(thread.history.open_calls) and (
        thread.owes_earlier or thread.owes_reply
    )
    thread.reply_id = thread.replies[message.id] = record.reply_id
    thread.is_reporting = message.reports is not None
    if message.reports:
        thread.reports.update(dict.fromkeys(message.reports, record.reply_id))
        thread.unreported = []
    # The new reply is owed, as after a hand-off. A lease that is still here has run out.
    thread.lease, thread.stopping, thread.ending = None, False, "handoff"
    thread.trace, thread.vain_tries, thread.prompted_at = None, 0, at
    _use(thread, at)


def _note_position(thread: Thread, message: Message) -> None:
    at = thread.prompts.get(message.id)
    is_users = message.is_prompt and not message.parent_call_id
    if is_users and (at is None or at in thread.history.cut):
        thread.prompts[message.id] = len(thread.history.all)


def _cut(thread: Thread, start: int) -> None:
    thread.history.cut_from(start)
    thread.unreported = [id for id in thread.unreported if thread.history.position_of(id) < start]
    for message in thread.history.all[start:]:
        thread.replies.pop(message.id, None)


def _delete(thread: Thread, record: records.Deleted, at: float) -> None:
    head, format = thread.head, thread.format
    Thread.__init__(thread)
    thread.head, thread.format, thread.tombstone, thread.life = head, format, record, head.token
    thread.deleted, thread.notices = record, dict(record.notices or {})
    if not record.whole:
        thread.marks, thread.marked = list(record.marks), record.marked
        thread.spent = Spent(*record.spent or ())
    _use(thread, at)


def _use(thread: Thread, at: float) -> None:
    thread.used_at = at
    if not 0 <= at - thread.used_since <= USE_SECONDS:
        thread.used_since = at


def _title(prompt: Message) -> str:
    names = (part.filename for part in prompt.parts if part.type == "file")
    text = prompt.text or next(filter(None, names), "")
    return " ".join(text[:200].split())[:80]
