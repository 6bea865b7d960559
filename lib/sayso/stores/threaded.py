"""What the real stores share: blocking clients, kept off the event loop.

A blocking client belongs to no loop, so one store serves any number of them. The threads are the
store's own, so that slow tools can't hold up a lease's renewal.
"""

import asyncio
import os
import random
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from sayso.errors import StoreError
from sayso.stores.base import Entry, Head, Slot, Store, Tail

T = TypeVar("T")

THREAD_NAME = "sayso-store"
CONNECT_SECONDS = 2.0
REPLY_SECONDS = 5.0
#: For how long after a request first fails it is tried again.
RETRY_SECONDS = 3.0
#: How long a call may wait for a free thread.
QUEUE_SECONDS = 10.0
#: How many calls to a store across the network run at once.
CONNECTIONS = 32


class TransientError(StoreError):
    """A failure that may pass in a moment."""


def unanswered(store: str) -> TransientError:
    return TransientError(
        f"{store} didn't answer. Try again; if it lasts, check its address and its certificate."
    )


def retried(attempt: Callable[[], T]) -> T:
    """The clock starts at the first failure: a connection that died in a freeze fails slowly."""
    pause, deadline = 0.01, None
    while True:
        try:
            return attempt()
        except TransientError as error:
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            if time.monotonic() > deadline:
                raise StoreError(error.message) from error
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(pause * 2, RETRY_SECONDS / 6)


class PerProcess(Generic[T]):
    """Made on first use, and again after a fork, which must share no connection or thread."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}
        self._making = threading.Lock()

    def get(self) -> T:
        with self._making:
            if (process := os.getpid()) not in self._made:
                self._made[process] = self._make()
            return self._made[process]

    def take(self) -> T | None:
        """Hand it over to be closed, if it was made. The next use makes another."""
        with self._making:
            return self._made.pop(os.getpid(), None)


class Append(NamedTuple):
    """The arguments of `Store.append`."""

    key: str
    after: Head
    token: str
    batch: bytes
    put: Sequence[Entry]
    drop: Sequence[Slot]


class ThreadedStore(Store):
    """Runs each method of `Store` on a thread, as a blocking method with `_` before its name."""

    def __init__(self, threads: int) -> None:
        self._pool = PerProcess(lambda: ThreadPoolExecutor(threads, THREAD_NAME))

    async def append(
        self,
        key: str,
        after: Head,
        token: str,
        batch: bytes,
        put: Sequence[Entry] = (),
        drop: Sequence[Slot] = (),
    ) -> bool:
        return await self._run(lambda: self._append(Append(key, after, token, batch, put, drop)))

    async def read(self, key: str, after: int = 0) -> Tail:
        return await self._run(lambda: self._read(key, after))

    async def erase(self, key: str, through: Head) -> None:
        await self._run(lambda: self._erase(key, through))

    async def remove(self, key: str, head: Head, drop: Sequence[Slot] = ()) -> bool:
        return await self._run(lambda: self._remove(key, head, drop))

    async def entries(self, list_name: str, after: str = "", limit: int = 100) -> list[Entry]:
        return await self._run(lambda: self._entries(list_name, after, limit)) if limit else []

    async def aclose(self) -> None:
        """Calls under way finish first, so that no thread or connection is left."""
        if pool := self._pool.take():
            await asyncio.to_thread(pool.shutdown)
            self._close()

    def _run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        start_by = time.monotonic() + QUEUE_SECONDS

        def unless_late() -> T:
            if time.monotonic() > start_by:
                raise StoreError("The store is answering too slowly to keep up. Try again.")
            return call()

        return asyncio.get_running_loop().run_in_executor(self._pool.get(), unless_late)

    @abstractmethod
    def _append(self, append: Append) -> bool: ...

    @abstractmethod
    def _read(self, key: str, after: int) -> Tail: ...

    @abstractmethod
    def _erase(self, key: str, through: Head) -> None: ...

    @abstractmethod
    def _remove(self, key: str, head: Head, drop: Sequence[Slot]) -> bool: ...

    @abstractmethod
    def _entries(self, list_name: str, after: str, limit: int) -> list[Entry]: ...

    @abstractmethod
    def _close(self) -> None: ...
