"""A thread's big values: attachments and long results, kept beside its journal and not in its fold.

Each is a journal of one batch, written before the record that refers to it. Each is also on its
owner's list, so that deletion finds it even if that record was never stored.
"""

import asyncio
from collections.abc import Sequence

from sayso.cache import Cache
from sayso.conversation.big_values import Values, filled, references
from sayso.errors import UnreadableThreadError
from sayso.ids import new_id
from sayso.messages import Message
from sayso.principal import Principal
from sayso.stores.base import EMPTY, Entry, Head, Slot, Store
from sayso.threads.keys import Keys, value_key
from sayso.threads.lists import every_entry
from sayso.threads.state import Thread

_CACHED_BYTES = 16_000_000


class Shelf:
    def __init__(self, store: Store, keys: Keys) -> None:
        self._store = store
        self._keys = keys
        self._recent: Cache[bytes] = Cache(max_bytes=_CACHED_BYTES)

    async def put(self, key: str, thread: Thread, values: Values) -> None:
        """A value that is there already is left as it is, since its key is made from it."""
        for id, value in values.items():
            place, token = value_key(key, thread.life, id), new_id("")
            slot = Slot(self._keys.values_of(thread.owner), place)
            listed = Entry(slot, f"{token} {thread.life}".encode())
            await self._store.append(place, EMPTY, token, value, [listed])
            self._recent.put(place, value, len(value))

    async def get(self, key: str, thread: Thread, id: str) -> bytes:
        place = value_key(key, thread.life, id)
        if (value := self._recent.get(place)) is None:
            if not (batches := (await self._store.read(place)).batches):
                raise UnreadableThreadError(
                    "An attachment or a result of this thread is missing from the store. Restore "
                    "it from a backup, or delete the thread."
                )
            value = batches[0][1]
        self._recent.put(place, value, len(value))
        return value

    async def fill(self, key: str, thread: Thread, messages: Sequence[Message]) -> list[Message]:
        """The messages with their big values back in place."""
        if not thread.value_bytes:
            return list(messages)
        ids = list({stored.id for message in messages for stored in references(message)})
        found = await asyncio.gather(*(self.get(key, thread, id) for id in ids))
        values = dict(zip(ids, found, strict=True))
        return [filled(message, values) for message in messages]

    async def erase(self, key: str, owner: Principal, tombstone: Head) -> None:
        """Erase the values from before a tombstone, if the journal still ends in it."""
        listed = [e async for e in every_entry(self._store, self._keys.values_of(owner), key)]
        if listed and (await self._store.read(key, tombstone.position)).head == tombstone:
            for entry in listed:
                if entry.value.decode().partition(" ")[2] != tombstone.token:
                    await self._remove(entry)

    async def erase_all(self, owner: Principal) -> None:
        async for entry in every_entry(self._store, self._keys.values_of(owner)):
            await self._remove(entry)

    async def _remove(self, entry: Entry) -> None:
        place, token = entry.slot.sort_key, entry.value.decode().partition(" ")[0]
        await self._store.remove(place, Head(1, token), [entry.slot])
        self._recent.drop(place)
