"""Plans for decisions. A vote never needs the lease, and a verdict is final."""

from pydantic_core import to_json

from sayso.agent.asking import may_decide
from sayso.conversation.submissions import ClientResult, Decision
from sayso.errors import BadRequestError, ConflictError, ForbiddenError, NotFoundError
from sayso.messages import Hook
from sayso.principal import Principal
from sayso.schemas import check_schema
from sayso.threads.keys import split_approval_id
from sayso.threads.records import Expired, Record, Voted
from sayso.threads.state import Ballot, Thread, Verdict
from sayso.threads.views import status_of

MAX_REASON_LENGTH = 4_000


def no_such_approval() -> NotFoundError:
    return NotFoundError("There is no such approval for you. Check the id, and who is signed in.")


def find_hook(thread: Thread, person: Principal, approval_id: str) -> Hook:
    """The hook, if this person may know of it."""
    found = thread.find(split_approval_id(approval_id)[0])
    hook = found[1] if found else None
    if not isinstance(hook, Hook) or hook.kind == "client" or person.tenant != thread.owner.tenant:
        raise no_such_approval()
    is_owner = person.identity == thread.owner.identity
    if not (is_owner or person.holds("admin") or may_decide(person, hook, thread.owner)):
        raise no_such_approval()
    return hook


def may_edit(thread: Thread, person: Principal, hook: Hook) -> bool:
    has_standing = hook.kind == "approval" and person.holds(hook.role or "reviewer")
    return has_standing and may_decide(person, hook, thread.owner)


def may_vote(thread: Thread, person: Principal, hook: Hook) -> bool:
    ballot = thread.ballot(hook)
    is_open = hook.status == "pending" and not ballot.verdict
    return is_open and may_decide(person, hook, thread.owner) and not ballot.vote_of(person)


def expirations(thread: Thread, now: float) -> list[Record]:
    """Expiry is a record like a vote, so whichever is appended first is the one outcome."""
    due = [hook for hook in thread.undecided() if hook.has_expired(now)]
    return [Expired(hook_id=hook.hook_id) for hook in due]


def vote(thread: Thread, person: Principal, decision: Decision, now: float) -> list[Record]:
    """The vote to record, or nothing if it repeats one. Any edit in it has been validated."""
    hook = find_hook(thread, person, decision.approval_id)
    _check_shape(hook, decision)
    if not may_decide(person, hook, thread.owner):
        raise ForbiddenError(
            f"This needs a decision by someone with the role {hook.role!r}, other than the person "
            "who asked. It stays open; Stop withdraws it."
        )
    ballot = thread.ballot(hook)
    is_edit = bool(decision.granted) and decision.input not in (None, thread.current_input(hook))
    if _repeats(hook, ballot, person, decision) and not is_edit:
        return []
    is_expired = hook.has_expired(now)
    if not may_vote(thread, person, hook) or is_expired or thread.stopping:
        raise _closed(thread, hook, is_expired)
    is_stale = split_approval_id(decision.approval_id)[1] != ballot.revision
    if decision.granted and is_stale and (is_edit or decision.input is None):
        raise ConflictError(
            "The arguments have been edited since you saw them. Read the approval again, and "
            "decide under its new id.",
            code="edited",
        )
    if is_edit and not may_edit(thread, person, hook):
        raise ForbiddenError("Only a reviewer may edit the arguments. Approve them, or deny.")
    if hook.kind == "question":
        check_schema("Invalid answer", decision.data, hook.payload_schema or {})
        return [Voted(hook_id=hook.hook_id, by=_signature(person), data=decision.data)]
    cast = Voted(
        hook_id=hook.hook_id,
        by=_signature(person),
        granted=decision.granted,
        reason=(decision.reason or "").strip() or None,
        input=decision.input if is_edit else None,
    )
    return [cast]


def client_results(thread: Thread, posted: list[ClientResult]) -> list[Record]:
    """Only a call that waits for the client can get its result from there."""
    waiting = {hook.tool_call_id: hook for hook in thread.undecided() if hook.kind == "client"}
    records: list[Record] = []
    for call_id, result in posted:
        if (hook := waiting.pop(call_id, None)) and not thread.stopping:
            data = {**result.model_dump(exclude_none=True), "size": len(to_json(result.output))}
            records.append(Voted(hook_id=hook.hook_id, by=_signature(thread.owner), data=data))
    return records


def _check_shape(hook: Hook, decision: Decision) -> None:
    if hook.kind == "approval" and not isinstance(decision.granted, bool):
        raise BadRequestError("An approval is decided with `granted`: true or false.")
    if hook.kind == "question" and decision.data is None:
        raise BadRequestError("A question is answered with `data`, which must fit its `schema`.")
    if len(decision.reason or "") > MAX_REASON_LENGTH:
        raise BadRequestError(f"`reason` is at most {MAX_REASON_LENGTH:,} characters.")


def _repeats(hook: Hook, ballot: Ballot, person: Principal, decision: Decision) -> bool:
    if hook.kind == "question":
        return ballot.verdict == Verdict("answered", decision.data)
    if own := ballot.vote_of(person):
        return own.granted == decision.granted
    same = "approved" if decision.granted else "denied"
    return ballot.verdict is not None and ballot.verdict.status == same


def _closed(thread: Thread, hook: Hook, is_expired: bool) -> ConflictError:
    status = status_of(thread, hook)
    if status == "expired" or (status == "pending" and is_expired):
        return ConflictError("This approval has expired. Ask the agent again.", code="expired")
    if status == "superseded" or (status == "pending" and thread.stopping):
        return ConflictError("This request was withdrawn. Ask the agent again.", code="superseded")
    done = "You have already voted on this" if status == "pending" else f"This was already {status}"
    return ConflictError(f"{done}, and a decision is final.", code="already_decided")


def _signature(person: Principal) -> Principal:
    """A voter's attributes are not this thread's business."""
    return person.model_copy(update={"attrs": {}}) if person.attrs else person
