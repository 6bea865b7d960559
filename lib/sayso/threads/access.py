"""Who may know of a wait, vote on it, edit it, see what surrounds it, or act as an operator."""

from sayso.errors import ForbiddenError, NotFoundError
from sayso.messages import Message, Wait
from sayso.principal import Principal
from sayso.threads.keys import split_approval_id
from sayso.threads.state import Thread


def no_such_approval() -> NotFoundError:
    return NotFoundError("There is no such approval for you. Check the id, and who is signed in.")


def any_wait(thread: Thread, id: str) -> Wait:
    """The wait with this id, whichever edit the id was for."""
    wait = thread.history.find(split_approval_id(id)[0])
    if not isinstance(wait, Wait):
        raise no_such_approval()
    return wait


def find_wait(thread: Thread, person: Principal, id: str) -> Wait:
    """An approval or a question, if this person may know of it."""
    wait = any_wait(thread, id)
    is_involved = thread.is_owned_by(person) or thread.ballot(wait).has_heard(person)
    may_know = is_involved or wait.may_settle(person, thread.owner) or _is_admin(thread, person)
    if not (wait.asks_people and may_know):
        raise no_such_approval()
    return wait


def may_vote(thread: Thread, person: Principal, wait: Wait) -> bool:
    ballot = thread.ballot(wait)
    is_open = wait.status == "pending" and not ballot.verdict
    has_voted = any(vote.cast.by.id == person.id for vote in ballot.votes)  # Under any sign-in.
    return is_open and wait.may_settle(person, thread.owner) and not has_voted


def may_edit(thread: Thread, person: Principal, wait: Wait) -> bool:
    has_standing = wait.kind == "approval" and person.holds(wait.role or "reviewer")
    return has_standing and wait.may_settle(person, thread.owner)


def may_revoke(thread: Thread, person: Principal, wait: Wait) -> bool:
    has_made_it = thread.ballot(wait).vote_of(person) is not None
    return has_made_it or thread.is_owned_by(person) or _is_admin(thread, person)


def may_audit(thread: Thread, person: Principal, wait: Wait) -> bool:
    if _is_admin(thread, person) or thread.is_owned_by(person):
        return not person.is_guest or person.holds("admin")
    ballot = thread.ballot(wait)
    is_over = ballot.verdict is not None or wait.status != "pending"
    return ballot.has_heard(person) or (is_over and wait.may_settle(person, thread.owner))


def _is_admin(thread: Thread, person: Principal) -> bool:
    return person.holds("admin") and person.tenant == thread.owner.tenant


def sees_details(thread: Thread, person: Principal, wait: Wait) -> bool:
    """Details that were meant for a role are not for the person who asked."""
    if wait.role is None or is_decider(thread, person, wait):
        return True
    return person.holds("admin") and not thread.is_owned_by(person)


def is_decider(thread: Thread, person: Principal, wait: Wait) -> bool:
    """They may decide it, or did."""
    return wait.may_settle(person, thread.owner) or thread.ballot(wait).has_heard(person)


def seen_up_to(thread: Thread, wait: Wait, person: Principal | None) -> int:
    """How many of the thread's messages there were at this person's vote, or at the verdict."""
    ballot = thread.ballot(wait)
    if person and (vote := ballot.last_vote_of(person)):
        may_vote_again = not ballot.vote_of(person) and wait.may_settle(person, thread.owner)
        if not may_vote_again:
            return vote.seen
    if ballot.verdict:
        return ballot.verdict.seen
    is_open = wait.status == "pending"
    return len(thread.history.all) if is_open else thread.history.position_of(wait.hook_id)


def conversation_for(thread: Thread, person: Principal, wait: Wait) -> list[Message]:
    """What was said up to the decision, and the rest of the reply that asked for it.

    An admin who can't decide sees none of it.
    """
    history, reply_id = thread.history, thread.history.step_of(wait.hook_id).reply_id
    if not (thread.is_owned_by(person) or is_decider(thread, person, wait)):
        return []
    first = history.positions_of(reply_id)[0]
    if first in history.cut:
        return [history.all[first - 1], *history.reply(reply_id)]
    end = seen_up_to(thread, wait, person)
    kept = ((at, message) for at, message in enumerate(history.all) if at not in history.cut)
    return [message for at, message in kept if at < end or message.reply_id == reply_id]


def sees_reply(thread: Thread, person: Principal, wait: Wait, reply_id: str) -> bool:
    """A later reply may draw on what the owner has said since the decision."""
    if thread.is_owned_by(person) or thread.history.step_of(wait.hook_id).reply_id == reply_id:
        return True
    end = (thread.history.positions_of(reply_id) or (0,))[0]
    since = thread.history.all[seen_up_to(thread, wait, person) : end]
    return not any(message.is_prompt and not message.parent_call_id for message in since)


def require_role(person: Principal, *roles: str, to: str, owner: Principal | None = None) -> None:
    """Refuse unless they hold one of the roles, and are in the owner's tenant."""
    is_same_tenant = owner is None or owner.tenant == person.tenant
    if not (is_same_tenant and any(map(person.holds, roles))):
        raise ForbiddenError(f"It takes the role {' or '.join(map(repr, roles))} to {to}.")
