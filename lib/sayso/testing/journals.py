"""Short ways to fill a store in a test."""

import random
from base64 import b64encode
from collections.abc import Sequence

from sayso.ids import new_id
from sayso.stores.base import EMPTY, Entry, Head, Slot, Store


async def grow(
    store: Store,
    key: str,
    *batches: bytes,
    after: Head = EMPTY,
    put: Sequence[Entry] = (),
    drop: Sequence[Slot] = (),
) -> Head:
    """Append each batch, and return the new head."""
    for batch in batches:
        token = new_id("w")
        assert await store.append(key, after, token, batch, put, drop), f"Refused at {after}"
        after = Head(after.position + 1, token)
    return after


def entry(sort_key: str, value: bytes = b"value", list_name: str = "list") -> Entry:
    return Entry(Slot(list_name, sort_key), value)


def noise(size: int, seed: int | str = 0) -> bytes:
    """Text that hardly deflates."""
    return b64encode(random.Random(seed).randbytes(size))[:size]
