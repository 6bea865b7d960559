"""The plan that ends a grant. A grant is made by votes, and spent by a turn."""

from sayso.errors import ForbiddenError, NotFoundError
from sayso.principal import Principal
from sayso.threads import access
from sayso.threads.records import Revoked
from sayso.threads.write import Write


def no_such_grant() -> NotFoundError:
    return NotFoundError("There is no such grant for you. Check the id, and who is signed in.")


def revoke(write: Write, person: Principal, id: str) -> None:
    thread = write.thread
    try:
        wait = access.find_wait(thread, person, id)
    except NotFoundError:
        raise no_such_grant() from None
    if not thread.ballot(wait).makes_a_grant:
        raise no_such_grant()
    if not access.may_revoke(thread, person, wait):
        raise ForbiddenError(
            "A grant is ended by whoever made it, the thread's owner, or an admin."
        )
    if wait.hook_id not in thread.revoked:
        write.add(Revoked(grant_id=wait.hook_id, by=person.bare))
