"""The bounds that a tool's author sets on "allow more like this"."""

from collections.abc import Sequence
from decimal import Decimal

from pydantic import ConfigDict, Field, field_validator

from sayso.data import Data
from sayso.messages.seconds import Seconds


class Remember(Data):
    """Every argument that is named in neither `vary` nor `total` must equal the approved one."""

    model_config = ConfigDict(extra="forbid")

    #: The arguments that may differ.
    vary: Sequence[str] = ()
    #: The arguments that may differ, and the most that each may add up to, first call included.
    total: dict[str, Decimal | float] = Field(default_factory=dict)
    #: How many calls, the first included.
    uses: int = Field(default=20, ge=1)
    #: Seconds from the decision.
    expires_in: Seconds = 3600

    @field_validator("vary")
    @classmethod
    def _as_stored(cls, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(names)

    @field_validator("total")
    @classmethod
    def _exact(cls, total: dict[str, Decimal | float]) -> dict[str, Decimal]:
        exact = {name: Decimal(str(most)) for name, most in total.items()}
        if not all(most.is_finite() and most >= 0 for most in exact.values()):
            raise ValueError("a total is a number of zero or more")
        return exact

    @property
    def names(self) -> set[str]:
        return {*self.vary, *self.total}
