"""A store that fails, and records that can't be read."""

import itertools

import pytest

from sayso.stores import open_store, threaded
from tests.support.desk import DAY, LEASE, REFUND, Line, ok, refused, status, trail
from tests.support.stores import fresh_store

BOTH = f"lookup() {REFUND}"
#: The appends of one pause and resume: prompt, start, pause; vote and start, result, answer.
WRITES = range(6)


def failing_from(write, fault):
    """A fault that begins at this write, and lasts."""
    writes, began = itertools.count(), False

    def answer(operation):
        nonlocal began
        is_write = operation == "append"
        if is_write and next(writes) == write:
            began = True
            return "down" if fault in ("down", "read-only") else "lost"
        lasts = fault in ("down", "lost, then down") or (fault == "read-only" and is_write)
        return "down" if began and lasts else None

    return answer


async def send_until_it_works(chat, heal):
    """Post as a client whose user presses Retry. Returns whether that was needed."""
    response = await chat.post()
    if response.status_code == 200 and b'"type":"error"' not in response.content:
        return not chat.read(response)
    if response.status_code != 200:
        assert refused(response) == (503, "store_unavailable")
        assert response.headers["retry-after"]
    assert "try again" in response.text.lower()
    heal()
    assert (await chat.send()).error is None
    return True


@pytest.mark.parametrize("fault", ["down", "read-only", "lost", "lost, then down"])
@pytest.mark.parametrize("write", WRITES)
async def test_a_retry_on_the_same_instance_loses_nothing(desk, write, fault):
    line = Line(desk.store)
    line.fault = failing_from(write, fault)
    chat = desk.chat(app=desk.start(store=line))

    def heal():
        assert len(desk.lookups + desk.paid) <= desk.stored.count(b'"type":"started"')
        line.fault = lambda operation: None

    chat.type(BOTH)
    retried = await send_until_it_works(chat, heal)
    chat.click(True)
    retried |= await send_until_it_works(chat, heal)
    assert retried == (fault != "lost")
    assert (desk.lookups, desk.paid, desk.outcomes) == ([1], [40], ["ok", "ok"])
    assert (len(desk.model.requests), chat.text, await status(chat)) == (2, "Done.", "idle")


@pytest.mark.parametrize(
    ("write", "fault", "outcomes", "lookups", "paid"),
    [
        (0, "down", ["ok", "ok"], [1], [40]),
        (1, "down", ["ok", "ok"], [1], [40]),
        (1, "lost, then down", ["unknown", "ok"], [], [40]),
        (2, "down", ["unknown", "ok"], [1], [40]),
        (3, "down", ["ok", "ok"], [1], [40]),
        (3, "lost, then down", ["ok", "unknown"], [1], []),
        (4, "down", ["ok", "unknown"], [1], [40]),
        (5, "down", ["ok", "ok"], [1], [40]),
        (5, "lost, then down", ["ok", "ok"], [1], [40]),
    ],
)
async def test_a_retry_on_another_instance_runs_nothing_twice(
    desk, write, fault, outcomes, lookups, paid
):
    line = Line(desk.store)
    line.fault = failing_from(write, fault)
    chat = desk.chat(app=desk.start(store=line))

    def move():
        chat.http = desk.http()
        desk.ahead += LEASE + 1

    chat.type(BOTH)
    await send_until_it_works(chat, move)
    chat.click(True)
    await send_until_it_works(chat, move)
    assert (desk.outcomes, desk.lookups, desk.paid, chat.text) == (outcomes, lookups, paid, "Done.")


@pytest.mark.parametrize("kind", ["dynamodb", "kv", "postgres"])
@pytest.mark.parametrize("fault", ["down", "throttled", "read-only"])
async def test_a_real_stores_refusal_is_a_503_and_the_retry_works(desk, monkeypatch, kind, fault):
    monkeypatch.setattr(threaded, "RETRY_SECONDS", 0.01)
    with fresh_store(kind) as backend:
        app = desk.start(store=(store := open_store(backend.url)))
        (id,) = (await desk.paused(app=app)).approval_ids
        backend.fail(fault)
        assert refused(await desk.vote(id, app=app)) == (503, "store_unavailable")
        assert desk.paid == []
        backend.heal()
        async with desk.held("refund", desk.vote(id, app=app)) as unsaved:
            backend.fail(fault)
        assert refused(unsaved.result()) == (503, "store_unavailable")
        backend.heal()
        assert (ok(await desk.vote(id, app=app))["output"], desk.paid) == ("Paid 40", [40])
        await store.aclose()


async def test_a_result_kept_in_memory_is_audited_if_another_instance_came_first(desk):
    app, chat = desk.start(), await desk.paused()
    await desk.crash("refund", app, desk.vote(*chat.approval_ids, app=app))
    assert await desk.sweep() == {"resumed": 1}
    app.threads.store.fault = lambda operation: None
    assert ok(await desk.vote(*chat.approval_ids, app=app))["outcome"] == "unknown"
    assert ((await trail(chat))[-2:], desk.paid) == (["ended unknown", "late-result ok"], [40])


async def test_a_rejoin_takes_over_from_a_dead_instance(desk):
    app = desk.start()
    chat = desk.chat(app=app)
    await desk.crash("model", app, chat.say("Hello"))
    tab = await desk.chat(id=chat.id).reload()
    assert tab.read(await tab.http.get(f"{chat.path}/stream")).text == "Done."


async def spoiled(desk, position, spoil):
    """A thread that paid one refund and waits for another, with one append changed in the store."""
    chat = await (await desk.paused(f"Secret {REFUND}; refund(amount=5)")).decide(True)
    (journal,) = desk.store.batches.values()
    position = position or len(journal)
    journal[position] = spoil(journal[position])
    if journal[position] is None:
        del journal[position]
    chat.http = desk.http()
    return chat


SPOILS = {
    "cut short": lambda stored: stored[:-9],
    "missing": lambda stored: None,
    "wrong field": lambda stored: stored.replace(b'"at":', b'"at":"x","was":', 1),
}


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("position", [1, 3, None], ids=["first", "third", "last"])
async def test_a_damaged_record_fails_its_own_thread_and_no_other(desk, position, spoil):
    chat = await spoiled(desk, position, SPOILS[spoil])
    for response in (
        await chat.http.get(chat.path),
        await chat.post(),
        await desk.vote(*chat.approval_ids),
    ):
        assert refused(response) == (500, "thread_damaged")
    healthy = await desk.paused("refund(amount=7)")
    assert healthy.approval_ids[0] in await desk.inbox("ann")
    await healthy.decide(True)
    assert desk.paid == [40, 7]


@pytest.mark.parametrize("position", [1, 3, None], ids=["first", "third", "last"])
async def test_a_damaged_thread_can_be_deleted(desk, position):
    chat = await spoiled(desk, position, SPOILS["cut short"])
    ok(await chat.http.delete(chat.path))
    assert ("ended ok" in await trail(chat)) == (position is None)
    assert ok(await chat.http.get("/api/chat"))["threads"] == []
    assert (await desk.inbox("ann"), await desk.inbox("rita:reviewer")) == ([], [])
    assert b"Secret" not in desk.stored
    assert (await desk.chat(id=chat.id).say("Hello")).text == "Done."


async def test_retention_takes_a_damaged_thread_too(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_RETENTION_DAYS", "30")
    await spoiled(desk, 3, SPOILS["cut short"])
    desk.ahead += 32 * DAY
    await desk.sweep()
    assert b"Secret" not in desk.stored


@pytest.mark.parametrize("change", [(b'"format":2', b'"format":3'), (b'"type":"', b'"type":"new-')])
async def test_a_newer_format_is_refused_and_left_alone(desk, change):
    chat = await spoiled(desk, None, lambda old: old.replace(*change, 1))
    stored = desk.stored
    for response in (await chat.http.get(chat.path), await chat.http.delete(chat.path)):
        assert refused(response) == (500, "newer_format")
        assert "Upgrade" in response.text
    assert desk.stored == stored
