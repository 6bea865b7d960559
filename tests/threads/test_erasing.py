"""Erasing a person: DELETE /api/people/{id}."""

import base64
import itertools
from urllib.parse import quote

import pytest

import sayso as ai
from sayso.errors import ConflictError, StoreError
from sayso.invocation import Invocation
from sayso.threads.keys import Keys
from tests.support.desk import REFUND, ok, refused
from tests.support.operating import ERASER, dump, events, exported, used
from tests.support.operating import backend as backend

ANN, DPO = ai.Principal("ann"), ai.Principal("dpo", ["erase"])
KEYS = Keys("sayso")


def attachment(mark):
    """A multiple of three bytes, so that a long file's base64 is this, repeated."""
    return base64.b64encode(mark.encode() * 3).decode()


async def live(desk, person, mark):
    """Leaves `mark` in every place where a person's words are kept."""

    @desk.tool(require_approval=ai.Approval(role="finance", details={"about": mark}))
    async def pay(note: str, ctx: ai.ToolContext):
        ctx.emit(ai.events.DataEvent(data_type="receipt", data=mark * 10_000))
        return mark * 10_000

    async def fail(notice):
        raise OSError("So the notice stays owed.")

    threads = desk.start(on_notice=fail).threads
    person = person.model_copy(update={"attrs": {"address": mark}})
    fay = ai.Principal("fay", ["finance"], person.tenant)
    url = f"data:text/plain;base64,{attachment(mark) * 3_000}"
    file = ai.messages.FilePart(url=url, media_type="text/plain", filename=f"{mark}.txt")
    for name in ("waiting", "paid", "deleted"):
        said = ai.user_message(f"pay(note='{mark}')", file)
        reply = await threads.send(person, f"{name} {mark}", said)
        if name != "waiting":
            await threads.decide(fay, reply.approvals[0]["id"], granted=True, reason=mark)
            await threads.give_feedback(person, f"{name} {mark}", reply.id, "down", mark)
    await threads.delete(person, f"deleted {mark}")


def left_of(desk):
    """The journals and the list entries, in a store that is in memory."""
    return set(desk.store.heads), {(n, k) for n, keys in desk.store.lists.items() for k in keys}


async def test_a_dump_holds_none_of_their_text_and_nobody_else_is_touched(
    desk, backend, monkeypatch
):
    monkeypatch.setenv("SAYSO_TOKENS_PER_DAY", "1000000")
    others = {
        "mark-of-bob": ai.Principal("bob"),
        "mark-of-acme": ai.Principal("ann", tenant="acme"),
        "mark-of-key": ai.Principal("ann", source="key"),
    }
    for mark, person in {"mark-of-ann": ANN, **others}.items():
        await live(desk, person, mark)
    theirs = [b"mark-of-ann", attachment("mark-of-ann").encode()]
    before, entries, rows = dump(backend), await exported(desk), await used(desk)
    assert all(before.count(text) > 2_000 for text in theirs)
    of_acme = await exported(desk, "root:admin@acme")

    done = ok(await desk.http(ERASER).delete("/api/people/ann"))
    assert done == {"id": "ann", "source": "app", "erased": 3, "more": False}

    after = dump(backend)
    assert [after.count(text) for text in theirs] == [0, 0]
    assert [after.count(m.encode()) for m in others] == [before.count(m.encode()) for m in others]
    *kept, record = await exported(desk)
    assert kept == [e for e in entries if (e["owner"], e["owner_source"]) != ("ann", "app")]
    assert (record["event"], record["by"], record["person"]) == ("erased", "dpo", "ann")
    assert await used(desk) == [r for r in rows if (r["owner"], r["source"]) != ("ann", "app")]
    assert await exported(desk, "root:admin@acme") == of_acme
    assert len(await desk.inbox("fay:finance")) == 2

    assert ok(await desk.http(ERASER).delete("/api/people/ann"))["erased"] == 0
    assert await exported(desk) == [*kept, record]


async def test_an_erasure_that_fails_at_any_request_is_finished_by_the_next(desk):
    for last in itertools.count():
        desk.store = type(desk.store)()
        await live(desk, ANN, "mark")
        app, calls = desk.start(), itertools.count()
        app.threads.store.fault = lambda _, n=last, calls=calls: "down" * (next(calls) >= n)
        try:
            await app.threads.admin.erase(DPO, ANN)
            break
        except StoreError:
            assert not (await desk.start().threads.admin.erase(DPO, ANN))["more"]
        assert b"mark" not in desk.stored.replace(b'"marks"', b"").replace(b'"marked"', b"")
        records = await exported(desk)
        assert {entry["event"] for entry in records} == {"erased"}
        assert len(desk.store.heads) == len(records)
        assert all(any(key in slot for key in desk.store.heads) for _, slot in left_of(desk)[1])
    assert last > 20


async def test_it_is_refused_while_a_call_runs_or_awaits_its_callback(desk):
    @desk.tool()
    async def deploy(ctx: ai.ToolContext) -> ai.Later:
        tokens.append(ctx.callback.token)
        return ai.Later()

    tokens, http = [], desk.http(ERASER)
    chat = await desk.paused()
    desk.ahead += 1
    await desk.chat().say("A newer thread")
    async with desk.held("refund", chat.decide(True)):
        before = left_of(desk)
        assert refused(await http.delete("/api/people/ann")) == (409, "busy")
        assert left_of(desk) == before
    await desk.chat().say("deploy()")
    assert refused(await http.delete("/api/people/ann")) == (409, "busy")
    await desk.start().threads.complete(tokens[0], "Deployed")
    await desk.wake()
    assert ok(await http.delete("/api/people/ann"))["erased"] == 3


async def test_stop_clears_the_way_when_a_call_waits_for_good(desk):
    @desk.tool(reentrant=True)
    async def wait(ctx: ai.ToolContext):
        await ctx.sleep(10**9)

    await desk.chat(id="t").say("wait()")
    threads = desk.start().threads
    with pytest.raises(ConflictError, match="thread 't'"):
        await threads.admin.erase(DPO, ANN)
    await threads.stop(ANN, "t")
    assert (await threads.admin.erase(DPO, ANN))["erased"] == 1


async def test_their_votes_stay_and_their_approvals_can_no_longer_be_given(desk):
    desk.rule = ai.Approval(role="finance")
    bobs, anns = await desk.paused(who="bob", id="t"), await desk.paused()
    warm = desk.start()
    ok(await desk.http("fay:finance", warm).get(f"/api/approvals/{anns.approval_ids[0]}"))
    ok(await desk.vote(bobs.approval_ids[0], "ann:finance"))
    ok(await desk.http(ERASER).delete("/api/people/ann"))
    assert refused(await desk.vote(anns.approval_ids[0], "fay:finance", warm))[0] == 404
    assert [e["by"] for e in await exported(desk) if e["event"] == "approved"] == ["ann"]
    assert desk.paid == [40]
    assert (await desk.chat(app=warm, id=anns.id).say("I am back")).text == "Done."


@pytest.mark.parametrize("id", ["auth0|a/b", "Zoë Ø", "a+b@example.com", "100%"])
async def test_any_id_can_be_named(desk, id):
    await desk.start().threads.send(ai.Principal(id, source="jwt:https://a.test"), "t", "Hello")
    path, http = f"/api/people/{quote(id, safe='')}/", desk.http(ERASER)
    assert ok(await http.delete(path))["erased"] == 0
    assert ok(await http.delete(path, params={"source": "jwt:https://a.test"}))["erased"] == 1


async def test_a_request_that_may_mean_less_erases_nothing(desk):
    await desk.chat().say("Hello")
    before, http = left_of(desk), desk.http(ERASER)
    for path in ("ann?tenant=acme", "ann?until=2026", "ann?owner=bob", "%20"):
        assert refused(await http.delete(f"/api/people/{path}")) == (400, "bad_request")
    assert refused(await http.request("DELETE", "/api/people/ann", json={"thread": "t"}))[0] == 400
    assert left_of(desk) == before


async def test_damaged_and_lost_threads_go_too(desk):
    for id in ("damaged", "lost"):
        await desk.chat(id=id).say("secret")
    desk.store.batches[KEYS.thread(ANN, "damaged")][2] = b"secret"
    del desk.store.heads[lost := KEYS.thread(ANN, "lost")], desk.store.batches[lost]
    assert ok(await desk.http(ERASER).delete("/api/people/ann"))["erased"] == 2
    assert b"secret" not in desk.stored


async def test_a_thread_that_is_begun_meanwhile_goes_too(desk):
    await desk.chat().say("secret")
    remove = desk.store.remove

    async def remove_after_a_message(*arguments):
        desk.store.remove = remove
        await desk.chat().say("secret " * 20_000)
        return await remove(*arguments)

    desk.store.remove = remove_after_a_message
    assert ok(await desk.http(ERASER).delete("/api/people/ann"))["erased"] == 2
    assert b"secret" not in desk.stored


async def test_each_short_invocation_gets_further(desk):
    threads, answers = desk.start().threads, []
    for id in range(40):
        await threads.send(ANN, f"t{id}", REFUND)
    while not answers or answers[-1]["more"]:
        async with Invocation(0):
            answers.append(await threads.admin.erase(DPO, ANN))
    assert [answer["erased"] for answer in answers] == [16, 16, 8, 0]
    assert set(events(await exported(desk))) == {("dpo", None, "erased")}
