"""Threads that the released code wrote, on each store, and a rollback to that code."""

import pytest

import sayso as ai
from sayso.stores import open_store
from sayso.threads import format1
from sayso.threads.keys import Keys
from tests.support.chat import client
from tests.support.desk import DAY, ok
from tests.support.released import run_released
from tests.support.stores import KINDS, fresh_store
from tests.threads import as_released
from tests.threads.as_released import ANN, FAY, THREADS, make_app
from tests.threads.test_format import holds, replay

KEYS = Keys("sayso")
LISTS_OF_THE_LIVING = [
    KEYS.due,
    format1.due(KEYS),
    KEYS.threads_of(ANN),
    KEYS.inbox_of(ANN),
    KEYS.confirmations(None),
    *(KEYS.inbox_for(None, role) for role in ("finance", "reviewer", "*")),
]


@pytest.fixture(params=KINDS)
async def released(request):
    """A store with the release's threads in it, and what the release showed of them."""
    with fresh_store(request.param) as backend:
        url = "memory" if backend.url.startswith("postgres") else backend.url
        made, store = run_released(as_released.__file__, "write", url), open_store(backend.url)
        await replay(made["writes"], store)
        yield store, made["views"]
        await store.aclose()


async def waiting_for(app, person):
    return {each["thread_id"]: each["id"] for each in (await app.threads.approvals(person)).items}


async def test_released_threads_open_go_on_and_leave_nothing_behind(released, desk, monkeypatch):
    store, views = released
    app, gus = make_app(store, waker=desk.alarms), ai.Principal("gus", ["finance", "reviewer"])
    for path, then in views.items():
        if path != "/api/chat/owed":
            now = ok(await client(app).get(path))
            assert holds(now, then), path
    assert set(await waiting_for(app, FAY)) == {"expiring"}
    assert set(await waiting_for(app, gus)) == {"confirm", "staff", "expiring", "regenerated"}

    desk.ahead += 3_601
    swept = await app.threads.sweep()
    assert (swept["expired"], swept["resumed"]) == (1, 2)
    for name, id in (await waiting_for(app, gus)).items():
        if name != "regenerated":
            decided = await app.threads.decide(gus, id, granted=True)
            assert decided.result.output == f"Refunded {name}"

    for name in THREADS:
        await app.threads.delete(ANN, name)
    assert [await store.entries(name) for name in LISTS_OF_THE_LIVING] == [[]] * 8
    monkeypatch.setenv("SAYSO_RETENTION_DAYS", "1")
    desk.ahead += 3 * DAY
    assert (await make_app(store).threads.sweep())["removed"] == len(THREADS) + 1
    assert await store.entries(KEYS.used) == await store.entries(format1.used(KEYS)) == []


async def test_after_a_rollback_the_release_refuses_what_was_written_since():
    with fresh_store("sqlite") as backend:
        before = run_released(as_released.__file__, "write", backend.url)["views"]
        app = make_app(store := open_store(backend.url))
        await app.threads.decide(ANN, (await waiting_for(app, ANN))["confirm"], granted=True)
        await app.threads.send(ANN, "paid", "more")
        await store.aclose()
        after = run_released(as_released.__file__, "read", backend.url)["views"]
    for name in ("confirm", "paid"):
        assert after[f"/api/chat/{name}"]["error"]["code"] == "newer_format"
    assert after["/api/chat/staff"] == before["/api/chat/staff"]
    assert len(after["/api/approvals"]["approvals"]) == 2
