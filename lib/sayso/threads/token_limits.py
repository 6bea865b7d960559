"""How many tokens a person may use in a day."""

import math
from typing import NamedTuple

from sayso.errors import RateLimitedError
from sayso.ids import now
from sayso.messages.seconds import DAY
from sayso.principal import Principal
from sayso.stores.base import MAX_ENTRIES_A_READ
from sayso.threads.journal import Journals

GUEST_TOKENS_PER_DAY = 250_000


class TokenLimits(NamedTuple):
    """For each principal, in a day of UTC."""

    everyone: int | None = None
    guests: int | None = None

    def of(self, person: Principal) -> int | None:
        if not person.is_guest:
            return self.everyone
        return self.guests or min(self.everyone or GUEST_TOKENS_PER_DAY, GUEST_TOKENS_PER_DAY)


async def refusal_if_spent(
    journals: Journals, person: Principal, limit: int
) -> RateLimitedError | None:
    """It takes one read: each of a person's threads lists the tokens of its latest day."""
    at = now()
    today = f"{int(at // DAY):06d}"
    entries = await journals.store.entries(
        journals.keys.spent_by(person), today, MAX_ENTRIES_A_READ
    )
    if sum(int(entry.value) for entry in entries) < limit:
        return None
    told = f"Today's limit of {limit:,} tokens is used up. It starts again at midnight, UTC."
    return RateLimitedError(math.ceil(DAY - at % DAY), told, code="token_limit")
