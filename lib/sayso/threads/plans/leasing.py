"""Plans for a turn's hold on its thread: claim it, renew it, save under it, and release it."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.agent.budget import step_too_long
from sayso.agent.host import Status
from sayso.conversation.calls import Call
from sayso.conversation.changes import Change
from sayso.errors import CannotRunError, ConflictError, SaysoError
from sayso.threads.plans.closing import close, end_decided_calls, expire
from sayso.threads.records import Claimed, Ending, Failure, LateResult, Released
from sayso.threads.write import Write

MAX_VAIN_TRIES = 3


class FencedError(ConflictError):
    def __init__(self) -> None:
        super().__init__("Another instance has taken this turn over.", code="fenced")


class Lease(NamedTuple):
    id: str
    seconds: float


class Report(NamedTuple):
    """How a turn's run ended."""

    status: Status
    error: SaysoError | None
    #: It had a whole invocation, and got nothing done.
    was_in_vain: bool
    #: A client of the owner's is following it.
    is_watched: bool
    trace: str | None


def claim(write: Write, lease: Lease, *, is_a_try: bool = False) -> None:
    until = round(write.now + lease.seconds, 3)
    write.add(Claimed(lease=lease.id, until=until, by_sweep=is_a_try or None))


def claim_for(write: Write, lease: Lease, reply_id: str) -> None:
    """Someone has asked for this reply, so even a turn that failed is tried again."""
    thread = write.thread
    is_owed = thread.status(write.now) == "unfinished" or thread.ending == "failed"
    if is_owed and reply_id == thread.reply_id:
        claim(write, lease)


def carry_on(write: Write, lease: Lease, *, is_a_try: bool) -> None:
    """Claim the thread if it owes work and nobody is doing it."""
    expire(write)
    if write.thread.status(write.now) == "unfinished":
        claim(write, lease, is_a_try=is_a_try)


def renew(write: Write, lease: Lease) -> None:
    held = write.thread.lease
    if held and held.lease == lease.id:
        expire(write)
        if held.until - write.now < lease.seconds * 2 / 3:
            claim(write, lease)


def save(write: Write, lease: Lease, changes: Sequence[Change]) -> None:
    """Store those of a turn's changes that aren't stored yet. This check is the fence."""
    if not write.thread.is_leased_by(lease.id):
        raise FencedError
    write.add(*changes[write.thread.changes_saved :])


def release_unless_decided(write: Write, lease: Lease, report: Report) -> Ending | None:
    """A decision takes no lease, so one that came during the run is this turn's to act on."""
    if report.status == "waiting" and not write.thread.stopping and write.thread.verdicts():
        claim(write, lease)
        return None
    return release(write, report)


def release(write: Write, report: Report) -> Ending:
    ending, error = _ending(report, write.thread.stopping)
    if ending in ("stopped", "failed"):
        close(write, "the user stopped the turn" if ending == "stopped" else "the turn failed")
    elif ending == "interrupted":
        end_decided_calls(write)
    failure = Failure(code=error.code, message=error.message) if error else None
    unwatched = not report.is_watched or None
    write.add(Released(ending=ending, failure=failure, unwatched=unwatched, trace=report.trace))
    return ending


def give_up(write: Write) -> bool:
    thread = write.thread
    if thread.status(write.now) != "unfinished" or thread.vain_tries < MAX_VAIN_TRIES:
        return False
    last = thread.failures.get(thread.reply_id)
    message = f"The turn made no progress in {MAX_VAIN_TRIES} tries. Send a message to go on."
    failure = Failure(code="abandoned", message=f"{message} {last.message}" if last else message)
    close(write, "the turn was given up")
    write.add(Released(ending="failed", failure=failure, unwatched=True))
    return True


def record_late_results(write: Write, calls: Sequence[Call]) -> None:
    """The results that a fenced turn got and the journal lacks."""
    thread = write.thread
    for call in calls:
        result, gated = call.part.result, call.approval is not None
        if thread.history.find(call.id):
            is_late = thread.history.call(call.id).part.result != result
        else:  # Of a deleted thread only gated calls are kept, and of a removed one, nothing.
            is_late = gated and thread.head.position > 0
        if is_late and result:
            write.add(LateResult(call_id=call.id, tool=call.part.name, gated=gated, result=result))


def _ending(report: Report, is_stopping: bool) -> tuple[Ending, SaysoError | None]:
    status, error = report.status, report.error
    if is_stopping and status != "done":
        return "stopped", None
    if status == "error":
        may_pass = error is None or error.retryable or isinstance(error, CannotRunError)
        return "interrupted" if may_pass else "failed", error
    if status == "handoff" and report.was_in_vain:
        return "interrupted", step_too_long()  # A client would hand off again, for ever.
    return status, None
