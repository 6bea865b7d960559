"""A journal that was spoiled behind the store's back can be read up to there, and deleted."""

import sqlite3
from contextlib import closing

import boto3
import pytest
import redis

from sayso.stores.base import EMPTY, DamagedJournalError, Freeing, Head, Tail
from tests.stores.journals import entry, grow, noise

BATCHES = [b"one", noise(1_200_000), b"three"]


def in_sqlite(backend, statement):
    with closing(sqlite3.connect(backend.url.removeprefix("sqlite:///"))) as db, db:
        db.execute(statement)


def in_redis(backend, command):
    name, *arguments = command.split()
    with redis.Redis.from_url(backend.redis_url) as server:
        server.execute_command(name, "sayso:journal:a", *arguments)


def in_dynamodb(backend, change):
    """A sort key to delete, or one and the attributes to leave it with."""
    sort_key, attributes = (change, None) if isinstance(change, str) else change
    client, table = boto3.client("dynamodb"), backend.url.removeprefix("dynamodb://")
    key = {"pk": {"S": "a"}, "sk": {"S": sort_key}}
    if attributes is None:
        client.delete_item(TableName=table, Key=key)
    else:
        client.put_item(TableName=table, Item=key | attributes)


SPOIL = {"sqlite": in_sqlite, "kv": in_redis, "redis": in_redis, "dynamodb": in_dynamodb}


@pytest.mark.parametrize(
    ("kind", "damage", "position"),
    [
        ("sqlite", "UPDATE batches SET body = NULL WHERE position = 2", 2),
        ("kv", "HDEL 2.1", 2),
        ("redis", "HDEL 1 first", 1),
        ("redis", "HDEL 3", 3),
        ("redis", "HSET 2 rubbish", 2),
        ("redis", "HSET 3 999999999:three", 3),
        ("dynamodb", "#000000002.t#1", 2),
        ("dynamodb", "000000003.t", 3),
        ("dynamodb", ("#000000002.t#2", {"z": {"B": b"rubbish"}}), 2),
        ("dynamodb", ("000000001.t", {"z": {"S": "edited by hand"}}), 1),
        ("dynamodb", ("000000003.t", {}), 3),
    ],
)
async def test_a_damaged_journal_is_read_up_to_there_and_deleted(
    kind, backend, store, impatient, damage, position
):
    head = EMPTY
    for batch in BATCHES:
        assert await store.append("a", head, "t", batch, [entry("1")])
        head = Head(head.position + 1, "t")
    other = await grow(store, "b", b"fine")
    SPOIL[kind](backend, damage)

    with pytest.raises(DamagedJournalError) as caught:
        await store.read("a")
    assert caught.value.readable == Tail(head, list(enumerate(BATCHES, 1))[: position - 1])
    assert await store.read("b") == Tail(other, [(1, b"fine")])

    head = await grow(store, "a", Freeing(b"tombstone"), after=head)
    assert await store.read("a", 3) == Tail(head, [(4, b"tombstone")])
    await store.erase("a", head)
    assert await store.read("a") == Tail(head, [(4, b"tombstone")])
    assert await store.remove("a", head, [entry("1").slot])
    assert await store.read("a") == Tail(EMPTY, [])
    assert kind == "sqlite" or backend.stored_bytes() < 500
