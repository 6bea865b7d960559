"""`app.threads.admin`: what an operator does across people's threads. Each part takes a role."""

from collections import Counter

from sayso.errors import ForbiddenError
from sayso.principal import Principal
from sayso.threads import erasing, format1, usage
from sayso.threads.audit import AuditEntry
from sayso.threads.erasing import Progress
from sayso.threads.pages import Page, Span
from sayso.threads.trails import Trails
from sayso.threads.turns import Turns
from sayso.threads.usage import UsageRow

ALL_TIME = Span()


def require(person: Principal, *roles: str, to: str, owner: Principal | None = None) -> None:
    """Any of these roles, in the owner's tenant."""
    is_near = owner is None or owner.tenant == person.tenant
    if not (is_near and any(map(person.holds, roles))):
        raise ForbiddenError(f"It takes the role {' or '.join(map(repr, roles))} to {to}.")


class Admin:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._journals = turns.journals
        self._trails = Trails(turns.journals)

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
        require(admin, "admin", to="read the audit trail", owner=owner)
        return await self._trails.page(admin.tenant, owner, span, cursor, limit)

    async def usage(
        self,
        admin: Principal,
        span: Span = ALL_TIME,
        *,
        cursor: str | None = None,
        by_day: bool = False,
    ) -> Page[UsageRow]:
        require(admin, "admin", to="read usage")
        return await usage.page(self._journals, admin.tenant, span, cursor, by_day=by_day)

    async def erase(
        self, by: Principal, person: Principal, progress: Progress = lambda done: None
    ) -> dict[str, int]:
        """Remove a person's threads whole, audit entries too, and record who did it."""
        require(by, "erase", to="erase a person", owner=person)
        return await erasing.erase(self._turns, person, by, progress)

    async def needs_backfill(self) -> bool:
        """Whether any thread of format 1 is missing from the audit trail and from usage."""
        return bool(await self._journals.store.entries(format1.used(self._journals.keys), "", 1))

    async def backfill(
        self, progress: Progress = lambda done: None, *, purge_deleted: bool = False
    ) -> Counter[str]:
        """Add threads of format 1 to those lists, in every tenant.

        Format 1 didn't keep whose a deleted thread was, so those stay out, or are purged.
        """
        return await erasing.backfill(self._turns, progress, purge_deleted=purge_deleted)
