"""Threads that 0.1.0 wrote, in the operator's lists: before, during and after a backfill."""

import itertools

import pytest

import sayso as ai
from sayso.errors import StoreError
from sayso.stores.memory import MemoryStore
from sayso.threads.keys import Keys
from tests.support.desk import DAY, ok
from tests.support.operating import (
    ADMIN,
    ERASER,
    dump,
    exported,
    released_writes,
    used,
    write_as_released,
)
from tests.support.operating import backend as backend
from tests.threads.as_released import ANN, THREADS
from tests.threads.test_format import holds, replay, sample

KEYS = Keys("sayso")


@pytest.fixture
def writes():
    return released_writes()


def backfill(desk, **options):
    return desk.start().threads.admin.backfill(**options)


async def is_behind(desk):
    """The three ways that the routes say so must agree."""
    http = desk.http(ADMIN)
    said = [ok(await http.get(f"/api/{name}"))["needs_backfill"] for name in ("audit", "usage")]
    (answer,) = {*said, "x-needs-backfill" in (await http.get("/api/audit?format=csv")).headers}
    return answer


def of_thread(entries, name):
    return [entry for entry in entries if entry["thread_id"] == name]


async def test_released_threads_join_the_lists_and_can_be_erased(desk, backend):
    views = await write_as_released(backend, desk.store)
    assert (await exported(desk), await used(desk), await is_behind(desk)) == ([], [], True)
    own, listed = await exported(desk, owner="ann"), ok(await desk.http().get("/api/chat"))
    for name in THREADS:
        assert holds(of_thread(own, name), views[f"/api/chat/{name}/audit"]["entries"])

    await desk.chat(id="paid").say("Hello")  # Any write brings a thread along.
    assert (await exported(desk), await is_behind(desk)) == (of_thread(own, "paid"), True)

    assert await backfill(desk) == {"listed": len(THREADS) - 1, "ownerless": 1}
    whole = await exported(desk)
    assert all(of_thread(whole, name) == of_thread(own, name) for name in THREADS)
    assert (len(whole), await is_behind(desk)) == (len(own), False)
    assert [row["owner"] for row in await used(desk)] == ["ann"]
    assert await backfill(desk) == {"ownerless": 1}
    assert len(ok(await desk.http().get("/api/chat"))["threads"]) == len(listed["threads"])
    assert len(await desk.inbox("gus:finance+reviewer")) == 4

    assert ok(await desk.http(ERASER).delete("/api/people/ann"))["erased"] == len(THREADS)
    assert b"Refunded deleted" in dump(backend)
    assert await backfill(desk, purge_deleted=True) == {"purged": 1}
    assert b"refund" not in dump(backend).lower()


async def test_a_person_is_erased_before_any_backfill(desk, writes):
    await replay(writes, desk.store)
    assert ok(await desk.http(ERASER).delete("/api/people/ann"))["erased"] == len(THREADS)
    assert await backfill(desk, purge_deleted=True) == {"purged": 1}
    assert b"refund" not in desk.stored.lower()


async def test_usage_is_what_the_release_stored(desk, writes):
    await replay(writes, desk.store)
    await backfill(desk)
    kept = (w for w in writes if w["key"] != KEYS.thread(ANN, "deleted"))
    steps = [r["message"] for w in kept for r in w["batch"]["records"] if r["type"] == "message"]
    (row,) = await used(desk)
    for name in ("input_tokens", "output_tokens"):
        assert row[name] == sum(step["usage"][name] for step in steps if "usage" in step) > 0


@pytest.mark.parametrize("fault", ["down", "lost"])
async def test_a_backfill_that_stops_at_any_request_is_finished_by_the_next(desk, writes, fault):
    await replay(writes, desk.store)
    await backfill(desk, purge_deleted=True)
    whole, journals = (await exported(desk), await used(desk)), set(desk.store.heads)
    for last in itertools.count():
        await replay(writes, store := MemoryStore())
        desk.store, calls = store, itertools.count()
        threads = desk.start().threads
        threads.store.fault = lambda _, n=last, calls=calls: fault * (next(calls) >= n)
        try:
            await threads.admin.backfill(purge_deleted=True)
            break
        except StoreError:
            assert await is_behind(desk) or await exported(desk) == whole[0]
        await backfill(desk, purge_deleted=True)
        assert (await exported(desk), await used(desk), set(store.heads)) == (*whole, journals)
    assert last > 15


async def test_a_long_thread_is_listed_over_several_writes(desk, monkeypatch):
    monkeypatch.setattr("sayso.threads.fold.MARKS_A_WRITE", 2)
    monkeypatch.setenv("SAYSO_NAME", "frozen")
    writes, views = sample(1)
    await replay(writes, desk.store)
    await backfill(desk)
    (then,) = [view for view in views.values() if len(view.get("entries", ())) > 10]
    entries = await exported(desk, f"{ADMIN}@shop")
    deleted = [entry["event"] for entry in then["entries"]].index("deleted")
    assert holds(entries, then["entries"][deleted + 1 :])


async def test_it_does_not_count_as_use(desk, writes, monkeypatch):
    await replay(writes, desk.store)
    desk.ahead += 30 * DAY
    await backfill(desk)
    monkeypatch.setenv("SAYSO_RETENTION_DAYS", "7")
    await desk.sweep()
    assert KEYS.thread(ANN, "paid") not in desk.store.heads
    assert of_thread(await exported(desk), "paid") == []


async def test_a_turn_that_the_release_is_running_is_left_alone(desk, writes):
    await replay(writes[:1], desk.store)
    desk.ahead = writes[0]["batch"]["at"] - ai.ids.now()
    before = desk.stored
    assert (await backfill(desk), desk.stored) == ({"running": 1}, before)
    desk.ahead += 60
    assert await backfill(desk) == {"listed": 1}


async def test_a_damaged_thread_is_counted_and_a_lost_one_forgotten(desk, writes, caplog):
    await replay(writes, desk.store)
    desk.store.batches[damaged := KEYS.thread(ANN, "paid")][2] = b"{"
    del desk.store.heads[lost := KEYS.thread(ANN, "staff")], desk.store.batches[lost]
    assert await backfill(desk) == {"listed": len(THREADS) - 2, "failed": 1, "ownerless": 1}
    assert damaged in caplog.text
    ok(await desk.http().delete("/api/chat/paid"))
    assert not await is_behind(desk)


async def test_a_purge_spares_a_thread_whose_id_was_used_again(desk, writes):
    await replay(writes, desk.store)
    await backfill(desk)
    chat = await desk.chat(id="deleted").say("Hello")
    assert await backfill(desk, purge_deleted=True) == {}
    assert (await chat.reload()).text == "Done."
