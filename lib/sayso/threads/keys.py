"""Names in the store. Each is a digest, so a user's text never becomes part of a key."""

import re
from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import blake2b

from pydantic_core import to_json

from sayso.data import well_formed
from sayso.errors import BadRequestError
from sayso.principal import Principal
from sayso.stores.base import wide

MAX_ID_LENGTH = 512

_APP, _THREAD = 8, 20
_APPROVAL_ID = re.compile(rf"(ap([\w-]{{{_THREAD}}})_[\w-]{{16}})(?:\.(\d{{1,6}}))?", re.ASCII)
_CALLBACK_TOKEN = re.compile(rf"ap([\w-]{{{_THREAD}}})_[\w-]{{24}}", re.ASCII)


class Keys:
    """One app's corner of a store."""

    def __init__(self, app: str) -> None:
        self.app = _digest(app)[:_APP]
        #: Threads that have work owed, by when it is due.
        self.due = wide(f"{self.app}:due", 64)
        #: Every thread, by when it was last used.
        self.used = wide(f"{self.app}:used", 32)
        #: Threads that format 1 deleted, which no longer say whose they were.
        self.ownerless = f"{self.app}:ownerless"

    def thread(self, owner: Principal, thread_id: str) -> str:
        if not 0 < len(thread_id) <= MAX_ID_LENGTH:
            raise BadRequestError(f"A thread's id is 1 to {MAX_ID_LENGTH} characters.")
        return f"{self.app}:{_digest(*owner.identity, well_formed(thread_id))}"

    def thread_of(self, approval_id: str) -> str | None:
        """The thread that an approval id names, whether or not it has that approval."""
        match = _APPROVAL_ID.fullmatch(approval_id.strip())
        return f"{self.app}:{match[2]}" if match else None

    def thread_of_token(self, token: str) -> str | None:
        match = _CALLBACK_TOKEN.fullmatch(token)
        return f"{self.app}:{match[1]}" if match else None

    def is_thread(self, key: str) -> bool:
        return re.fullmatch(rf"{re.escape(self.app)}:[\w-]{{{_THREAD}}}", key, re.ASCII) is not None

    def threads_of(self, owner: Principal) -> str:
        return f"{self.app}:threads:{_digest(*owner.identity)}"

    def deleted_of(self, owner: Principal) -> str:
        return f"{self.app}:deleted:{_digest(*owner.identity)}"

    def spent_by(self, owner: Principal) -> str:
        return f"{self.app}:spent:{_digest(*owner.identity)}"

    def decided_by(self, tenant: str | None, source: str, id: str) -> str:
        return f"{self.app}:decided:{_digest(tenant, source, id)}"

    def audit(self, tenant: str | None) -> str:
        return wide(f"{self.app}:audit:{_digest(tenant)}", 48)

    def usage(self, tenant: str | None) -> str:
        return wide(f"{self.app}:usage:{_digest(tenant)}", 64)

    def values_of(self, owner: Principal) -> str:
        """The big values of a person's threads, by their keys, which begin with their thread's."""
        return f"{self.app}:values:{_digest(*owner.identity)}"

    def inbox_of(self, owner: Principal) -> str:
        return f"{self.app}:inbox:{_digest(*owner.identity)}"

    def inbox_for(self, tenant: str | None, role: str) -> str:
        return f"{self.app}:role:{_digest(tenant, role.casefold())}"

    def many_roles(self, tenant: str | None) -> str:
        """The inbox of threads that wait for too many roles to be listed for each."""
        return f"{self.app}:roles:{_digest(tenant)}"

    def confirmations(self, tenant: str | None) -> str:
        """The inbox of approvals that name no role. Any reviewer may decide those."""
        return wide(self.inbox_for(tenant, "reviewer"), 32)


def value_key(thread_key: str, life: str, value_id: str) -> str:
    return f"{thread_key}:{_digest(life, value_id)}"


def wait_prefix(thread_key: str) -> str:
    return f"ap{thread_key[-_THREAD:]}"


def approval_id(wait_id: str, revision: int) -> str:
    """An edit that leaves an approval open changes its id, so no vote lands on unseen arguments."""
    return f"{wait_id}.{revision}" if revision else wait_id


def split_approval_id(id: str) -> tuple[str, int]:
    match = _APPROVAL_ID.fullmatch(id.strip())
    return (match[1], int(match[3] or 0)) if match else (id, 0)


def oldest_first(at: float, key: str) -> str:
    """A thread's sort key in a list that is ordered by time."""
    return f"{int(at * 1000):014d}:{key}"


def newest_first(at: float, key: str) -> str:
    return f"{10**14 - int(at * 1000):014d}:{key}"


@lru_cache(maxsize=256)
def _digest(*names: str | None) -> str:
    return urlsafe_b64encode(blake2b(to_json(names), digest_size=15).digest()).decode()
