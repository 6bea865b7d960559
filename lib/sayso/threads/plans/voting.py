"""Plans for decisions. A vote never needs the lease, and a verdict is final."""

import sys
from collections.abc import Sequence

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from sayso.conversation.big_values import taken_out
from sayso.conversation.submissions import ClientResult, Decision
from sayso.data import invalid, same
from sayso.errors import BadRequestError, ConflictError, ForbiddenError, SaysoError
from sayso.messages import ApprovalWait, QuestionWait, Wait
from sayso.principal import Principal
from sayso.threads.access import find_wait, may_edit, may_vote
from sayso.threads.ballots import Ballot
from sayso.threads.keys import split_approval_id
from sayso.threads.records import Voted
from sayso.threads.state import Thread
from sayso.threads.views import status_of
from sayso.threads.write import Write

MAX_REASON_LENGTH = 4_000


def vote(
    write: Write, person: Principal, decision: Decision, refusal: SaysoError | None = None
) -> None:
    """Record a decision, unless it repeats one. Any edit in it has been validated."""
    thread = write.thread
    wait = find_wait(thread, person, decision.approval_id)
    _check_shape(wait, decision)
    if decision.remember:
        _check_may_remember(wait, person, decision)
    if not wait.may_settle(person, thread.owner):
        who = "staff" if person.is_guest else f"someone with the role {wait.role!r}"
        raise ForbiddenError(
            f"This needs a decision by {who}, other than the person who asked. It stays open; "
            "Stop withdraws it."
        )
    ballot, edits = thread.ballot(wait), is_edit(thread, wait, decision)
    if _repeats(ballot, person, decision) and not edits:
        return
    if not may_vote(thread, person, wait) or thread.is_being_stopped(wait):
        raise _closed(thread, wait)
    is_stale = split_approval_id(decision.approval_id)[1] != ballot.revision
    if decision.granted and is_stale and (edits or decision.input is None):
        raise ConflictError(
            "The arguments have been edited since you saw them. Read the approval again, and "
            "decide under its new id.",
            code="edited",
        )
    if edits and not may_edit(thread, person, wait):
        raise ForbiddenError("Only a reviewer may edit the arguments. Approve them, or deny.")
    if refusal:
        raise refusal
    if isinstance(wait, QuestionWait):
        answer = wait.accept(decision.data, thread.owner)
        _check_with_its_model(wait, answer)
        write.add(Voted(hook_id=wait.hook_id, by=_signature(person), data=answer))
        return
    cast = Voted(
        hook_id=wait.hook_id,
        by=_signature(person),
        granted=decision.granted,
        reason=(decision.reason or "").strip() or None,
        input=decision.input if edits else None,
        details=decision.details if edits else None,
        remember=decision.remember or None,
    )
    write.add(cast)


def is_edit(thread: Thread, wait: Wait, decision: Decision) -> bool:
    has_input = bool(decision.granted) and decision.input is not None
    return has_input and not same(decision.input, thread.as_decided(wait).input)


def take_client_results(write: Write, posted: Sequence[ClientResult]) -> None:
    """Only a call that waits for the client can get its result from there."""
    thread = write.thread
    waiting = {wait.tool_call_id: wait for wait in thread.undecided() if wait.kind == "client"}
    for call_id, result in posted:
        if (wait := waiting.pop(call_id, None)) and not thread.is_being_stopped(wait):
            sized = result.model_copy(update={"size": len(to_json(result.output))})
            data = taken_out(sized, write.values).model_dump(exclude_none=True)
            write.add(Voted(hook_id=wait.hook_id, by=_signature(thread.owner), data=data))


def _check_shape(wait: Wait, decision: Decision) -> None:
    if wait.kind == "approval" and not isinstance(decision.granted, bool):
        raise BadRequestError("An approval is decided with `granted`: true or false.")
    if wait.kind == "question" and decision.data is None:
        raise BadRequestError("A question is answered with `data`, which must fit its `schema`.")
    unused = ("data",) if wait.kind == "approval" else ("granted", "input", "reason")
    if given := [f"`{name}`" for name in unused if getattr(decision, name) is not None]:
        raise BadRequestError(
            f"This {wait.kind} takes no {' or '.join(given)}. Nothing was decided."
        )
    if len(decision.reason or "") > MAX_REASON_LENGTH:
        raise BadRequestError(f"`reason` is at most {MAX_REASON_LENGTH:,} characters.")


def _check_may_remember(wait: Wait, person: Principal, decision: Decision) -> None:
    if not (isinstance(wait, ApprovalWait) and wait.remember and decision.granted):
        raise BadRequestError(
            "`remember` goes with a yes to an approval that offers it. Nothing was decided."
        )
    if person.is_guest:
        raise ForbiddenError("A guest can't allow more calls like this one. Nothing was decided.")


def _check_with_its_model(wait: QuestionWait, answer: object) -> None:
    """If its model can be found by name. Otherwise the tool finds out, and asks again."""
    module, _, name = (wait.payload_name or "").partition(":")
    model = getattr(sys.modules.get(module), name, None)
    if isinstance(model, type) and issubclass(model, BaseModel):
        try:
            model.model_validate(answer, strict=False)
        except ValidationError as error:
            raise invalid(f"Invalid answer to {wait.label}", error) from None
        except Exception:  # Its validators may need what only the running tool has.
            return


def _repeats(ballot: Ballot, person: Principal, decision: Decision) -> bool:
    verdict = ballot.verdict
    if verdict and verdict.status == "answered":
        return same(verdict.settlement.resolution, decision.data)
    if own := ballot.vote_of(person):
        return own.cast.granted == decision.granted and bool(own.cast.remember) >= decision.remember
    return verdict is not None and verdict.status == ("approved" if decision.granted else "denied")


def _closed(thread: Thread, wait: Wait) -> ConflictError:
    status = status_of(thread, wait)
    if status == "expired":
        return ConflictError("This approval has expired. Ask the agent again.", code="expired")
    if status == "superseded" or (status == "pending" and thread.is_being_stopped(wait)):
        return ConflictError("This request was withdrawn. Ask the agent again.", code="superseded")
    done = "You have already voted on this" if status == "pending" else f"This was already {status}"
    return ConflictError(f"{done}, and a decision is final.", code="already_decided")


def _signature(person: Principal) -> Principal:
    """A voter's attributes are not stored in someone else's thread."""
    return person.model_copy(update={"attrs": {}}) if person.attrs else person
