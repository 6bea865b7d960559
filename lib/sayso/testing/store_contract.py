"""What `Store` promises, as tests that any store can be put through."""

import asyncio
import random
from collections.abc import Callable

import pytest

from sayso.stores.base import EMPTY, Freeing, Head, Slot, Store, Tail, wide
from sayso.stores.memory import MemoryStore
from sayso.testing.journals import entry, grow, noise

BIG_BATCHES: dict[str, Callable[[], bytes]] = {
    "past an item": lambda: noise(500_000),
    "20 MB": lambda: noise(20_000_000),
    "cut inside a character": lambda: b"x" + "😀".encode() * 600_000,
    "six times longer in JSON": lambda: b"\1" * 2_500_000,
}


@pytest.mark.asyncio
class StoreContract:
    """Subclass it as `TestSomething`, with a fixture `store` that gives an empty store.

    It needs pytest and pytest-asyncio. Big values are compared outside of `assert`, since pytest
    would take minutes to show how they differ.
    """

    async def test_a_journal_that_was_never_written_is_empty(self, store: Store) -> None:
        assert await store.read("a") == await store.read("a", 7) == Tail(EMPTY, [])
        assert await store.entries("list") == []

    async def test_batches_come_back_in_order_from_any_position(self, store: Store) -> None:
        batches = [b"batch %d" % number for number in range(1, 13)]
        head = await grow(store, "a", *batches)
        for after in (0, 1, 9, 11, 12, 40):
            assert await store.read("a", after) == Tail(head, list(enumerate(batches, 1))[after:])

    async def test_any_text_comes_back_unchanged(self, store: Store) -> None:
        texts = ["", "OK", "0", "3:x", " é 😀 \u2028\ufeff ", '\0\r\n"\\', "null", "é😀" * 900]
        batches = [text.encode() for text in texts]
        put = [entry(str(number), batch) for number, batch in enumerate(batches)]
        await grow(store, "a", *batches, put=put)
        assert (await store.read("a")).batches == list(enumerate(batches, 1))
        assert await store.entries("list") == put

    async def test_journals_and_lists_with_like_names_stay_apart(self, store: Store) -> None:
        names = ["a", "A", "a:1", "a.1", "a-", "head", "1", "1.0"]
        for name in names:
            put = [entry("head", name.encode(), name)]
            assert await store.append(name, EMPTY, "1.a:b", name.encode(), put)
        for name in names:
            assert await store.read(name) == Tail(Head(1, "1.a:b"), [(1, name.encode())])
            assert await store.entries(name) == [entry("head", name.encode(), name)]

    async def test_an_append_anywhere_but_the_end_changes_nothing(self, store: Store) -> None:
        first = await grow(store, "a", b"one", put=[entry("kept")])
        head = await grow(store, "a", b"two", after=first)
        for after in (EMPTY, first, Head(2, "other"), Head(1, head.token), Head(3, head.token)):
            assert not await store.append(
                "a", after, "t", b"x", [entry("new")], [entry("kept").slot]
            )
        assert not await store.append("b", head, "t", b"x")
        assert await store.read("a") == Tail(head, [(1, b"one"), (2, b"two")])
        assert await store.entries("list") == [entry("kept")]

    async def test_a_repeated_append_is_refused(self, store: Store) -> None:
        assert await store.append("a", EMPTY, "t", b"one")
        assert not await store.append("a", EMPTY, "t", b"one")
        assert await store.read("a") == Tail(Head(1, "t"), [(1, b"one")])

    async def test_one_of_fifty_racers_wins(self, store: Store) -> None:
        head = await grow(store, "a", b"start")
        tokens = [f"t{number}" for number in range(50)]
        won = await asyncio.gather(
            *(store.append("a", head, t, t.encode(), [entry(t)]) for t in tokens)
        )
        (winner,) = (token for token, wins in zip(tokens, won, strict=True) if wins)
        assert await store.read("a", 1) == Tail(Head(2, winner), [(2, winner.encode())])
        assert await store.entries("list") == [entry(winner)]

    async def test_entries_are_in_byte_order_and_paged(self, store: Store) -> None:
        keys = ["-", ".", "0", "10", "9", ":", "B", "Z", "_", "a", "a-", "a.b", "aa"]
        await grow(store, "a", b"x", put=[entry(key) for key in reversed(keys)])
        assert await store.entries("list") == [entry(key) for key in keys]
        assert await store.entries("list", "9", 2) == [entry(":"), entry("B")]
        assert await store.entries("list", "C", 1) == [entry("Z")]
        assert await store.entries("list", "aa") == await store.entries("list", limit=0) == []

    async def test_a_wide_list_is_a_list_like_any_other(self, store: Store) -> None:
        name = wide("list", 8)
        put = [entry(f"{number:02}", list_name=name) for number in range(88)]
        others = [entry("00", b"other", "list"), entry("00", b"other", wide("list", 4))]
        head = await grow(store, "a", b"x", put=put + others)
        put[1] = entry("01", b"new", name)
        await grow(store, "a", b"y", after=head, put=[put[1]], drop=[put.pop().slot])
        assert await store.remove("absent", EMPTY, [put.pop().slot])
        for limit in (0, 1, 7, 30, 86, 100):
            assert await store.entries(name, limit=limit) == put[:limit]
            assert await store.entries(name, "69", limit) == put[70:][:limit]
        for other in others:
            assert await store.entries(other.slot.list_name) == [other]

    async def test_polling_sees_what_is_new(self, store: Store) -> None:
        assert await store.poll("a", EMPTY) == Tail(EMPTY, [])
        first = await grow(store, "a", b"one")
        assert await store.poll("a", first) == Tail(first, [])
        head = await grow(store, "a", b"two", after=first)
        assert await store.poll("a", first) == Tail(head, [(2, b"two")])
        assert await store.poll("a", Head(2, "other")) == Tail(head, [])
        assert await store.poll("absent", head) == Tail(EMPTY, [])

    async def test_entries_are_replaced_and_dropped(self, store: Store) -> None:
        head = await grow(
            store, "a", b"x", put=[entry("1"), entry("2"), entry("2", list_name="other")]
        )
        drop = [Slot("list", "2"), Slot("list", "absent"), Slot("nowhere", "1")]
        await grow(store, "a", b"y", after=head, put=[entry("1", b"new")], drop=drop)
        assert await store.entries("list") == [entry("1", b"new")]
        assert await store.entries("other") == [entry("2", list_name="other")]

    async def test_an_empty_value_replaces_and_is_replaced(self, store: Store) -> None:
        head = EMPTY
        for values in [(b"", b"1"), (b"2", b""), (b"", b"")]:
            put = [entry("1", values[0]), entry("2", values[1])]
            head = await grow(store, "a", b"x", after=head, put=put)
            assert await store.entries("list") == put

    async def test_the_fullest_change_of_lists_goes_with_a_big_batch(self, store: Store) -> None:
        put = [entry(f"{number:02}", noise(32 * 1024, number)) for number in range(90)]
        head = await grow(store, "a", noise(2_000_000), put=put)
        assert await store.entries("list") == put
        assert await store.entries("list", "04", 70) == put[5:75]
        assert await store.remove("a", head, [slot for slot, _ in put])
        assert await store.entries("list") == []

    @pytest.mark.parametrize("shape", BIG_BATCHES)
    async def test_a_big_batch_comes_back_whole(self, store: Store, shape: str) -> None:
        batches = [b"before", BIG_BATCHES[shape](), b"after"]
        head = await grow(store, "a", *batches)
        whole = await store.read("a") == Tail(head, list(enumerate(batches, 1)))
        assert whole

    async def test_a_journal_longer_than_a_reply_comes_back_whole(self, store: Store) -> None:
        batches = [noise(300_000, seed) for seed in range(36)]
        head = await grow(store, "a", *batches)
        whole = await store.read("a") == Tail(head, list(enumerate(batches, 1)))
        assert whole

    async def test_erasing_keeps_only_the_last_batch(self, store: Store) -> None:
        heads = [EMPTY]
        for number in range(30):
            heads.append(await grow(store, "a", b"%d" % number, after=heads[-1]))
        for _ in range(2):
            await store.erase("a", heads[-1])
            assert (
                await store.read("a") == await store.read("a", 3) == Tail(heads[-1], [(30, b"29")])
            )
        for stale in (heads[0], heads[1], heads[-2]):
            assert not await store.append("a", stale, "t", b"late")
        head = await grow(store, "a", b"next", after=heads[-1])
        assert await store.read("a") == Tail(head, [(30, b"29"), (31, b"next")])

    async def test_a_journal_that_ends_elsewhere_is_neither_erased_nor_removed(
        self, store: Store
    ) -> None:
        old = await grow(store, "a", b"1", b"2", put=[entry("kept")])
        head = await grow(store, "a", b"3", after=old)
        for wrong in (old, EMPTY, Head(3, "other")):
            await store.erase("a", wrong)
            assert not await store.remove("a", wrong, [entry("kept").slot])
        assert await store.read("a") == Tail(head, [(1, b"1"), (2, b"2"), (3, b"3")])
        assert await store.entries("list") == [entry("kept")]

    async def test_a_replaced_journal_is_safe_from_those_who_knew_the_old_one(
        self, store: Store
    ) -> None:
        old = await grow(store, "a", b"old 1", b"old 2", put=[entry("1")])
        await store.erase("a", old)
        assert await store.remove("a", old, [entry("1").slot])
        assert await store.read("a") == Tail(EMPTY, [])
        assert await store.entries("list") == []
        assert not await store.append("a", old, "t", b"late")

        new = await grow(store, "a", b"new 1", b"new 2")
        assert not await store.append("a", old, "t", b"late")
        await store.erase("a", old)
        assert not await store.remove("a", old)
        assert await store.read("a") == Tail(new, [(1, b"new 1"), (2, b"new 2")])

    async def test_entries_are_dropped_by_removing_a_journal_that_is_not_there(
        self, store: Store
    ) -> None:
        put = [entry(f"{number:02}") for number in range(90)]
        await grow(store, "a", b"x", put=put)
        await grow(store, "b", b"x", put=[entry("kept")])
        for _ in range(2):
            assert await store.remove("absent", EMPTY, [slot for slot, _ in put])
            assert await store.entries("list") == [entry("kept")]
        assert await store.read("absent") == Tail(EMPTY, [])

    async def test_ten_thousand_entries_come_in_one_call(self, store: Store) -> None:
        put = [entry(f"{number:05}", b"%d" % number) for number in range(10_050)]
        for start in range(0, len(put), 90):
            await grow(store, f"a{start}", b"x", put=put[start : start + 90])
        whole = await store.entries("list", "00009", 10_000) == put[10:10_010]
        assert whole

    async def test_a_big_value_lives_under_the_longest_names(self, store: Store) -> None:
        key, value = "k" * 100, noise(4 * 1024 * 1024)
        listed = entry("s" * 100, list_name="l" * 100)
        head = await grow(store, key, value, put=[listed])
        whole = await store.read(key) == Tail(head, [(1, value)])
        assert whole
        assert await store.entries("l" * 100) == [listed]
        assert await store.remove(key, head, [listed.slot])
        assert await store.read(key) == Tail(EMPTY, [])

    async def test_a_freeing_batch_is_kept_like_any_other(self, store: Store) -> None:
        head = await grow(store, "a", b"one", Freeing(b"two"))
        assert not await store.append("a", EMPTY, "t", Freeing(b"late"))
        assert await store.read("a") == Tail(head, [(1, b"one"), (2, b"two")])

    async def test_any_sequence_of_calls_agrees_with_the_reference(self, store: Store) -> None:
        chance, reference, heads = random.Random(1), MemoryStore(), [EMPTY]

        async def both(method: str, *arguments: object) -> None:
            result = await getattr(store, method)(*arguments)
            assert result == await getattr(reference, method)(*arguments), (method, arguments)

        for step in range(80):
            key = chance.choice("ab")
            head = (
                (await reference.read(key)).head if chance.random() < 0.7 else chance.choice(heads)
            )
            kept, dropped = chance.sample("123", 2)
            roll = chance.random()
            if roll < 0.7:
                changes = [entry(kept, b"%d" % step)], [entry(dropped).slot]
                await both("append", key, head, f"t{step}", b"%d" % step, *changes)
                heads.append(Head(head.position + 1, f"t{step}"))
            else:
                await both("erase", key, head)
                if roll > 0.85:
                    await both("remove", key, head, [entry(dropped).slot])
            await both("read", key, chance.randrange(4))
        await both("entries", "list")

    async def test_a_closed_store_can_be_used_again(self, store: Store) -> None:
        head = await grow(store, "a", b"one")
        await store.aclose()
        assert (await store.read("a")).head == head
