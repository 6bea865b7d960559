"""Stores across a network that hangs up, refuses, or goes silent."""

import asyncio
import threading

import pytest

from sayso.errors import StoreError
from sayso.stores import open_store
from sayso.stores.base import Head, Tail
from tests.stores.journals import entry, grow, noise, pause_at
from tests.support.stores import PASSWORD, REMOTE

pytestmark = pytest.mark.parametrize("kind", REMOTE)


async def test_an_append_and_a_short_read_are_one_request_each(backend, store):
    head = await grow(store, "a", b"one")
    await store.read("a")
    backend.traffic.reset()
    await grow(store, "a", b"two", after=head, put=[entry("1")], drop=[entry("2").slot])
    for key, after in [("a", 0), ("a", 2), ("absent", 0)]:
        await store.read(key, after)
    assert backend.traffic.requests == 4


@pytest.mark.parametrize("fault", ["down", "throttled"])
async def test_a_passing_fault_is_ridden_out(backend, store, fault):
    backend.fail(fault, times=3)
    head = await grow(store, "a", b"one")
    backend.fail(fault, times=3)
    assert await store.read("a") == Tail(head, [(1, b"one")])


@pytest.mark.parametrize("fault", ["down", "throttled"])
async def test_a_lasting_fault_is_an_error_and_the_retry_works(backend, store, impatient, fault):
    head = await grow(store, "a", b"one")
    backend.fail(fault)
    calls = [
        store.append("a", head, "t", b"two"),
        store.read("a"),
        store.erase("a", head),
        store.remove("a", head),
        store.entries("list"),
    ]
    for error in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(error, StoreError)
        assert "Try again" in error.message
        assert PASSWORD not in error.message
    backend.heal()
    assert await store.append("a", head, "t", b"two")


async def test_a_read_only_store_says_so_at_once_and_still_reads(backend, store):
    head = await grow(store, "a", b"one")
    backend.fail("read-only")
    backend.traffic.reset()
    with pytest.raises(StoreError, match=r"read-only|Allow dynamodb:PutItem") as caught:
        await store.append("a", head, "t", b"two")
    assert "arn:" not in caught.value.message
    assert backend.traffic.requests == 1
    assert await store.read("a") == Tail(head, [(1, b"one")])


@pytest.mark.parametrize("size", [10, 2_500_000])
async def test_a_write_whose_reply_is_lost_happens_once(backend, store, size):
    head = await grow(store, "a", noise(size, 1))
    seen = set()

    def lose_each_first_reply(request):
        if request.writes and request.body not in seen:
            seen.add(request.body)
            return "lost"
        return None

    backend.intercept = lose_each_first_reply
    await store.append("a", head, "mine", noise(size), [entry("1")])
    assert await store.read("a", 1) == Tail(Head(2, "mine"), [(2, noise(size))])
    assert await store.entries("list") == [entry("1")]


async def test_a_big_batch_that_is_cut_off_is_not_seen_and_can_be_sent_again(
    backend, store, impatient
):
    head = await grow(store, "a", b"one")
    backend.intercept = lambda request: "down" if b"the-entry" in request.body else None
    with pytest.raises(StoreError):
        await store.append("a", head, "t", noise(3_000_000), [entry("the-entry")])
    backend.heal()
    assert await store.read("a") == Tail(head, [(1, b"one")])
    assert await store.append("a", head, "t", noise(3_000_000), [entry("the-entry")])
    assert (await store.read("a", 1)).batches == [(2, noise(3_000_000))]


async def test_a_hung_request_holds_up_no_other(backend, store):
    async with pause_at(backend, 1, store.read("a")) as reading:
        head = await grow(store, "a", b"one")
    assert (await reading).head == head


async def test_a_connection_that_went_silent_in_a_freeze_is_replaced(backend, monkeypatch):
    modules = {"dynamodb": "threaded", "kv": "threaded", "postgres": "postgres_connections"}
    module = modules.get(backend.kind, backend.kind)
    monkeypatch.setattr(f"sayso.stores.{module}.REPLY_SECONDS", 0.3)
    monkeypatch.setattr("sayso.stores.threaded.RETRY_SECONDS", 0.2)
    store = open_store(backend.url)
    head = await grow(store, "a", b"one")
    over = threading.Event()

    def go_silent(request):
        backend.heal()
        over.wait()
        return "down"

    backend.intercept = go_silent
    try:
        assert (await store.read("a")).head == head
    finally:
        over.set()
        await store.aclose()
