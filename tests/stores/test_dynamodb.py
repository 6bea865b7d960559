import json
import zlib
from base64 import b64encode
from collections import Counter
from unittest.mock import Mock

import boto3
import pytest

from sayso.errors import ConfigError, StoreError
from sayso.stores import open_store
from sayso.stores.base import EMPTY, Tail, wide
from sayso.stores.dynamodb import create_table
from tests.stores.journals import entry, grow, noise, pause_at


@pytest.fixture
def kind():
    return "dynamodb"


@pytest.fixture
def table(backend):
    return backend.url.removeprefix("dynamodb://")


@pytest.fixture
def client(backend):
    return boto3.client("dynamodb")


def packed(batch):
    return {"B": b64encode(zlib.compress(batch)).decode()}


def answer_first(backend, operation, *replies):
    replies = iter(replies)
    backend.intercept = lambda it: next(replies, None) if it.operation == operation else None


async def test_creating_a_table_twice_is_harmless(store, table, client):
    head = await grow(store, "a", b"one")
    assert create_table(table) is False
    assert (await store.read("a")).head == head

    assert create_table(f"{table}-new") is True
    await grow(open_store(f"dynamodb://{table}-new"), "a", b"one")
    made = client.describe_table(TableName=f"{table}-new")["Table"]
    assert made["BillingModeSummary"]["BillingMode"] == "PAY_PER_REQUEST"
    backups = client.describe_continuous_backups(TableName=f"{table}-new")
    recovery = backups["ContinuousBackupsDescription"]["PointInTimeRecoveryDescription"]
    assert recovery["PointInTimeRecoveryStatus"] == "ENABLED"


def test_creating_waits_until_the_table_is_ready(backend, table, monkeypatch):
    monkeypatch.setattr("sayso.stores.dynamodb.time", Mock())
    answer_first(backend, "DescribeTable", (200, {"Table": {"TableStatus": "CREATING"}}))
    assert create_table(f"{table}-slow")
    operations = [request.operation for request in backend.traffic.log]
    assert operations == ["CreateTable", *["DescribeTable"] * 2, "UpdateContinuousBackups"]


async def test_a_table_with_other_keys_is_refused(table, client):
    client.create_table(
        TableName=f"{table}-other",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    with pytest.raises(ConfigError, match="pk and sk"):
        create_table(f"{table}-other")
    with pytest.raises(StoreError, match="pk and sk"):
        await grow(open_store(f"dynamodb://{table}-other"), "a", b"one")


async def test_a_missing_table_names_the_fix(backend):
    store = open_store("dynamodb://Absent")
    for call in (store.read("a"), grow(store, "a", b"one")):
        with pytest.raises(StoreError, match=r"table Absent in us-east-1.*sayso create-table"):
            await call


async def test_the_region_comes_from_either_variable(store, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "absent"))
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(StoreError, match="Set AWS_REGION"):
        await store.read("a")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    assert (await store.read("a")).batches == []


async def test_the_region_that_the_errors_name_comes_first(backend, monkeypatch):
    monkeypatch.setenv("AWS_REGION", " EU-West-1\r\n")
    with pytest.raises(StoreError, match="table Absent in eu-west-1"):
        await open_store("dynamodb://Absent").read("a")


async def test_bad_credentials_name_the_fix(backend, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        with pytest.raises(StoreError, match="AWS_SECRET_ACCESS_KEY"):
            await store.read("a")
    backend.fail((400, {"__type": "ExpiredTokenException"}))
    with pytest.raises(StoreError, match="rejected the AWS credentials"):
        await store.read("a")


async def test_a_cancelled_transaction_is_a_new_one_and_an_unanswered_one_the_same(backend, store):
    faults = iter(["conflict", "down", (500, {"__type": "InternalServerError"})])
    backend.intercept = lambda request: next(faults, None)
    await grow(store, "a", b"one")
    first, *rest = (json.loads(sent.body)["ClientRequestToken"] for sent in backend.traffic.log)
    assert rest == [rest[0]] * 3
    assert first != rest[0]


async def test_every_read_is_consistent(backend, store):
    await store.erase("a", await grow(store, "a", b"one", noise(600_000)))
    await store.read("a")
    await store.entries("list")
    reads = [request for request in backend.traffic.log if not request.writes]
    assert {request.operation for request in reads} == {"Query", "GetItem"}
    assert all(json.loads(request.body)["ConsistentRead"] for request in reads)


async def test_a_query_that_meets_half_a_transaction_gives_a_whole_journal(backend, store):
    head = await grow(store, "a", b"one")
    marker = {"sk": {"S": "head"}, "h": {"S": f"000000001.{head.token}"}}
    first = {"sk": marker["h"], "z": packed(b"one")}
    ahead = {"sk": {"S": "000000002.t"}, "z": packed(b"two")}
    for items in ([marker], [marker, ahead, first]):
        answer_first(backend, "Query", (200, {"Items": items}))
        assert await store.read("a") == Tail(head, [(1, b"one")])


async def test_deletes_that_were_left_unprocessed_are_sent_again(backend, store, table):
    head = await grow(store, "a", b"one", b"two")

    def leave_all(request):
        if request.operation != "BatchWriteItem":
            return None
        backend.heal()
        return 200, {"UnprocessedItems": json.loads(request.body)["RequestItems"]}

    backend.intercept = leave_all
    await store.erase("a", head)
    assert (await store.read("a")).batches == [(2, b"two")]


async def test_parts_that_a_cut_off_removal_left_go_with_the_next(backend, store, impatient):
    head = await grow(store, "a", noise(2_000_000))
    backend.intercept = lambda request: "down" if request.operation == "BatchWriteItem" else None
    with pytest.raises(StoreError):
        await store.remove("a", head)
    backend.heal()
    assert await store.remove("a", (await store.read("a")).head)
    assert backend.stored_bytes() == 0


async def test_a_big_write_that_loses_its_parts_to_a_removal_says_so(backend, store, impatient):
    async with pause_at(backend, 4, store.append("a", EMPTY, "t", noise(2_000_000))) as writing:
        backend.intercept = lambda it: "down" if it.operation == "BatchWriteItem" else None
        with pytest.raises(StoreError):
            await store.remove("a", EMPTY)
    with pytest.raises(StoreError, match="interrupted"):
        await writing
    assert await store.read("a") == Tail(EMPTY, [])


async def test_a_wide_list_is_spread_evenly_over_partition_keys(store, table, client):
    for start in range(0, 1800, 90):
        put = [entry(f"{start + number:014}", list_name=wide("due", 8)) for number in range(90)]
        await grow(store, f"a{start}", b"x", put=put)
    items = client.scan(TableName=table)["Items"]
    sizes = Counter(item["pk"]["S"] for item in items if "b" in item)
    assert set(sizes) == {f"#due.x8#{number}" for number in range(8)}
    assert max(sizes.values()) < 1.2 * 1800 / 8


async def test_a_plain_list_is_read_in_one_request_a_page(backend, store):
    await grow(store, "a", b"x", put=[entry(f"{n:02}", noise(30_000)) for n in range(90)])
    backend.traffic.reset()
    assert len(await store.entries("list", limit=50)) == 50
    assert [json.loads(request.body)["Limit"] for request in backend.traffic.log] == [50, 15]
