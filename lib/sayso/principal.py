"""Who is asking."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, Field

from sayso.data import Data, plain

#: Held by the local person of `sayso dev`. No key or token can carry it.
EVERY_ROLE = "*"


class Principal(Data):
    """A signed-in person or program. It is stored with their threads, so it holds no token."""

    id: str = Field(min_length=1)
    roles: tuple[str, ...]
    tenant: str | None = None
    attrs: dict[str, Any]
    #: The sign-in that vouches for `id`. Equal ids from two sources share nothing but a vote.
    source: str

    def __init__(
        self,
        id: str,
        roles: Iterable[str] = ("user",),
        tenant: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        source: str = "app",
    ) -> None:
        fields = {"id": id, "roles": roles, "tenant": tenant or None, "source": source}
        BaseModel.__init__(self, **fields, attrs=plain(dict(attrs or {})))

    @property
    def identity(self) -> tuple[str | None, str, str]:
        return self.tenant, self.source, self.id

    @property
    def bare(self) -> "Principal":
        """Who this is, with no roles or attributes."""
        return Principal(self.id, (), self.tenant, source=self.source)

    @property
    def role_names(self) -> set[str]:
        """Roles are compared without regard to case."""
        return {role.casefold() for role in self.roles}

    @property
    def is_guest(self) -> bool:
        """A visitor, who sees none of the agent's inner workings."""
        return "guest" in self.role_names

    def holds(self, role: str) -> bool:
        """An admin is also a reviewer."""
        role, roles = role.casefold(), self.role_names
        return role in roles or EVERY_ROLE in roles or (role == "reviewer" and "admin" in roles)
