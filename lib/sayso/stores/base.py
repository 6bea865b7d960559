"""What a store is: journals that grow by compare-and-append, and sorted lists beside them.

A store holds no policy, and never looks inside what it keeps. Leases, fencing and the check for an
append whose reply was lost are built once on top, in `sayso.threads.journal`.

Keys, tokens, list names and sort keys are at most 100 letters, digits and `-_.:`. Every failure is
a StoreError whose message says what to do and holds no secret.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sayso.errors import UnreadableThreadError

#: The highest `limit` that `Store.entries` takes.
MAX_ENTRIES_A_READ = 10_000


class Head(NamedTuple):
    """Where a journal ends. Each append has a new token, so no two journals share a head."""

    position: int
    token: str


#: The head of a journal that doesn't exist.
EMPTY = Head(0, "")


class Tail(NamedTuple):
    head: Head
    #: By position, oldest first. Only erased positions are missing, and none is past `head`.
    batches: list[tuple[int, bytes]]


class Slot(NamedTuple):
    list_name: str
    sort_key: str


class Entry(NamedTuple):
    slot: Slot
    #: UTF-8, at most 32 KB.
    value: bytes


def wide(name: str, ways: int) -> str:
    """The name for a list that takes writes from the whole app, and may be spread `ways` ways.

    A store may ignore this. It is a list like any other, and another `ways` is another list. Where
    it is spread, reading it takes at least `ways` requests.
    """
    if not 1 <= ways <= 999:
        raise ValueError("A list is spread 1 to 999 ways.")
    return f"{name}.x{ways}"


def ways_of(list_name: str) -> int:
    """What `wide` was given for this name, or else 1."""
    match = re.search(r"\.x([1-9][0-9]{0,2})$", list_name)
    return int(match[1]) if match else 1


class Freeing(bytes):
    """A batch that is written in order to delete a thread. A full store should still take it."""


class DamagedJournalError(UnreadableThreadError):
    """A piece of a batch is missing or corrupt. The journal can still be added to and erased."""

    def __init__(self, readable: Tail) -> None:
        super().__init__(
            "A record of this thread is damaged in the store. Restore it, or delete the thread."
        )
        #: The true head, and the batches that were asked for, up to the damage.
        self.readable = readable


def undamaged(head: Head, found: Iterable[tuple[int, bytes | None]]) -> Tail:
    """What `read` returns, from the batches that it found. None stands for a damaged one."""
    tail = Tail(head, [])
    for position, batch in found:
        if batch is None:
            raise DamagedJournalError(tail)
        tail.batches.append((position, batch))
    return tail


class Store(ABC):
    #: It lives on one machine, so a function's instances would each have, and lose, their own.
    is_local = False

    @abstractmethod
    async def append(
        self,
        key: str,
        after: Head,
        token: str,
        batch: bytes,
        put: Sequence[Entry] = (),
        drop: Sequence[Slot] = (),
    ) -> bool:
        """If the journal ends at `after`, add `batch` and change the lists: all of it, or none.

        The head becomes `Head(after.position + 1, token)`. Returns False if the journal ends
        elsewhere, which includes a repeat of an append that succeeded. `batch` is UTF-8 of any
        size. No slot is in both `put` and `drop`, and together they hold at most 90.
        """

    @abstractmethod
    async def read(self, key: str, after: int = 0) -> Tail:
        """The head, and the batches past position `after`. Sees every append that has returned.

        Raises DamagedJournalError if a piece of one of those batches is missing or corrupt. A
        batch that is missing whole may instead be left out, as if it were erased.
        """

    async def poll(self, key: str, known: Head) -> Tail:
        """`read` past `known`, for a caller that will ask again soon: it may see an append late.

        A store overrides this only if it has a cheaper way to learn that nothing is new.
        """
        return await self.read(key, known.position)

    @abstractmethod
    async def erase(self, key: str, through: Head) -> None:
        """Erase the batches before `through.position`, if the journal still ends at `through`.

        It need not be atomic, and can be repeated. It never touches a journal that replaced this.
        """

    @abstractmethod
    async def remove(self, key: str, head: Head, drop: Sequence[Slot] = ()) -> bool:
        """If the journal ends at `head`, remove it and these entries: all of it, or none.

        Every batch but the last has been erased before. With EMPTY and a key that has no journal,
        this only drops the entries. `drop` holds at most 90.
        """

    @abstractmethod
    async def entries(self, list_name: str, after: str = "", limit: int = 100) -> list[Entry]:
        """The first `limit` entries whose sort keys follow `after`, in byte order."""

    @abstractmethod
    async def aclose(self) -> None:
        """Let go of connections."""
