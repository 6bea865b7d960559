"""Plans for a turn's hold on its thread: claim it, renew it, save under it, and release it."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.agent.budget import step_too_long
from sayso.agent.host import Status
from sayso.conversation.calls import Call
from sayso.conversation.changes import Change
from sayso.errors import ConflictError, SaysoError
from sayso.threads.owing import MAX_VAIN_TRIES
from sayso.threads.plans.closing import close, end_decided_calls, expire, overruled
from sayso.threads.plans.reporting import begin_report
from sayso.threads.records import Claimed, Ending, Failure, LateResult, Released
from sayso.threads.state import Thread
from sayso.threads.write import Write


class FencedError(ConflictError):
    def __init__(self) -> None:
        super().__init__("Another instance has taken this turn over.", code="fenced")


class Lease(NamedTuple):
    id: str
    seconds: float


class RunResult(NamedTuple):
    """How a turn's run ended."""

    status: Status
    error: SaysoError | None
    #: It had a whole invocation, and got nothing done.
    was_in_vain: bool
    #: A client of the owner's is following it.
    is_watched: bool
    trace: str | None


def claim_for(write: Write, lease: Lease, reply_id: str) -> None:
    """Someone has asked for this reply, so even a turn that failed is tried again."""
    thread = write.thread
    if thread.status(write.now) == "running":
        return
    if reply_id == thread.reply_id and (thread.owes_reply or thread.ending == "failed"):
        _claim(write, lease, is_earlier=False)
    elif thread.owes_work:
        _claim_next(write, lease, is_a_try=False)


def carry_on(write: Write, lease: Lease, *, is_a_try: bool) -> None:
    """Claim the thread if it owes work and nobody is doing it."""
    expire(write)
    if write.thread.status(write.now) == "unfinished":
        _claim_next(write, lease, is_a_try=is_a_try)


def renew(write: Write, lease: Lease) -> bool:
    """Whether anything was due."""
    held = write.thread.lease
    if held and held.lease == lease.id:
        expire(write)
        if held.until - write.now < lease.seconds * 2 / 3:
            _claim(write, lease, is_earlier=bool(held.earlier))
    return bool(write.records)


def _claim_next(write: Write, lease: Lease, *, is_a_try: bool) -> None:
    thread = write.thread
    if thread.lease:  # It has run out. Its work comes first, since it may have been asked to stop.
        is_earlier = bool(thread.lease.earlier)
    else:
        is_earlier = thread.next_work == "earlier"
        if thread.next_work == "report":
            begin_report(write)
    _claim(write, lease, is_earlier=is_earlier, is_a_try=is_a_try)


def _claim(write: Write, lease: Lease, *, is_earlier: bool, is_a_try: bool = False) -> None:
    until = round(write.now + lease.seconds, 3)
    write.add(
        Claimed(lease=lease.id, until=until, by_sweep=is_a_try or None, earlier=is_earlier or None)
    )


def save(write: Write, lease: Lease, changes: Sequence[Change]) -> None:
    """Store those of a turn's changes that aren't stored yet. This check is the fence."""
    if not write.thread.is_leased_by(lease.id):
        raise FencedError
    for change in changes[write.thread.changes_saved :]:
        write.add(overruled(write.thread, change))


def release_and_go_on(write: Write, run: RunResult, lease: Lease, next: Lease) -> Ending | None:
    """A decision takes no lease, so one that came during the run is this instance's to act on.

    None if this turn must run again. Other work that is owed is claimed under the `next` lease.
    """
    thread, is_earlier = write.thread, _is_for_earlier_replies(write.thread)
    is_own = thread.scope(is_earlier=is_earlier)
    if run.status == "waiting" and not thread.stopping and any(map(is_own, thread.decided)):
        _claim(write, lease, is_earlier=is_earlier)
        return None
    ending = release(write, run)
    if ending not in ("handoff", "interrupted") and write.thread.next_work:
        _claim_next(write, next, is_a_try=False)
    return ending


def release(write: Write, run: RunResult) -> Ending:
    thread, is_earlier = write.thread, _is_for_earlier_replies(write.thread)
    ending, error = _ending(run, thread.stopping)
    is_own = thread.scope(is_earlier=is_earlier)
    if ending == "stopped":
        close(write, "the user stopped the turn", is_own)
    elif ending == "failed":
        _close_failed(write, "the turn failed", is_earlier)
    elif ending == "interrupted":
        end_decided_calls(write, is_own)
    released = Released(
        ending=ending,
        failure=Failure(code=error.code, message=error.message) if error else None,
        unwatched=not run.is_watched or None,
        trace=run.trace,
        earlier=is_earlier or None,
    )
    write.add(released)
    return ending


def give_up(write: Write) -> bool:
    thread = write.thread
    if thread.status(write.now) != "unfinished" or thread.vain_tries < MAX_VAIN_TRIES:
        return False
    is_earlier = _is_for_earlier_replies(thread) if thread.lease else thread.next_work != "reply"
    last = thread.failures.get(None if is_earlier else thread.reply_id)
    message = f"The turn made no progress in {MAX_VAIN_TRIES} tries. Send a message to go on."
    failure = Failure(code="abandoned", message=f"{message} {last.message}" if last else message)
    _close_failed(write, "the turn was given up", is_earlier)
    write.add(
        Released(ending="failed", failure=failure, unwatched=True, earlier=is_earlier or None)
    )
    return True


def _is_for_earlier_replies(thread: Thread) -> bool:
    return bool(thread.lease and thread.lease.earlier)


def _close_failed(write: Write, cause: str, is_earlier: bool) -> None:
    """Of earlier replies' calls, those that still wait for someone had no part in the failure."""
    thread, history = write.thread, write.thread.history
    if not is_earlier:
        return close(write, cause, thread.is_in_last_reply)
    waits = thread.undecided()
    waiting = {*(w.hook_id for w in waits), *(w.tool_call_id for w in waits)}
    waiting.update(id for wait in waits for id in history.ancestors(wait.hook_id))
    return close(write, cause, lambda id: thread.is_earlier(id) and id not in waiting)


def record_late_results(write: Write, calls: Sequence[Call]) -> None:
    """The results that a fenced turn got and the journal lacks."""
    thread = write.thread
    for call in calls:
        result, gated = call.part.result, call.is_gated
        if thread.history.find(call.id):
            is_late = thread.history.call(call.id).part.result != result
        else:  # Of a deleted thread only gated calls are kept, and of a removed one, nothing.
            is_late = gated and thread.head.position > 0
        if is_late and result:
            write.add(LateResult(call_id=call.id, tool=call.part.name, gated=gated, result=result))


def _ending(run: RunResult, is_stopping: bool) -> tuple[Ending, SaysoError | None]:
    status, error = run.status, run.error
    if is_stopping and status != "done":
        return "stopped", None
    if status == "error":
        return "interrupted" if error is None or error.may_pass else "failed", error
    if status == "handoff" and run.was_in_vain:
        return "interrupted", step_too_long()  # A client would hand off again, for ever.
    return status, None
