import json

import pytest
import redis
import upstash_redis

from sayso.errors import StoreError
from sayso.stores import open_store
from sayso.stores.base import EMPTY, Freeing, Head, Tail
from sayso.stores.redis import RedisStore
from sayso.stores.upstash import UpstashStore
from tests.bench.billing import billed
from tests.stores.journals import entry, grow, noise
from tests.support.stores import PASSWORD

both = pytest.mark.parametrize("kind", ["kv", "redis"])
rest = pytest.mark.parametrize("kind", ["kv"])


@pytest.fixture
def server(backend):
    with redis.Redis.from_url(backend.redis_url, decode_responses=True, protocol=2) as server:
        yield server


async def use_every_script(store):
    head = await grow(store, "a", noise(1_500_000), b"two", put=[entry("1")])
    await store.read("a")
    await store.entries("list")
    await store.erase("a", head)
    assert await store.remove("a", head, [entry("1").slot])


@rest
def test_upstashs_own_client_accepts_the_stand_in(backend):
    client = upstash_redis.Redis(backend.env["KV_REST_API_URL"], PASSWORD, allow_telemetry=False)
    assert client.set("a", "é😀")
    assert client.eval("return {redis.call('GET', KEYS[1]), 1, false}", ["a"]) == ["é😀", 1, None]
    assert client.pipeline().incr("n").get("a").exec() == [1, "é😀"]
    with pytest.raises(upstash_redis.errors.UpstashError, match="NOSCRIPT"):
        client.evalsha("0" * 40)


@rest
async def test_every_command_is_a_script_that_declares_its_keys(backend, store, server):
    with server.monitor() as monitor:
        await use_every_script(store)
        server.echo("done")
        seen = []
        while (command := monitor.next_command())["command"] != "ECHO done":
            seen.append(command)
    sent = iter(json.loads(request.body) for request in backend.traffic.log)
    touched = 0
    for command in seen:
        name, *arguments = command["command"].split(" ", 2)
        if name.startswith("EVAL"):
            _, _, count, *words = next(sent)
        elif command["client_type"] == "lua":
            assert arguments[0] in words[:count]
            touched += 1
    assert touched > 15
    assert {request.operation for request in backend.traffic.log} <= {"EVAL", "EVALSHA"}


@both
async def test_a_server_that_forgot_its_scripts_is_sent_them_again(store, server):
    head = await grow(store, "a", b"one")
    server.script_flush()
    head = await grow(store, "a", b"two", after=head)
    assert (await store.read("a")).head == head


@rest
async def test_both_protocols_share_data_and_prefixes_keep_it_apart(backend, store, server):
    server.set("a", "someone else's")
    head = await grow(store, "a", b"one", put=[entry("1")])
    assert await RedisStore(backend.redis_url).read("a") == Tail(head, [(1, b"one")])
    other = UpstashStore(backend.env["KV_REST_API_URL"], PASSWORD, prefix="other:")
    assert await other.read("a") == Tail(EMPTY, [])
    assert set(server.keys()) - set(server.keys("sayso:*")) == {"a"}


@both
async def test_only_the_parts_of_an_unfinished_append_expire(backend, store, server, impatient):
    await grow(store, "a", noise(1_500_000))
    backend.intercept = lambda request: "down" if b"the-entry" in request.body else None
    with pytest.raises(StoreError):
        await grow(store, "b", noise(1_500_000), put=[entry("the-entry")])
    expires = {key: server.ttl(key) > 0 for key in server.scan_iter()}
    assert expires == {"sayso:journal:a": False, "sayso:staged:b": True}


@both
async def test_a_wrong_password_is_named_and_not_shown(backend, monkeypatch):
    monkeypatch.setenv("KV_REST_API_TOKEN", "wrong-secret")
    store = open_store(backend.url.replace(PASSWORD, "wrong-secret"))
    with pytest.raises(StoreError, match="rejected the credentials") as caught:
        await store.read("a")
    assert "wrong-secret" not in f"{caught.value} {caught.value.__cause__}"


@pytest.fixture
def fill(server):
    yield lambda: server.config_set("maxmemory", 1)
    server.config_set("maxmemory", 0)


@both
@pytest.mark.parametrize("size", [3, 1_500_000])
async def test_a_full_database_changes_nothing(store, fill, size):
    head = await grow(store, "a", b"one", put=[entry("1")])
    fill()
    with pytest.raises(StoreError, match="is full"):
        await store.append("a", head, "t", noise(size), [entry("2")], [entry("1").slot])
    assert await store.read("a") == Tail(head, [(1, b"one")])
    assert await store.entries("list") == [entry("1")]


@both
@pytest.mark.parametrize("size", [3, 1_500_000])
async def test_a_full_database_lets_a_thread_be_deleted(store, server, fill, size):
    head = await grow(store, "a", b"one", put=[entry("1")])
    fill()
    server.script_flush()
    changes = {"put": [entry("2")], "drop": [entry("1").slot]}
    head = await grow(store, "a", Freeing(noise(size)), after=head, **changes)
    for _ in range(2):
        await store.erase("a", head)
    assert await store.read("a") == Tail(head, [(2, noise(size))])
    assert await store.remove("a", head, [entry("2").slot])
    assert server.dbsize() == 0


@both
async def test_each_call_takes_few_billed_commands(backend, store):
    await use_every_script(store)

    async def commands(call):
        before = billed(backend)
        await call
        return (billed(backend) - before)["commands"]

    put = [entry(str(number)) for number in range(45)]
    assert await commands(store.append("a", EMPTY, "t", b"one")) == 3
    assert await commands(store.append("a", Head(1, "t"), "t", b"two", put)) == 5
    assert await commands(store.append("a", Head(2, "t"), "t", b"3", [entry("x", b"")])) == 4
    assert await commands(store.poll("a", Head(3, "t"))) == 1
    assert await commands(store.read("a")) == 2
    assert await commands(store.entries("list")) == 3
    assert await commands(store.remove("b", EMPTY, [slot for slot, _ in put])) == 5


@both
async def test_what_the_first_release_stored_is_read_and_changed(store, server):
    journal = {"first": "70.t", "head": "71.u", "70": "0:one", "71": "1:tw", "71.1": "o"}
    server.hset("sayso:journal:a", mapping=journal)
    server.zadd("sayso:order:list", {"1": 0})
    server.hset("sayso:values:list", "1", "value")
    assert await store.read("a") == Tail(Head(71, "u"), [(70, b"one"), (71, b"two")])
    assert await store.entries("list") == [entry("1")]
    assert await store.remove("a", Head(71, "u"), [entry("1").slot])
    assert server.dbsize() == 0
