"""Deciding many at once, the list of what one has decided, and `ctx.approval`."""

import pytest

import sayso as ai
from tests.support.desk import REFUND, ok, refused, stop
from tests.support.trees import inside
from tests.threads.waiting.acts import FIN, approve, count_writes, waits


@pytest.fixture(autouse=True)
def for_finance(desk):
    desk.rule = ai.Approval(role="finance")


def refunds(count):
    return ", ".join(f"refund(amount={n})" for n in range(count))


async def decide(desk, *decisions, app=None):
    listed = [
        each if isinstance(each, dict) else {"id": each, "granted": True} for each in decisions
    ]
    return await desk.http(FIN, app).post("/api/approvals", json={"decisions": listed})


def briefly(response):
    results = ok(response)["results"]
    return [each["error"]["code"] if each["error"] else each["outcome"] for each in results]


async def decided(desk, who=FIN, **query):
    return ok(await desk.http(who).get("/api/approvals", params={"status": "decided", **query}))


async def test_each_decision_gets_its_own_result(desk):
    a, b = (await desk.paused(f"{REFUND}, {inside('refund(amount=5)')}")).approval_ids
    await stop(stopped := await desk.paused())
    foreign = await desk.paused(who="zed@elsewhere")
    question = await waits(await desk.chat().say("ask(role='finance')"), "id")
    no = {"id": b, "granted": False, "reason": " Too old\r\n"}
    others = [*stopped.approval_ids, *foreign.approval_ids, *question, "", "é"]
    response = await decide(desk, a, no, *others, a, b)
    assert briefly(response) == [
        *("ok", "denied", "superseded", "not_found", "bad_request", "not_found", "not_found"),
        *("ok", "already_decided"),
    ]
    assert [each["id"] for each in response.json()["results"]] == [a, b, *others, a, b]
    assert briefly(await decide(desk, a, no)) == ["ok", "denied"] and desk.paid == [40]


async def test_a_threads_decisions_share_one_write(desk):
    desk.rule = ai.Approval(role="finance", count=2)
    chats = [await desk.paused(refunds(128)) for _ in range(2)]
    writes = count_writes(app := desk.start())
    ids = [id for pair in zip(*(chat.approval_ids for chat in chats), strict=True) for id in pair]
    results = ok(await decide(desk, *ids, app=app))["results"]
    assert [(each["id"], each["status"]) for each in results] == [(id, "pending") for id in ids]
    assert len(writes) == 2


async def test_a_bad_batch_decides_nothing(desk):
    (id,) = (await desk.paused()).approval_ids
    bad = [{"id": id}, {"id": id, "granted": "true"}, {"id": id, "granted": True, "input": {}}]
    for decisions in ([], [id] * 257, *([id, each] for each in bad)):
        assert refused(await decide(desk, *decisions))[0] == 400
    assert await desk.inbox(FIN) == [id]


async def test_what_has_expired_or_cannot_run_fails_alone(desk):
    @desk.tool(require_approval=desk.rule)
    def gone(): ...

    desk.rule = lambda args, ctx: ai.Approval(role="finance", expires_in=args["amount"])
    chat = await desk.paused("refund(amount=10), gone(), refund(amount=1000)")
    del desk.tools["gone"]
    desk.ahead += 11
    assert briefly(await decide(desk, *chat.approval_ids)) == ["expired", "cannot_run", "ok"]


async def test_a_batch_tells_apart_agents_of_one_name(desk):
    inner = ai.Agent(lambda ctx: desk.inner_tools).as_tool("helper", "Helps.")
    desk.inner_tools = [desk.tools["refund"]]
    desk.tools["clerk"] = ai.Agent([inner]).as_tool("clerk", "Helps.")
    chat = await desk.paused(f"{inside(REFUND)}, {inside('refund(amount=5)', 'clerk', 'helper')}")
    desk.inner_tools = []
    assert briefly(await decide(desk, *chat.approval_ids)) == ["ok", "cannot_run"]


async def test_a_batch_reaches_calls_of_earlier_replies(desk):
    chat = await (await desk.paused()).say("refund(amount=5)")
    assert briefly(await decide(desk, *await waits(chat, "id"))) == ["ok", "ok"]
    assert await waits(chat) == []


async def test_a_vote_that_came_too_late_to_count_says_so(desk):
    (id,) = (await desk.paused()).approval_ids
    assert ok(await desk.vote(id, "other:finance"))["counted"]
    assert not ok(await desk.vote(id, FIN))["counted"]
    assert not ok(await decide(desk, id))["results"][0]["counted"]
    assert (await decided(desk))["approvals"] == []


async def test_the_list_of_what_one_has_decided(desk):
    chats = [await desk.paused(refunds(2)) for _ in range(2)]
    ids = [id for chat in chats for id in chat.approval_ids]
    for id, granted in zip(ids[:3], (True, False, True), strict=True):
        desk.ahead += 1
        ok(await desk.vote(id, FIN, granted=granted))
    first = await decided(desk, limit=2)
    listed = [*first["approvals"], *(await decided(desk, cursor=first["next"]))["approvals"]]
    assert [(each["id"], each["outcome"]) for each in listed] == [
        *((ids[2], "ok"), (ids[1], "denied"), (ids[0], "ok"))
    ]
    assert (first["count"], await desk.inbox(FIN)) == (3, ids[3:])
    for who in ("ann", "other:finance", "fin:finance@elsewhere"):
        assert (await decided(desk, who))["count"] == 0
    ok(await chats[0].http.delete(chats[0].path))
    assert (await decided(desk, status=" Decided "))["count"] == 1
    assert refused(await desk.http(FIN).get("/api/approvals?status=done"))[0] == 400


async def test_the_count_stops_at_a_hundred(desk):
    chat = await desk.paused(refunds(101))
    assert ok(await desk.http(FIN).get("/api/approvals?limit=1"))["count"] == 100
    ok(await decide(desk, *chat.approval_ids))
    page = await decided(desk)
    assert (page["count"], len(page["approvals"])) == (100, 101)


async def test_a_voter_reads_the_entries_that_mark_an_edit(desk):
    desk.rule = ai.Approval(role="finance", count=2)
    chat = await desk.paused()
    await approve(desk, chat)
    await approve(desk, chat, "other:finance", input={"amount": 30})
    assert briefly(await decide(desk, *chat.approval_ids)) == ["edited"]
    url = f"/api/approvals/{chat.approval_ids[0]}/audit"
    edit = ok(await desk.http(FIN).get(url))["entries"][-1]
    assert (edit["edited"], edit["voided"], edit["input"]) == (True, ["fin"], {"amount": 30})
    assert (await decided(desk))["count"] == 1


async def test_a_tool_knows_who_approved_it_when_and_why(desk):
    desk.rule = lambda args, ctx: args["amount"] > 10 and ai.Approval(role="finance", count=2)
    chat = await desk.paused(f"lookup(); refund(amount=5); {REFUND}")
    await approve(desk, chat, "first:finance")
    desk.ahead += 100
    await approve(desk, chat, reason=" Damaged ")
    *unasked, approval = (ctx.approval for ctx in desk.contexts)
    assert unasked == [None, None]
    assert (approval.id, approval.reason, approval.grant_id) == (
        *chat.approval_ids,
        "Damaged",
        None,
    )
    assert [each.id for each in approval.approvers] == ["first", "fin"]
    assert approval.decided_at == pytest.approx(ai.ids.now(), abs=50)
