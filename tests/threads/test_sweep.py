"""The audit trail, deleting, retention and the sweep."""

import asyncio

import pytest

import sayso as ai
from sayso.errors import ModelError
from tests.support.desk import DAY, REFUND, Line, audit, ok, refused, status, trail


async def test_the_audit_trail_says_who_asked_who_decided_and_what_ran(desk):
    chat = await desk.paused()
    desk.ahead += 60
    await desk.vote(
        *chat.approval_ids, "rita:reviewer", granted=True, reason="Half", input={"amount": 20}
    )
    asked, approved, started, ended = await audit(chat)
    assert (asked["by"], asked["tool"], asked["input"]) == ("ann", "refund", {"amount": 40})
    assert (approved["by"], approved["reason"]) == ("rita", "Half")
    assert (started["input"], ended["output"]) == ({"amount": 20}, "Paid 20")
    assert asked["at"] < approved["at"] <= started["at"] <= ended["at"]


@pytest.mark.parametrize(
    ("who", "code"),
    [("root:admin", 200), ("rita:reviewer", 403), ("bob", 403), ("root:admin@globex", 404)],
)
async def test_only_an_admin_of_the_tenant_reads_anothers_trail(desk, who, code):
    chat = await desk.paused()
    response = await desk.http(who).get(f"{chat.path}/audit", params={"owner": " ann "})
    assert (response.status_code, "refund" in response.text) == (code, code == 200)


async def test_deleting_erases_all_but_the_trail_of_gated_calls(desk):
    warm = desk.start()
    chat = await desk.paused(f"Secret lookup() {REFUND}; refund(amount=5)", app=warm)
    (waiting,) = (await chat.decide(True)).approval_ids
    ok(await desk.http().delete(chat.path))
    assert not any(text in desk.stored for text in (b"Secret", b"kettle", b"lookup"))
    assert await trail(chat) == [
        *("asked", "approved", "started", "ended ok"),
        *("asked", "withdrawn", "ended superseded", "deleted"),
    ]
    for response in (await desk.vote(waiting, app=warm), await chat.http.get(chat.path)):
        assert refused(response) == (404, "not_found")
    assert (ok(await chat.http.get("/api/chat"))["threads"], await desk.inbox("ann")) == ([], [])
    assert (await desk.sweep(), desk.paid) == ({}, [40])


async def test_a_deleted_threads_id_starts_afresh_and_keeps_its_trail(desk):
    chat = await (await desk.paused()).decide(True)
    ok(await desk.http().delete(chat.path))
    await chat.say("Hello")
    assert (desk.heard, desk.outcomes) == (["Hello"], [])
    ok(await chat.http.delete(chat.path))
    assert (await trail(chat))[-3:] == ["ended ok", "deleted", "deleted"]


@pytest.mark.parametrize("finisher", ["retry", "sweep"])
async def test_a_delete_that_broke_off_is_finished(desk, finisher):
    chat, line = await desk.chat().say("Secret"), Line(desk.store)
    line.fault = lambda operation: "down" if operation == "erase" else None
    broken = await desk.http(app=desk.start(store=line)).delete(chat.path)
    assert (refused(broken)[0], refused(await chat.http.get(chat.path))[0]) == (503, 404)
    await desk.sweep() if finisher == "sweep" else ok(await chat.http.delete(chat.path))
    assert b"Secret" not in desk.stored


async def test_threads_are_kept_for_ever_by_default(desk):
    chat = await desk.paused()
    desk.ahead += 10_000 * DAY
    assert (await desk.sweep(), await status(chat)) == ({}, "waiting")


async def test_retention_counts_from_the_last_use_and_takes_threads_whole(desk, monkeypatch):
    monkeypatch.setenv("SAYSO_RETENTION_DAYS", "30")
    waiting, used, deleted = [await desk.paused() for _ in range(3)]
    ok(await deleted.http.delete(deleted.path))
    desk.ahead += 29.9 * DAY
    assert await desk.sweep() == {}
    await used.decide(True)
    desk.ahead += 0.2 * DAY
    assert await desk.sweep() == {"removed": 2}
    # The instance that still holds the thread in memory can't write to it.
    waiting.click(True)
    assert (refused(await waiting.post())[0], desk.paid) == (404, [40])
    assert len((await used.history())["messages"]) == 2
    desk.ahead += 30 * DAY
    assert (await desk.sweep(), desk.stored, desk.store.heads) == ({"removed": 1}, b"", {})


async def test_the_sweep_expires_approvals_and_tells_the_model(desk):
    desk.rule = ai.Approval(expires_in=60)
    chat = await desk.paused()
    assert await desk.sweep() == {}
    desk.ahead += 60
    assert await desk.sweep(desk.start(name="another app")) == {}
    assert await desk.sweep() == {"expired": 1, "resumed": 1}
    assert (desk.outcomes, await status(chat), await desk.sweep()) == (["expired"], "idle", {})


async def test_the_sweep_leaves_a_live_turn_and_carries_on_a_dead_one(desk):
    app = desk.start()
    chat = desk.chat(app=app)
    async with desk.held("model", chat.say("One")):
        assert await desk.sweep() == {}
    await desk.crash("model", app, chat.say("Two"))
    chat.http = desk.http()
    assert await status(chat) == "unfinished"
    assert await desk.sweep() == {"resumed": 1}
    assert ((await chat.reload()).text, len(chat.messages)) == ("Done.", 4)


async def test_the_sweep_gives_up_after_three_tries_without_progress(desk):
    desk.model_errors = [ModelError("Overloaded.", retryable=True)] * 4
    chat = await desk.chat().say("One")
    sweeps = [await desk.sweep() for _ in range(5)]
    assert sweeps == [{"resumed": 1}] * 3 + [{"abandoned": 1}, {}]
    history = await chat.history()
    assert (history["status"], history["error"]["code"]) == ("idle", "abandoned")
    assert (await chat.say("Two")).text == "Done."


async def test_progress_gives_the_sweep_its_tries_back(desk):
    chat, overloaded = desk.chat(), ModelError("Overloaded.", retryable=True)
    desk.model_errors = [overloaded] * 3 + [ai.testing.call("lookup")] + [overloaded] * 3
    await chat.say("lookup()")
    assert [await desk.sweep() for _ in range(7)] == [{"resumed": 1}] * 6 + [{}]
    assert ((await chat.reload()).text, desk.lookups) == ("Done.", [1])


async def test_one_sweep_reaches_every_page_and_passes_over_a_damaged_thread(desk):
    desk.rule, threads = ai.Approval(expires_in=60), desk.start().threads
    for number in range(120):
        await threads.send(ai.Principal("ann"), str(number), REFUND)
    next(iter(desk.store.batches.values()))[1] = b"{"
    desk.ahead += 60
    assert await desk.sweep() == {"expired": 119, "resumed": 119, "failed": 1}


async def test_sweeps_that_overlap_run_a_call_once(desk):
    ids = (await desk.paused()).approval_ids
    await desk.start().threads.decide(ai.Principal("ann"), *ids, granted=True, drive=False)
    counts = await asyncio.gather(*(desk.sweep() for _ in range(5)))
    assert (sum(each.get("resumed", 0) for each in counts), desk.paid) == (1, [40])
