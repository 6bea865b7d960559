"""A thread's journal in a store, and this instance's fold of it.

There is one way to write: plan records from the state, and append them if the journal still ends
where that state does. Claims, decisions and fencing are all plans, so each is decided by the
store's one conditional write, however stale this instance's copy was.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

from sayso.cache import Cache
from sayso.conversation.big_values import Values
from sayso.errors import SaysoError, StoreError, UnreadableThreadError
from sayso.ids import new_id, now
from sayso.messages import Message
from sayso.messages.parts import Stored
from sayso.principal import Principal
from sayso.stores.base import EMPTY, DamagedJournalError, Entry, Head, Slot, Store, Tail
from sayso.threads import lists
from sayso.threads.fold import batch_into
from sayso.threads.keys import Keys
from sayso.threads.records import Batch, Deleted, Mark, damaged, weight
from sayso.threads.shelf import Shelf
from sayso.threads.state import Thread
from sayso.threads.write import Plan, Value, Write

#: A batch, between its position and its weight.
_Link = tuple[int, Batch, int]

#: How many list entries one write can change.
_MAX_SLOTS = 90
_MAX_CONFLICTS = 100
# Folded threads take several times their stored size, and lengthen every full collection.
_CACHED_THREADS = 256
_CACHED_BYTES = 8_000_000


class Journal:
    def __init__(self, key: str, journals: "Journals") -> None:
        self.key = key
        self.state = Thread()
        #: Each is called whenever `state` changes.
        self.listeners: list[Callable[[], None]] = []
        #: The time that this instance last asked to have the thread woken at, and when it asked.
        self.woken: tuple[float | None, float] = (None, 0)
        self._journals = journals
        self._polled_at = float("-inf")
        #: Reads are numbered from 1. One that begins while a caller waits for the lock is as good
        #: as their own, so callers who wait together share it.
        self._reads_begun = self._last_read = 0
        self._store = journals.store
        self._lock = asyncio.Lock()
        #: The thread's entries in the store's lists, or None until they are next needed.
        self._listed: dict[Slot, bytes] | None = {}

    async def refresh(self) -> Thread:
        reads_before = self._reads_begun
        async with self._lock:
            if self._last_read <= reads_before:
                await self._catch_up()
        return self.state

    async def poll(self, seconds: float) -> Thread:
        """Look for news, unless someone here has in the last `seconds`. It may see a write late."""
        clock = asyncio.get_running_loop().time
        if clock() - self._polled_at >= seconds * 0.9:
            self._polled_at = clock()
            async with self._lock:
                await self._take_in(await self._store.poll(self.key, self.state.head))
        return self.state

    async def preview(self, plan: Plan[Value]) -> tuple[Write, Value]:
        """What `commit` would write now, and return."""
        async with self._lock:
            return await self._plan(plan, is_fresh=False)

    async def commit(self, plan: Plan[Value]) -> Value:
        """Append what `plan` asks for. The usual cost is that one request."""
        reads_before = self._reads_begun
        async with self._lock:
            for _ in range(_MAX_CONFLICTS):
                write, value = await self._plan(plan, is_fresh=self._last_read > reads_before)
                if not write.records:
                    return value
                if await self._append(write):
                    self._journals.on_commit(self, write)
                    return value
        raise StoreError("This thread is being changed by too many requests at once. Try again.")

    async def batches(self) -> list[tuple[int, Batch]]:
        """Everything since the thread began, or was last deleted, each with its position."""
        return [
            (at, batch) for at, batch, _ in _chain(await self._store.read(self.key), EMPTY) or ()
        ]

    async def fill(self, thread: Thread, messages: Sequence[Message]) -> list[Message]:
        """The messages with their big values in place."""
        return await self._journals.shelf.fill(self.key, thread, messages)

    async def values(self, thread: Thread, stored: Stored | None) -> Values:
        if stored is None:
            return {}
        return {stored.id: await self._journals.shelf.get(self.key, thread, stored.id)}

    async def remove(self) -> None:
        """Take a journal out of the store, if it ends in a tombstone that says so."""
        async with self._lock:
            if self.state.tombstone and self.state.tombstone.whole:
                await self._erase(self.state.tombstone)
                await self._store.remove(self.key, self.state.head, list(self._entries()))
                await self._catch_up()

    async def bury_damaged(
        self,
        owner: Principal | None,
        tombstone: Callable[[list[tuple[int, Batch]], float], Deleted],
    ) -> None:
        """End a journal that can't be folded with a tombstone, made from its readable start."""
        async with self._lock:
            try:
                tail = await self._store.read(self.key)
            except DamagedJournalError as error:
                tail = error.readable
            state, readable = Thread(), list[tuple[int, Batch]]()
            with suppress(UnreadableThreadError):
                for position, stored in tail.batches:
                    _fold(state, [(position, batch := Batch.decode(position, stored), 0)])
                    readable.append((position, batch))
            owner = owner or state.last_owner
            slots = await lists.search_for(self._store, self._journals.keys, self.key, owner)
            self.state, self._listed = Thread(), dict.fromkeys(slots, b"")
            self.state.head = tail.head
            write = Write(self.state, now(), notify=False)
            write.frees_space = True
            made = tombstone(readable, write.now).model_copy(update={"owner": owner and owner.bare})
            write.add(made := state.carried_into(made))
            try:
                if await self._append(write):
                    await self._erase(made)  # Until then, no read gets past the damage.
            finally:
                # Whatever happened, the next request reads what is really there.
                self.state, self._listed, self._last_read = Thread(), {}, 0

    async def _plan(self, plan: Plan[Value], *, is_fresh: bool) -> tuple[Write, Value]:
        """A refusal, or a plan to do nothing, is only believed of a state that was just read."""
        while True:
            write = Write(self.state, now(), notify=self._journals.notify)
            try:
                value = plan(write)
                if write.records or is_fresh:
                    return write, value
            except SaysoError:
                if is_fresh:
                    raise
            await self._catch_up()
            is_fresh = True

    async def _append(self, write: Write) -> bool:
        """False if another writer came first, in which case the state has caught up."""
        head, token, stored = self.state.head, write.batch.token, write.encode()
        before = self._entries()
        after = lists.entries_of(self._journals.keys, self.key, write.thread)
        changed = {slot: value for slot, value in after.items() if before.get(slot) != value}
        put = [Entry(*each) for each in (changed | self._new_marks(write)).items()]
        drop = [slot for slot in before if slot not in after]
        # Only a thread of format 1 can be on more lists than one write can change.
        drop, surplus = drop[: _MAX_SLOTS - len(put)], drop[_MAX_SLOTS - len(put) :]
        if self.state.tombstone:
            await self._erase(self.state.tombstone)
        if write.values:
            await self._journals.shelf.put(self.key, write.thread, write.values)
        try:
            appended = await self._store.append(self.key, head, token, stored, put, drop)
        except StoreError:
            # The write may have won, and only its reply been lost.
            if token in await self._catch_up():
                return True
            raise
        if not appended:
            return token in await self._catch_up()
        self._publish(write.thread, after)
        await self._drop(surplus)
        return True

    async def _erase(self, tombstone: Deleted) -> None:
        """What the tombstone that ends the journal covers."""
        if tombstone.owner:
            await self._journals.shelf.erase(self.key, tombstone.owner, self.state.head)
        if tombstone.owner and tombstone.whole:
            listed = self._entries_of(tombstone.owner, tombstone.marks[: tombstone.marked])
            await self._drop(list(listed))
        await self._store.erase(self.key, self.state.head)

    async def _drop(self, slots: list[Slot]) -> None:
        """Take entries off their lists, apart from any write to the journal."""
        for start in range(0, len(slots), _MAX_SLOTS):
            nowhere = f"{self.key}:{new_id('none')}"
            await self._store.remove(nowhere, EMPTY, slots[start : start + _MAX_SLOTS])

    def _new_marks(self, write: Write) -> dict[Slot, bytes]:
        thread, owner = write.thread, write.thread.last_owner
        listed = thread.tombstone.marked if thread.tombstone else write.before.marked
        return self._entries_of(owner, thread.marks[listed : thread.marked]) if owner else {}

    def _entries_of(self, owner: Principal, marks: Sequence[Mark]) -> dict[Slot, bytes]:
        return dict(lists.entry_of(self._journals.keys, self.key, owner, mark) for mark in marks)

    async def _catch_up(self) -> list[str]:
        """Fold in what others have appended, and return the tokens of it."""
        self._reads_begun += 1
        tokens = await self._take_in(await self._store.read(self.key, self.state.head.position))
        self._last_read = self._reads_begun
        return tokens

    async def _take_in(self, tail: Tail) -> list[str]:
        state = self.state
        if tail.head == state.head:
            return []
        chain = _chain(tail, state.head)
        if chain is None:  # The journal that was folded here has been removed or replaced.
            state, tail = Thread(), await self._store.read(self.key)
            chain = _chain(tail, EMPTY)
        state = state.copy()
        _fold(state, chain or ())
        self._publish(state, None)
        return [batch.token for _, batch, _ in chain or ()]

    def _entries(self) -> dict[Slot, bytes]:
        if self._listed is None:
            self._listed = lists.entries_of(self._journals.keys, self.key, self.state)
        return self._listed

    def _publish(self, state: Thread, listed: dict[Slot, bytes] | None) -> None:
        self.state, self._listed = state, listed
        self._journals.keep(self)
        for listener in self.listeners:
            listener()


class Journals:
    """One `Journal` for each thread in use here. Recent ones stay folded, within a bound."""

    def __init__(self, store: Store, keys: Keys) -> None:
        self.store = store
        self.keys = keys
        self.shelf = Shelf(store, keys)
        #: The app sends notices, so each write says that it owes them.
        self.notify = False
        self.on_commit: Callable[[Journal, Write], None] = lambda journal, write: None
        self._in_use: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._recent: Cache[Journal] = Cache(max_bytes=_CACHED_BYTES, max_items=_CACHED_THREADS)

    def open(self, key: str) -> Journal:
        journal = self._in_use.get(key)
        if journal is None:
            journal = self._in_use[key] = Journal(key, self)
        return journal

    def keep(self, journal: Journal) -> None:
        self._recent.put(journal.key, journal, journal.state.size)


def _chain(tail: Tail, start: Head) -> list[_Link] | None:
    """The batches that lead from `start`, or from the last tombstone, to the head.

    None if they don't join `start`. Read newest first, since what a tombstone covers is void.
    """
    chain: list[_Link] = []
    link = tail.head
    for position, stored in reversed(tail.batches):
        batch = Batch.decode(position, stored)
        if Head(position, batch.token) != link:
            raise damaged(link.position)
        chain.append((position, batch, weight(stored)))
        link = Head(position - 1, batch.after)
        if batch.records and isinstance(batch.records[0], Deleted):
            return chain[::-1]
    if link != start and start == EMPTY:
        raise damaged(link.position)
    return chain[::-1] if link == start else None


def _fold(state: Thread, chain: Sequence[_Link]) -> None:
    for position, batch, size in chain:
        try:
            batch_into(state, position, batch, size)
        except (LookupError, AttributeError):
            raise damaged(position) from None
