"""A store in Redis, run by scripts. `upstash` and `redis` each supply a way to send them."""

import re
from abc import abstractmethod
from codecs import getincrementaldecoder
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha1
from itertools import chain
from typing import Any

from sayso.errors import StoreError
from sayso.stores import kv_scripts as scripts
from sayso.stores.base import EMPTY, Entry, Freeing, Head, Slot, Tail, undamaged
from sayso.stores.threaded import CONNECTIONS, Append, ThreadedStore, TransientError, retried

# What to do about a refusal, by a phrase in it. It is never quoted, since it may hold the command.
ADVICE = {
    ("wrongpass", "noauth", "unauthorized", "invalid password", "invalid username"): (
        "rejected the credentials. Check its password or token"
    ),
    ("readonly", "read only", "read-only", "noperm", "no permissions"): (
        "is read-only for this app. Use the primary, with a user or token that may write"
    ),
    ("oom ", "maxmemory", "capacity quota"): "is full. Give it more room, or delete threads",
    ("record size",): "can't hold any more of this thread. Start a new one",
    ("request size",): "takes smaller requests than Sayso sends. Allow it 10 MB",
    ("limit exceeded", "rate limit", "rate-limit"): (
        "is over its plan's limit. Try again; if it lasts, raise the limit"
    ),
    ("misconf",): "can't save to its disk. Check that the disk has room",
}


class UnknownScriptError(StoreError):
    """The server has to be sent the script's text."""


class _ReplacedError(Exception):
    """The journal was erased or replaced between two requests of one read."""


def refusal(text: str) -> StoreError:
    """What an error reply means."""
    lower = text.lower()
    if "noscript" in lower or "no matching script" in lower:
        return UnknownScriptError("The Redis store doesn't keep scripts. Try again.")
    for phrases, advice in ADVICE.items():
        if any(phrase in lower for phrase in phrases):
            return StoreError(f"The Redis store {advice}.")
    if lower.startswith(("busy", "loading", "tryagain", "err max concurrent")):
        return TransientError("The Redis store is busy. Try again.")
    return StoreError(
        "The Redis store refused a command. Check that it allows EVAL and isn't a cluster."
    )


def info_field(info: str, name: str) -> str | None:
    """One field of the reply to INFO."""
    match = re.search(rf"^{name}:(\S+)", info, re.MULTILINE)
    return match[1] if match else None


class KvStore(ThreadedStore):
    def __init__(self, prefix: str) -> None:
        super().__init__(threads=CONNECTIONS)
        self._prefix = prefix

    @abstractmethod
    def _send(self, command: Sequence[str | int]) -> Any:
        """The reply to one command, as text, integers and lists."""

    async def poll(self, key: str, known: Head) -> Tail:
        """One plain command, which a replica may answer, tells whether to read."""
        command = ["HGET", self._journal(key)[0], "head"]
        name = await self._run(lambda: retried(lambda: self._send(command)))
        if (name or _name(EMPTY)) == _name(known):
            return Tail(known, [])
        return await self.read(key, known.position)

    def _append(self, append: Append) -> bool:
        key, after, token, batch, put, drop = append
        keys = self._journal(key)
        first, *rest = _parts(batch)
        prelude = scripts.EVEN_IF_FULL if isinstance(batch, Freeing) else ""
        heads = _name(after), _name(Head(after.position + 1, token))
        for number, part in enumerate(rest, 1):
            if not self._eval(prelude + scripts.STAGE, keys, heads[0], f"{token}.{number}", part):
                return False
        lists, changes = self._changes(put, drop)
        value = f"{len(rest)}:{first}"
        outcome = self._eval(prelude + scripts.APPEND, keys + lists, *heads, value, *changes)
        if outcome < 0:
            raise StoreError("A big write to the Redis store was interrupted. Try again.")
        return bool(outcome)

    def _read(self, key: str, after: int) -> Tail:
        while True:
            with suppress(_ReplacedError):
                return self._read_once(self._journal(key)[:1], after)

    def _read_once(self, keys: list[str], after: int) -> Tail:
        batches: list[tuple[int, bytes | None]] = []
        began = None
        while page := self._eval(scripts.READ, keys, after):
            first, last, *values = page
            if (began := began or first) != first:
                raise _ReplacedError
            after = max(after, _head(first).position - 1)
            for value in values:
                after += 1
                batches.append((after, self._batch(keys, first, after, value)))
            if after >= (head := _head(last)).position:
                return undamaged(head, batches)
        return Tail(EMPTY, [])

    def _batch(self, keys: list[str], first: str, position: int, value: str) -> bytes | None:
        """None if it is damaged."""
        count, colon, text = value.partition(":")
        if not (colon and count.isdecimal()):
            return None
        parts = [text]
        for number in range(1, int(count) + 1):
            first_now, part = self._eval(scripts.READ_PART, keys, f"{position}.{number}")
            if first_now != first:
                raise _ReplacedError
            if part is None:
                return None
            parts.append(part)
        return "".join(parts).encode()

    def _erase(self, key: str, through: Head) -> None:
        self._eval(scripts.ERASE, self._journal(key), _name(through))

    def _remove(self, key: str, head: Head, drop: Sequence[Slot]) -> bool:
        lists, changes = self._changes((), drop)
        return bool(self._eval(scripts.REMOVE, self._journal(key) + lists, _name(head), *changes))

    def _entries(self, list_name: str, after: str, limit: int) -> list[Entry]:
        keys, found = self._list(list_name), list[Entry]()
        while True:
            cut, *page = self._eval(scripts.ENTRIES, keys, after, limit - len(found))
            for sort_key, value in zip(page[::2], page[1::2], strict=True):
                found.append(Entry(Slot(list_name, sort_key), value.encode()))
            if not cut:
                return found
            after = page[-2]

    def _eval(self, script: str, keys: list[str], *arguments: str | int) -> Any:
        """Every script is harmless to repeat, so one whose reply was lost is sent again."""

        def attempt() -> Any:
            try:
                return self._send(["EVALSHA", _digest(script), len(keys), *keys, *arguments])
            except UnknownScriptError:
                return self._send(["EVAL", script, len(keys), *keys, *arguments])

        return retried(attempt)

    def _changes(
        self, put: Sequence[Entry], drop: Sequence[Slot]
    ) -> tuple[list[str], list[str | int]]:
        """The keys and arguments that CHANGE_LISTS takes."""
        lists: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for slot, value in dict(put).items():
            lists[slot.list_name][0].extend([slot.sort_key, value.decode()])
        for slot in drop:
            lists[slot.list_name][1].append(slot.sort_key)
        arguments: list[str | int] = []
        for words in chain.from_iterable(lists.values()):
            arguments += len(words), *words
        return [key for name in lists for key in self._list(name)], arguments

    def _journal(self, key: str) -> list[str]:
        return [f"{self._prefix}journal:{key}", f"{self._prefix}staged:{key}"]

    def _list(self, name: str) -> list[str]:
        return [f"{self._prefix}order:{name}", f"{self._prefix}values:{name}"]


def _parts(batch: bytes) -> list[str]:
    """Cut between characters, since the REST protocol carries text."""
    decode, size = getincrementaldecoder("utf-8")().decode, scripts.PAGE_BYTES
    return [decode(batch[at : at + size]) for at in range(0, len(batch) or 1, size)]


@cache
def _digest(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()


def _name(head: Head) -> str:
    return f"{head.position}.{head.token}"


def _head(name: str) -> Head:
    position, _, token = name.partition(".")
    return Head(int(position), token)
