"""`app.threads.admin`: what an operator does across people's threads.

Nothing here runs a turn or asks for a wake-up, so a command can use it from any machine.
"""

from collections import Counter

from sayso.principal import Principal
from sayso.threads import erasing, format1, usage
from sayso.threads.access import require_role
from sayso.threads.audit import AuditEntry
from sayso.threads.backfill import Outcome, backfill
from sayso.threads.bulk import Progress
from sayso.threads.erasing import Erasure
from sayso.threads.lists import has_entries
from sayso.threads.pages import Page, Span
from sayso.threads.plans import noting
from sayso.threads.state import Thread
from sayso.threads.trails import Trails
from sayso.threads.turns import Turns
from sayso.threads.usage import UsageRow

ALL_TIME = Span()


class Admin:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._journals = turns.journals
        self._store, self._keys = turns.journals.store, turns.journals.keys
        self._trails = Trails(turns.journals)

    async def read(self, reader: Principal, owner: Principal, thread_id: str) -> Thread:
        """Someone's thread as it stands. The reading is recorded in its audit trail."""
        require_role(reader, "read-chats", to="read another person's thread", owner=owner)
        journal = await self._turns.open(self._keys.thread(owner, thread_id))
        await journal.commit(lambda write: noting.reading(write, reader, owner, thread_id))
        return journal.state

    async def audit(
        self,
        admin: Principal,
        span: Span = ALL_TIME,
        *,
        owner: Principal | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[AuditEntry]:
        """The entries of every thread in the admin's tenant, deleted ones included."""
        require_role(admin, "admin", to="read the audit trail", owner=owner)
        return await self._trails.page(admin.tenant, owner, span, cursor, limit)

    async def usage(
        self,
        admin: Principal,
        span: Span = ALL_TIME,
        *,
        cursor: str | None = None,
        by_day: bool = False,
    ) -> Page[UsageRow]:
        require_role(admin, "admin", to="read usage")
        return await usage.page(self._journals, admin.tenant, span, cursor, by_day=by_day)

    async def erase(
        self, by: Principal, person: Principal, progress: Progress = lambda done: None
    ) -> Erasure:
        """Remove a person's threads whole, audit entries too, and record who did it."""
        require_role(by, "erase", to="erase a person", owner=person)
        return await erasing.erase(self._turns, person, by, progress)

    async def knows(self, person: Principal) -> bool:
        """Whether the store has any thread, audit entry or attachment of this person's."""
        return await erasing.is_known(self._journals, person)

    async def is_empty(self) -> bool:
        """Whether the store has no thread of this app, in any tenant."""
        return not await has_entries(self._store, self._keys.used, format1.used(self._keys))

    async def has_ownerless(self) -> bool:
        """Whether there may be threads that format 1 deleted, which no erasure can find."""
        return await has_entries(self._store, self._keys.ownerless, format1.used(self._keys))

    async def needs_backfill(self) -> bool:
        """Whether any thread of format 1 is missing from the audit trail and from usage."""
        return await has_entries(self._store, format1.used(self._keys))

    async def backfill(
        self, progress: Progress = lambda done: None, *, purge_deleted: bool = False
    ) -> Counter[Outcome]:
        """Add threads of format 1 to the audit trail and to usage, in every tenant.

        Format 1 didn't keep whose a deleted thread was, so those stay out, or are purged.
        """
        return await backfill(self._turns, progress, purge_deleted=purge_deleted)
