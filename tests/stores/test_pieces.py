"""Stores that take several requests for one call, when the journal changes between two."""

import asyncio

import pytest

from sayso.errors import StoreError
from sayso.stores.base import EMPTY, Tail
from tests.stores.journals import entry, grow, noise, pause_at
from tests.support.stores import PIECEMEAL

pytestmark = pytest.mark.parametrize("kind", PIECEMEAL)


async def test_the_parts_of_a_cut_off_batch_go_with_the_journal(backend, store, impatient):
    async def cut_off(after, token):
        backend.intercept = lambda request: "down" if b"the-entry" in request.body else None
        with pytest.raises(StoreError):
            await store.append("a", after, token, noise(3_000_000), [entry("the-entry")])
        backend.heal()

    head = await grow(store, "a", b"one")
    await cut_off(head, "first")
    assert backend.stored_bytes() > 1_000_000
    head = await grow(store, "a", b"tombstone", after=head)
    await store.erase("a", head)
    assert backend.stored_bytes() < 1_000

    await cut_off(head, "second")
    assert await store.remove("a", head)
    assert not await store.append("a", head, "late", noise(3_000_000))
    assert backend.stored_bytes() == 0


async def replace(store, *batches):
    head = await grow(store, "a", b"tombstone", after=(await store.read("a")).head)
    await store.erase("a", head)
    assert await store.remove("a", head)
    return await grow(store, "a", *batches)


@pytest.mark.parametrize("sizes", [[300_000] * 7, [10, 1_200_000]], ids=["pages", "parts"])
async def test_a_read_never_mixes_a_journal_with_its_replacement(backend, store, sizes):
    await grow(store, "a", *(noise(size) for size in sizes))
    await store.read("a")
    batches = [noise(size, 1) for size in sizes]
    async with pause_at(backend, 2, store.read("a")) as reading:
        head = await replace(store, *batches)
    whole = await reading == Tail(head, list(enumerate(batches, 1)))
    assert whole


async def test_a_long_read_stops_at_the_head_that_it_gives(backend, store):
    batches = [*(noise(300_000, seed) for seed in range(7)), b"meanwhile"]
    head = await grow(store, "a", *batches[:-1])
    await store.read("a")
    async with pause_at(backend, 2, store.read("a")) as reading:
        await grow(store, "a", batches[-1], after=head)
    tail = await reading
    whole = tail.batches == list(enumerate(batches, 1))[: tail.head.position]
    assert whole
    assert tail.head.position >= 7


async def test_an_eraser_that_wakes_late_spares_the_replacement(kind, backend, store):
    for request in (1, 2, 3) if kind == "dynamodb" else (1,):
        old = await replace(store, b"old 1", b"old 2")
        async with pause_at(backend, request, store.erase("a", old)) as erasing:
            new = await replace(store, b"new 1", b"new 2")
        await erasing
        assert await store.read("a") == Tail(new, [(1, b"new 1"), (2, b"new 2")])


async def test_a_big_write_that_wakes_after_its_parts_were_erased_stores_nothing(backend, store):
    await grow(store, "loads the scripts", noise(1_500_000))
    async with pause_at(backend, 2, store.append("a", EMPTY, "t", noise(1_100_000))) as writing:
        await replace(store)
    (outcome,) = await asyncio.gather(writing, return_exceptions=True)
    assert outcome is False or isinstance(outcome, StoreError)
    assert await store.read("a") == Tail(EMPTY, [])
