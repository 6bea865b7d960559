"""Who may know of a wait, vote on it, edit it, and see what surrounds it."""

from sayso.errors import NotFoundError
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
    is_admin = person.holds("admin") and person.tenant == thread.owner.tenant
    may_know = thread.is_owned_by(person) or is_admin or wait.may_settle(person, thread.owner)
    if not (wait.asks_people and may_know):
        raise no_such_approval()
    return wait


def may_vote(thread: Thread, person: Principal, wait: Wait) -> bool:
    ballot = thread.ballot(wait)
    is_open = wait.status == "pending" and not ballot.verdict
    return is_open and wait.may_settle(person, thread.owner) and not ballot.vote_of(person)


def may_edit(thread: Thread, person: Principal, wait: Wait) -> bool:
    has_standing = wait.kind == "approval" and person.holds(wait.role or "reviewer")
    return has_standing and wait.may_settle(person, thread.owner)


def sees_details(thread: Thread, person: Principal, wait: Wait) -> bool:
    """Details that were meant for a role are not for the person who asked."""
    if wait.role is None or wait.may_settle(person, thread.owner):
        return True
    return person.holds("admin") and not thread.is_owned_by(person)


def conversation_for(thread: Thread, person: Principal, wait: Wait) -> list[Message]:
    """What led to a wait, and the rest of that reply. An admin who can't decide sees none of it."""
    history = thread.history
    reply = history.positions_of(history.step_of(wait.hook_id).reply_id)
    if not (thread.is_owned_by(person) or wait.may_settle(person, thread.owner)):
        return []
    if reply[0] in history.cut:
        return history.all[reply[0] - 1 : reply[-1] + 1]
    return history.up_to(reply[-1] + 1)
