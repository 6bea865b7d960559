"""A store in one DynamoDB table.

    pk            sk                      attributes
    KEY           head                    h: the last batch's sk
    KEY           POSITION.TOKEN          z: a deflated batch, or the first of its n parts
    KEY           #POSITION.TOKEN#NUMBER  z: a further part
    #LIST         SORT_KEY                b: an entry's value
    #LIST#NUMBER  SORT_KEY                the same, in one shard of a wide list

An append is one transaction that moves the head on. Since a batch's key holds its token, no two
journals ever share an item but the head, and a late reader or eraser can't mistake one for another.
"""

import time
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain

from sayso.errors import ConfigError, StoreError
from sayso.stores.base import EMPTY, DamagedJournalError, Entry, Head, Slot, Tail, undamaged
from sayso.stores.dynamodb_table import IAM_ACTIONS, Item, RefusedError, Table
from sayso.stores.spreading import merged, shard_of
from sayso.stores.threaded import CONNECTIONS, Append, ThreadedStore, TransientError, retried

__all__ = ["IAM_ACTIONS", "DynamoStore", "create_table"]

Step = tuple[str, Item]

HEAD = "head"
#: An item holds 400 KB.
PART_BYTES = 350_000
#: With the fullest change of lists, this many parts still fit in a transaction's 4 MB.
PARTS_AT_ONCE = 2


class _HalfSeenError(TransientError):
    """A head was read without its batch. A transaction is half visible, or the batch is lost."""

    def __init__(self, readable: Tail) -> None:
        super().__init__("The thread's last write isn't visible yet. Try again.")
        self.readable = readable


class DynamoStore(ThreadedStore):
    def __init__(self, table: str) -> None:
        super().__init__(threads=CONNECTIONS)
        self._table = Table(table)

    async def entries(self, list_name: str, after: str = "", limit: int = 100) -> list[Entry]:
        return await merged(list_name, after, limit, super().entries)

    def _append(self, append: Append) -> bool:
        key, after, token, batch, put, drop = append
        name = _name(Head(after.position + 1, token))
        items = _batch_items(key, name, batch)
        early = items[PARTS_AT_ONCE:]
        for part in early:
            # No reader sees these yet. The check keeps them out of a journal that has been erased.
            check = ("ConditionCheck", {"Key": _key(key, HEAD), **_ends_at(after)})
            if not self._table.transact([check, ("Put", {"Item": part})]):
                return False
        steps = [("Put", {"Item": {**_key(key, HEAD), "h": {"S": name}}, **_ends_at(after)})]
        steps += [("Put", {"Item": item}) for item in items[:PARTS_AT_ONCE]]
        if early:
            # A whole journal may have come and gone meanwhile, and taken the early parts with it.
            first = _key(key, early[0]["sk"]["S"])
            steps += [
                ("ConditionCheck", {"Key": first, "ConditionExpression": "attribute_exists(z)"})
            ]
        steps += [("Put", {"Item": {**_slot(slot), "b": {"S": b.decode()}}}) for slot, b in put]
        if self._table.transact(steps + _drops(drop)):
            return True
        if early and self._head(key) == after:
            raise StoreError("A big write to DynamoDB was interrupted. Try again.")
        return False

    def _read(self, key: str, after: int) -> Tail:
        try:
            return retried(lambda: self._read_once(key, after))
        except StoreError as error:
            if isinstance(error.__cause__, _HalfSeenError):
                raise DamagedJournalError(error.__cause__.readable) from None
            raise

    def _read_once(self, key: str, after: int) -> Tail:
        # A query is no snapshot. Going backwards, it meets the head first, and the rest is older.
        query = {"ScanIndexForward": False, "ProjectionExpression": "sk, h, z, n"}
        pages = list(self._table.pages(key, _digits(after + 1), **query))
        items = {item["sk"]["S"]: item for item in chain.from_iterable(pages)}
        if HEAD not in items:
            return Tail(EMPTY, [])
        last = items.pop(HEAD)["h"]["S"]
        head = _head(last)
        if head.position <= after:
            return Tail(head, [])
        kept = [(name, item) for name, item in reversed(items.items()) if name <= last]
        found = list(self._batches(key, kept))
        if last not in items:
            raise _HalfSeenError(undamaged(head, found))
        # Erasing starts from the end, so while the last batch stands, this is still its journal.
        spanned = len(pages) > 1 or any("n" in item for _, item in kept)
        if spanned and not self._table.get(_key(key, last), "sk"):
            raise TransientError("The thread changed while it was read. Try again.")
        return undamaged(head, found)

    def _batches(
        self, key: str, items: list[tuple[str, Item]]
    ) -> Iterator[tuple[int, bytes | None]]:
        """None stands for a damaged batch. One that was erased since the query is left out."""
        for name, item in items:
            batch = self._batch(key, name, item)
            if batch is not None or self._table.get(_key(key, name), "sk"):
                yield _head(name).position, batch

    def _batch(self, key: str, name: str, item: Item) -> bytes | None:
        """None if a part is missing or corrupt."""
        parts = [item.get("z")]
        for number in range(1, int(item["n"]["N"]) if "n" in item else 1):
            if not (part := self._table.get(_part_key(key, name, number), "z")):
                return None
            parts.append(part)
        try:
            return zlib.decompress(b"".join(part.get("B", b"") for part in parts if part))
        except zlib.error:
            return None

    def _erase(self, key: str, through: Head) -> None:
        # Parts past the head belong to an append that may be under way.
        doomed = [
            _key(key, name)
            for name in self._names(key)
            if (owner := _head(name)) != through and owner.position <= through.position
        ]
        if doomed and self._head(key) == through:
            self._table.delete(doomed)

    def _remove(self, key: str, head: Head, drop: Sequence[Slot]) -> bool:
        """Parts go too, even with no journal: a write or a removal may have been cut off."""
        # The transaction takes the batch, and the part that an append under way will check for.
        checked = f"#{PARTS_AT_ONCE}"
        names = sorted(
            self._names(key), key=lambda n: n.startswith("#") and not n.endswith(checked)
        )
        keys = [_key(key, name) for name in names]
        steps = [("Delete", {"Key": _key(key, HEAD), **_ends_at(head)})]
        steps += [("Delete", {"Key": item}) for item in keys[:PARTS_AT_ONCE]]
        if not self._table.transact(steps + _drops(drop)):
            return False
        self._table.delete(keys[PARTS_AT_ONCE:])
        return True

    def _head(self, key: str) -> Head:
        name = self._table.get(_key(key, HEAD), "h")
        return _head(name["S"]) if name else EMPTY

    def _names(self, key: str) -> list[str]:
        """The sort keys of a journal's batches, newest first, and then of its parts."""
        pages = self._table.pages(key, ScanIndexForward=False, ProjectionExpression="sk")
        return [name for item in chain.from_iterable(pages) if (name := item["sk"]["S"]) != HEAD]

    def _entries(self, list_name: str, after: str, limit: int) -> list[Entry]:
        pages = self._table.pages(f"#{list_name}", after, Limit=limit, ProjectionExpression="sk, b")
        items = chain.from_iterable(pages)
        return [Entry(Slot(list_name, item["sk"]["S"]), item["b"]["S"].encode()) for item in items]

    def _close(self) -> None:
        self._table.close()


def create_table(name: str) -> bool:
    """Make the table, with point-in-time recovery, and wait for it. False if it was there."""
    table = Table(name)
    keys = [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}]
    types = [{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")]
    try:
        table.call(
            "create_table",
            KeySchema=keys,
            AttributeDefinitions=types,
            BillingMode="PAY_PER_REQUEST",
        )
        created = True
    except RefusedError as error:
        if "ResourceInUseException" not in error.reasons:
            raise
        created = False
    found = _once_ready(table, "describe_table")["Table"]
    if found["KeySchema"] != keys or any(key not in found["AttributeDefinitions"] for key in types):
        raise ConfigError(
            f"The table {name} exists, but its keys aren't the strings pk and sk. "
            "Choose another name."
        )
    recovery = {"PointInTimeRecoveryEnabled": True}
    _once_ready(table, "update_continuous_backups", PointInTimeRecoverySpecification=recovery)
    table.close()
    return created


def _once_ready(table: Table, operation: str, **request: Item) -> Item:
    """A new table is first unknown, then being created, and then without backups for a while."""
    unready = {"ResourceNotFoundException", "ContinuousBackupsUnavailableException"}
    for _ in range(120):
        try:
            reply = table.call(operation, **request)
            if reply.get("Table", {}).get("TableStatus") != "CREATING":
                return reply
        except RefusedError as error:
            if not error.reasons & unready:
                raise
        time.sleep(1)
    raise StoreError(f"The table {table.name} isn't ready yet. Run this again in a minute.")


def _batch_items(key: str, name: str, batch: bytes) -> list[Item]:
    packed = zlib.compress(batch, 1)
    first, *rest = (packed[at : at + PART_BYTES] for at in range(0, len(packed), PART_BYTES))
    count = {"n": {"N": str(1 + len(rest))}} if rest else {}
    parts = [{**_part_key(key, name, n), "z": {"B": part}} for n, part in enumerate(rest, 1)]
    return [{**_key(key, name), "z": {"B": first}, **count}, *parts]


def _ends_at(head: Head) -> Item:
    if head == EMPTY:
        return {"ConditionExpression": "attribute_not_exists(h)"}
    return {"ConditionExpression": "h=:h", "ExpressionAttributeValues": {":h": {"S": _name(head)}}}


def _drops(slots: Sequence[Slot]) -> list[Step]:
    return [("Delete", {"Key": _slot(slot)}) for slot in dict.fromkeys(slots)]


def _key(partition: str, sort: str) -> Item:
    return {"pk": {"S": partition}, "sk": {"S": sort}}


def _slot(slot: Slot) -> Item:
    return _key(f"#{shard_of(slot)}", slot.sort_key)


def _part_key(key: str, name: str, number: int) -> Item:
    return _key(key, f"#{name}#{number}")


def _digits(position: int) -> str:
    return f"{position:09}"


def _name(head: Head) -> str:
    return f"{_digits(head.position)}.{head.token}"


def _head(name: str) -> Head:
    """The head that a batch made, from the sort key of the batch or of one of its parts."""
    position, _, token = name.lstrip("#").partition(".")
    return Head(int(position), token.partition("#")[0])
