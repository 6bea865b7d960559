"""A store in Redis, as Lua scripts. `upstash` and `redis` each supply a way to send them.

    sayso:journal:KEY   hash   head, and first: the oldest batch kept, each as POSITION.TOKEN
                               POSITION: how many further parts the batch has, ":", its first part
                               POSITION.NUMBER: a further part
    sayso:staged:KEY    hash   TOKEN.NUMBER: a part whose append hasn't happened yet
    sayso:order:LIST    zset   the sort keys, all with score 0
    sayso:values:LIST   hash   each sort key's value

Reads are scripts too: Upstash may serve a plain read, or EVAL_RO, from a replica that is behind.
"""

import re
from abc import abstractmethod
from codecs import getincrementaldecoder
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha1
from typing import Any

from sayso.errors import StoreError
from sayso.stores.base import EMPTY, Entry, Freeing, Head, Slot, Tail, undamaged
from sayso.stores.threaded import CONNECTIONS, ThreadedStore, TransientError, retried

#: The most text in a part or a page. JSON can make it six times longer, and Upstash takes 10 MB.
PAGE_BYTES = 1_000_000
#: How long the parts of an append that never happened stay.
STAGED_SECONDS = 600

# A script that writes has the journal and its staged parts as KEYS, and the head as ARGV[1].
IF_IT_ENDS_THERE = """
if (redis.call('HGET', KEYS[1], 'head') or '0.') ~= ARGV[1] then return 0 end
"""
# From ARGV[at] on come triples: where the list's keys are in KEYS, negated for a drop; the sort
# key; the value.
CHANGE_LISTS = """
for i = at, #ARGV, 3 do
  local list = tonumber(ARGV[i])
  if list > 0 then
    redis.call('ZADD', KEYS[list], 0, ARGV[i + 1])
    redis.call('HSET', KEYS[list + 1], ARGV[i + 1], ARGV[i + 2])
  else
    redis.call('ZREM', KEYS[-list], ARGV[i + 1])
    redis.call('HDEL', KEYS[1 - list], ARGV[i + 1])
  end
end
return 1
"""
# A full Redis stops a script at its first write, unless that write is one that frees memory. Then
# it lets the whole script run. So this, which deletes nothing, gets a script past the limit.
EVEN_IF_FULL = """
redis.call('HDEL', KEYS[1], '')
"""
STAGE = f"""{IF_IT_ENDS_THERE}
redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
redis.call('EXPIRE', KEYS[2], {STAGED_SECONDS})
return 1
"""
# Redis doesn't undo a script that fails, so the head moves only once the batch is in.
APPEND = f"""{IF_IT_ENDS_THERE}
local position, token = string.match(ARGV[2], '^(%d+)%.(.*)')
local parts, at = tonumber(string.match(ARGV[3], '^%d+')), 4
for i = 1, parts do
  if redis.call('HEXISTS', KEYS[2], token .. '.' .. i) == 0 then return -1 end
end
for i = 1, parts do
  redis.call('HSET', KEYS[1], position .. '.' .. i, redis.call('HGET', KEYS[2], token .. '.' .. i))
end
redis.call('HSET', KEYS[1], position, ARGV[3], 'head', ARGV[2])
if position == '1' then redis.call('HSET', KEYS[1], 'first', ARGV[2]) end
if parts > 0 then redis.call('DEL', KEYS[2]) end
{CHANGE_LISTS}"""
ERASE = f"""{IF_IT_ENDS_THERE}
if ARGV[1] == '0.' then return 1 end
local last, doomed = tonumber(string.match(ARGV[1], '^%d+')), {{}}
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  local position = string.match(field, '^%d+')
  if position and tonumber(position) < last then doomed[#doomed + 1] = field end
end
redis.call('DEL', KEYS[2])
for i = 1, #doomed, 500 do
  redis.call('HDEL', KEYS[1], unpack(doomed, i, math.min(i + 499, #doomed)))
end
redis.call('HSET', KEYS[1], 'first', ARGV[1])
return 1
"""
REMOVE = f"""{IF_IT_ENDS_THERE}
redis.call('DEL', KEYS[1], KEYS[2])
local at = 2
{CHANGE_LISTS}"""
# Gives the first and the head, and then a page of batches: those past ARGV[1] that are kept.
READ = f"""
local page = redis.call('HMGET', KEYS[1], 'first', 'head')
if not page[2] then return {{}} end
page[1] = page[1] or '1.'
local from = math.max(tonumber(ARGV[1]) + 1, tonumber(string.match(page[1], '^%d+')))
local last, size = tonumber(string.match(page[2], '^%d+')), 0
for start = from, last, 64 do
  local fields = {{}}
  for position = start, math.min(start + 63, last) do fields[#fields + 1] = position end
  for _, batch in ipairs(redis.call('HMGET', KEYS[1], unpack(fields))) do
    batch = batch or ''
    size = size + #batch + 1
    if size > {PAGE_BYTES} and #page > 2 then return page end
    page[#page + 1] = batch
  end
end
return page
"""
READ_PART = """
local found = redis.call('HMGET', KEYS[1], 'first', 'head', ARGV[1])
return {found[1] or found[2] and '1.', found[3]}
"""
# Gives 1 if the page was cut short by its size, and then each sort key and its value.
ENTRIES = f"""
local keys = redis.call('ZRANGEBYLEX', KEYS[1], '(' .. ARGV[1], '+', 'LIMIT', 0, ARGV[2])
local page, size = {{0}}, 0
for start = 1, #keys, 64 do
  local values = redis.call('HMGET', KEYS[2], unpack(keys, start, math.min(start + 63, #keys)))
  for i, value in ipairs(values) do
    if size > {PAGE_BYTES} then page[1] = 1 return page end
    if value then
      size = size + #value + #keys[start + i - 1]
      page[#page + 1] = keys[start + i - 1]
      page[#page + 1] = value
    end
  end
end
return page
"""

# What to do about a refusal, by a phrase in it. Its own text may quote the command.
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

    def _append(
        self,
        key: str,
        after: Head,
        token: str,
        batch: bytes,
        put: Sequence[Entry],
        drop: Sequence[Slot],
    ) -> bool:
        keys = self._journal(key)
        first, *rest = _parts(batch)
        prelude = EVEN_IF_FULL if isinstance(batch, Freeing) else ""
        for number, part in enumerate(rest, 1):
            if not self._eval(prelude + STAGE, keys, _name(after), f"{token}.{number}", part):
                return False
        lists, changes = self._changes(put, drop)
        heads = _name(after), _name(Head(after.position + 1, token))
        value = f"{len(rest)}:{first}"
        outcome = self._eval(prelude + APPEND, keys + lists, *heads, value, *changes)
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
        while page := self._eval(READ, keys, after):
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
            first_now, part = self._eval(READ_PART, keys, f"{position}.{number}")
            if first_now != first:
                raise _ReplacedError
            if part is None:
                return None
            parts.append(part)
        return "".join(parts).encode()

    def _erase(self, key: str, through: Head) -> None:
        self._eval(ERASE, self._journal(key), _name(through))

    def _remove(self, key: str, head: Head, drop: Sequence[Slot]) -> bool:
        lists, changes = self._changes((), drop)
        return bool(self._eval(REMOVE, self._journal(key) + lists, _name(head), *changes))

    def _entries(self, list_name: str, after: str, limit: int) -> list[Entry]:
        found: list[Entry] = []
        while True:
            cut, *page = self._eval(ENTRIES, self._list(list_name), after, limit - len(found))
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
        changes = [(slot, 1, value.decode()) for slot, value in put]
        changes += [(slot, -1, "") for slot in drop]
        names = list(dict.fromkeys(slot.list_name for slot, _, _ in changes))
        arguments: list[str | int] = []
        for slot, sign, value in changes:
            arguments += sign * (3 + 2 * names.index(slot.list_name)), slot.sort_key, value
        return [key for name in names for key in self._list(name)], arguments

    def _journal(self, key: str) -> list[str]:
        return [f"{self._prefix}journal:{key}", f"{self._prefix}staged:{key}"]

    def _list(self, name: str) -> list[str]:
        return [f"{self._prefix}order:{name}", f"{self._prefix}values:{name}"]


def _parts(batch: bytes) -> list[str]:
    """Cut between characters, since the REST protocol carries text."""
    decode = getincrementaldecoder("utf-8")().decode
    return [decode(batch[at : at + PAGE_BYTES]) for at in range(0, len(batch) or 1, PAGE_BYTES)]


@cache
def _digest(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()


def _name(head: Head) -> str:
    return f"{head.position}.{head.token}"


def _head(name: str) -> Head:
    position, _, token = name.partition(".")
    return Head(int(position), token)
