"""The audit trail across threads: GET /api/audit."""

import pytest

import sayso as ai
from sayso.ids import iso, now
from sayso.invocation import Invocation
from sayso.threads import trails
from sayso.threads.keys import Keys
from tests.support.desk import DAY, REFUND, audit, ok, refused
from tests.support.operating import ADMIN, audit_pages, csv_rows, events, exported
from tests.support.operating import backend as backend
from tests.support.stores import Counted

PAID = ["asked", "approved", "started", "ended"]
on_every_store = pytest.mark.usefixtures("backend")


async def pay(desk, who="ann", id=None, prompt=REFUND):
    chat = await desk.paused(prompt, who=who, id=id)
    desk.ahead += 1
    return await chat.decide(*[True] * len(chat.approval_ids))


@on_every_store
async def test_entries_come_in_order_of_time_at_any_page_size(desk):
    first = await desk.paused(f"{REFUND} refund(amount=5)", id="a/1")
    await pay(desk, "bob", "b")
    await first.decide(True, False)
    whole = await exported(desk)
    assert [entry["at"] for entry in whole] == sorted(entry["at"] for entry in whole)
    assert [entry["thread_id"] for entry in whole[:7]] == [*["a/1"] * 2, *["b"] * 4, "a/1"]
    own = ok(await desk.http(ADMIN).get(f"{first.path}/audit?owner=ann"))["entries"]
    whose = {"owner": "ann", "owner_source": "app", "thread_id": "a/1"}
    assert await exported(desk, owner=" ann ") == [{**entry, **whose} for entry in own]
    assert await exported(desk, limit=3) == whole
    assert await exported(desk, owner="ann", limit=1) == [e for e in whole if e["owner"] == "ann"]


@on_every_store
async def test_a_tenant_has_only_its_own(desk):
    for who in ("ann", "ann@acme", "ann@zeta"):
        await pay(desk, who, who)
    for tenant in ("", "@acme"):
        expected = [("ann", f"ann{tenant}", event) for event in PAID]
        assert events(await exported(desk, ADMIN + tenant)) == expected
        assert events(await exported(desk, ADMIN + tenant, owner="ann")) == expected
    assert await exported(desk, owner="ann", source="key") == []


@on_every_store
async def test_a_deleted_thread_keeps_calls_that_had_a_rule_and_who_read_it(desk):
    desk.rule = lambda arguments, ctx: arguments["amount"] > 10
    chat = await pay(desk, id="t", prompt=f"lookup(); refund(amount=5); {REFUND}")
    ok(await desk.http("sam:read-chats").get(f"{chat.path}?owner=ann"))
    before = await exported(desk)
    assert (before[-1]["event"], before[-1]["by"]) == ("read", "sam")
    ok(await chat.http.delete(chat.path))

    *kept, deleted = after = await exported(desk)
    assert kept == [entry for entry in before if entry.get("tool") != "lookup"]
    assert (kept[0]["unasked"], kept[0]["input"]) == (True, {"amount": 5})
    assert events([deleted]) == [("ann", "t", "deleted")]
    assert await exported(desk, owner="ann") == after

    await pay(desk, id="t")
    assert events(await exported(desk)) == events(after) + [("ann", "t", event) for event in PAID]


@on_every_store
async def test_dates_choose_entries_and_not_threads(desk):
    chat, day = await desk.paused(), iso(now())[:10]
    desk.ahead += DAY
    await chat.decide(True)
    for whose in ({}, {"owner": "ann"}):
        asked = await exported(desk, since=day, until=day.replace("-", "/"), **whose)
        rest = await exported(desk, since=iso(now())[:10], **whose)
        assert ([e["event"] for e in asked], [e["event"] for e in rest]) == (PAID[:1], PAID[1:])
    at = asked[0]["at"]
    assert (await exported(desk, until=at), await exported(desk, since=at)) == ([], asked + rest)


async def test_csv_comes_in_pages_that_join_into_one_file(desk):
    await pay(desk, id="=1+1")
    http, url, text = desk.http(ADMIN), "/api/audit?format=CSV&limit=3", ""
    for has_more in (True, False):
        response = await http.get(url)
        assert response.headers["content-type"] == "text/csv; charset=utf-8"
        assert ("x-next-cursor" in response.headers) == has_more
        text += response.text
        url = response.url.join(response.links.get("next", {}).get("url", ""))
    rows = csv_rows(text)
    assert events(rows) == [("ann", "'=1+1", event) for event in PAID]
    assert (rows[2]["input"], rows[3]["output"]) == ('{"amount":40.0}', "Paid 40")


async def test_bad_parameters_are_refused_by_name(desk):
    for id in "ab":
        await pay(desk, id=id)
    http = desk.http(ADMIN)
    paths = ("/api/audit?", "/api/audit?owner=ann&", "/api/chat?owner=ann&")
    in_time, by_thread, of_threads = [ok(await http.get(f"{p}limit=1"))["next"] for p in paths]
    cursors = ("x", "1", "%00", ".3", in_time[:-9], f"{in_time}{'9' * 12}", by_thread, of_threads)
    queries = [f"cursor={cursor}" for cursor in cursors] + [f"cursor={in_time}&owner=ann"]
    queries += ["since=yesterday", "until=31/12/2026", "since=2027&until=2026", "limit=0"]
    queries += ["limit=10001", "limit=ten", "format=xlsx", "since=2026&since=2027"]
    for path, query in [("audit", query) for query in queries] + [("usage", f"cursor={in_time}")]:
        response = await http.get(f"/api/{path}?{query}")
        assert refused(response) == (400, "bad_request"), query
        assert query.partition("=")[0] in response.text
    assert ok(await http.get(f"/api/audit?cursor=+{in_time}+&since=&format="))["entries"]


async def test_an_export_misses_nothing_when_threads_change_between_its_pages(desk):
    chats = [await pay(desk, id=id) for id in "abcd"]
    whole, got = await exported(desk, owner="ann"), []
    async for page in audit_pages(desk.http(ADMIN), owner="ann", limit=3):
        got += page
        for chat in chats:
            desk.ahead += 1
            await chat.say("Hello")
    assert got == whole


async def test_a_cursor_outlasts_the_erasure_of_its_thread(desk):
    await desk.paused(f"{REFUND} refund(amount=5)", who="bob")
    desk.ahead += 1
    await pay(desk, id="t")
    cursor = ok(await desk.http(ADMIN).get("/api/audit?limit=1"))["next"]
    ok(await desk.http("dpo:erase").delete("/api/people/bob"))
    rest = ok(await desk.http(ADMIN).get(f"/api/audit?cursor={cursor}"))["entries"]
    assert [entry["event"] for entry in rest] == [*PAID, "erased"]


async def test_a_damaged_thread_is_named_in_the_export_and_hides_no_other(desk):
    await pay(desk, id="bad")
    await pay(desk, id="good")
    key = Keys("sayso").thread(ai.Principal("ann"), "bad")
    desk.store.batches[key][2] = b"{"
    for whose in ({}, {"owner": "ann"}):
        entries = await exported(desk, **whose)
        assert {e["key"] for e in entries if e["event"] == "unreadable"} == {key}
        assert [e["event"] for e in entries if e.get("thread_id") == "good"] == PAID


async def test_a_page_ends_early_when_time_or_room_runs_out(desk, monkeypatch):
    for id in "abc":
        await pay(desk, id=id)
    whole, admin = await exported(desk), desk.start().threads.admin
    async with Invocation(0):
        page = await admin.audit(ai.Principal("root", ["admin"]))
    assert (page.items, bool(page.next)) == (whole[:1], True)
    for name, value in (("_MAX_PLACES", 1), ("MAX_PAGE_BYTES", 10)):
        monkeypatch.setattr(trails, name, value)
        assert await exported(desk) == whole
        assert sorted(events(await exported(desk, owner="ann"))) == sorted(events(whole))


async def test_a_page_reads_no_more_among_many_threads_and_long_ones_are_read_once(desk):
    for _ in range(17):
        app = desk.start()
        for id in range(20):
            await app.threads.send(ai.Principal("ann"), f"t{id}", "lookup()")
        desk.ahead += 60
    whole_reads, read = [], desk.store.read
    desk.store.read = lambda key, after=0: (after or whole_reads.append(key), read(key, after))[1]
    store = Counted(desk.store)
    pages = audit_pages(desk.http(ADMIN, desk.start(store=store)), limit=10)
    first = await anext(pages)
    assert store.traffic.requests <= trails.AT_ONCE + 2
    assert len(first + [entry async for page in pages for entry in page]) == 17 * 20 * 2
    assert len(whole_reads) == 20


async def test_each_reading_of_anothers_thread_is_recorded_and_their_own_is_not(desk):
    chat, sam = await desk.chat(id="t").say("Hello"), desk.http("sam:read-chats")
    await chat.history()
    assert [t["id"] for t in ok(await sam.get("/api/chat?owner=ann"))["threads"]] == ["t"]
    assert await audit(chat) == []
    for _ in range(2):
        ok(await sam.get("/api/chat/t?owner=ann"))
        desk.ahead += 1
    assert refused(await sam.get("/api/chat/other?owner=ann")) == (404, "not_found")
    assert [(e["event"], e["by"]) for e in await exported(desk)] == [("read", "sam")] * 2
