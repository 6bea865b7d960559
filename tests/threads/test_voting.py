"""Who may see and decide what: owners, reviewers, roles, counts, edits and expiry."""

import pytest
from pydantic import BaseModel

import sayso as ai
from tests.support.chat import by_header
from tests.support.desk import DAY, REFUND, ok, refused, states, status, stop, trail

FAY, FRED, FINN = "fay:finance", "fred:finance", "finn:finance"
RITA = "rita:reviewer"
TWO_FROM_FINANCE = ai.Approval(role="finance", count=2, expires_in=DAY, details={"item": "Kettle"})


def edit(amount):
    return {"granted": True, "input": {"amount": amount}}


def from_another_source(request):
    return ai.Principal(by_header(request).id, source="elsewhere")


@pytest.mark.parametrize(
    ("who", "options"),
    [
        ("bob@acme", {}),
        ("Ann@acme", {}),
        ("fay:finance@acme", {}),
        ("ann", {}),
        ("ann:admin+reviewer@globex", {}),
        ("ann:admin@acme", {"name": "another app"}),
        ("ann", {"authenticate": from_another_source}),
    ],
)
async def test_a_stranger_can_neither_see_nor_touch_a_thread(desk, who, options):
    chat = await desk.paused(f"lookup() {REFUND}", who="ann@acme")
    (id,), call = chat.approval_ids, chat.calls[0]["toolCallId"]
    http, stored = desk.http(who, desk.start(**options)), desk.stored
    chat.click(True)
    responses = [
        await http.get(chat.path),
        await http.get(f"{chat.path}/audit"),
        await http.get(f"{chat.path}/results/{call}"),
        await http.post(f"{chat.path}/stop"),
        await http.post(
            f"{chat.path}/feedback", json={"messageId": chat.reply["id"], "rating": "up"}
        ),
        await http.delete(chat.path),
        await http.post("/api/chat", json=chat.body()),
        await http.get(f"/api/approvals/{id}"),
        await http.get(f"/api/approvals/{id}/results/{call}"),
        await http.post(f"/api/approvals/{id}", json={"granted": True}),
    ]
    assert {refused(response) for response in responses} == {(404, "not_found")}
    assert (await http.get(f"{chat.path}/stream")).status_code == 204
    assert ok(await http.get("/api/chat"))["threads"] == []
    assert ok(await http.get("/api/approvals"))["approvals"] == []
    assert (desk.paid, desk.stored) == ([], stored)


async def test_two_people_can_use_one_thread_id(desk):
    ann = await desk.paused(id="same")
    bob = await desk.paused("refund(amount=5)", who="bob", id="same")
    bob.calls[0]["approval"]["id"] = ann.approval_ids[0]
    bob.click(True)
    assert (refused(await bob.post()), desk.paid) == ((404, "not_found"), [])
    await ann.decide(True)
    assert (desk.heard, desk.paid, await status(bob)) == ([REFUND], [40], "waiting")


@pytest.mark.parametrize("who", ["ann", RITA, "root:admin", "rita:Reviewer"])
async def test_the_owner_or_a_reviewer_confirms(desk, who):
    ids = (await desk.paused()).approval_ids
    assert await desk.inbox(who) == ids
    assert ok(await desk.vote(*ids, who))["votes"][0]["by"] == who.partition(":")[0]
    assert (desk.paid, await desk.inbox(who)) == ([40], [])


@pytest.mark.parametrize(("who", "code"), [("ann:finance", 403), ("root:admin", 403), (RITA, 404)])
@pytest.mark.parametrize("granted", [True, False])
async def test_only_holders_of_the_role_count_and_never_the_asker(desk, who, code, granted):
    desk.rule = ai.Approval(role="finance")
    ids = (await desk.paused(who="ann:finance")).approval_ids
    assert refused(await desk.vote(*ids, who, granted=granted))[0] == code
    assert (await desk.inbox(who), await desk.inbox(FAY), desk.paid) == ([], ids, [])


async def test_a_count_is_of_distinct_people(desk):
    desk.rule = TWO_FROM_FINANCE
    ids = (await desk.paused()).approval_ids
    for _ in range(2):
        first = ok(await desk.vote(*ids, FAY))
        assert (first["status"], len(first["votes"]), first["continue"]) == ("pending", 1, False)
    assert refused(await desk.vote(*ids, FAY, granted=False)) == (409, "already_decided")
    assert (await desk.inbox(FAY), await desk.inbox(FRED), desk.paid) == ([], ids, [])
    assert ok(await desk.vote(*ids, FRED))["output"] == "Paid 40"
    assert (len(ok(await desk.vote(*ids, FINN))["votes"]), desk.paid) == (2, [40])


async def test_one_denial_ends_it(desk):
    desk.rule = TWO_FROM_FINANCE
    ids = (await desk.paused()).approval_ids
    await desk.vote(*ids, FAY)
    assert ok(await desk.vote(*ids, FRED, granted=False))["outcome"] == "denied"
    assert refused(await desk.vote(*ids, FINN)) == (409, "already_decided")
    assert (ok(await desk.vote(*ids, FAY))["status"], desk.paid) == ("denied", [])


async def test_a_chat_client_is_told_that_it_cannot_decide(desk):
    desk.rule = TWO_FROM_FINANCE
    chat = await (await desk.paused()).decide(True)
    assert "finance" in chat.error
    assert (states(chat), desk.paid) == (["approval-requested"], [])


@pytest.mark.parametrize("rule", [TWO_FROM_FINANCE, ai.Approval(count=2)])
async def test_while_another_must_decide_a_message_is_answered_and_stop_withdraws(desk, rule):
    desk.rule = rule
    chat = await desk.paused()
    ids = chat.approval_ids
    await desk.vote(*ids)
    await chat.say("Never mind")
    assert "still waiting" in desk.told[0].text and await status(chat) == "waiting"
    assert await stop(chat) == "idle"
    assert refused(await desk.vote(*ids, "fay:finance+reviewer")) == (409, "superseded")
    await chat.say("Well?")
    assert (desk.outcomes, await desk.inbox(FAY)) == (["superseded"], [])


async def test_only_a_reviewer_edits_and_the_edit_is_validated(desk):
    chat = await desk.paused()
    ids = chat.approval_ids
    assert refused(await desk.vote(*ids, **edit(4000))) == (403, "forbidden")
    invalid = await desk.vote(*ids, RITA, **edit("lots"))
    assert (invalid.status_code, list(invalid.json()["error"]["fields"])) == (422, ["amount"])
    assert refused(await desk.vote(*ids, RITA, granted=True, inputs={"amount": 1}))[0] == 400
    for _ in range(2):
        assert ok(await desk.vote(*ids, RITA, **edit("30")))["input"] == {"amount": 30}
    assert refused(await desk.vote(*ids, RITA, **edit(20))) == (409, "already_decided")
    assert (desk.paid, (await chat.reload()).calls[0]["input"]) == ([30], {"amount": 30})


async def test_an_edit_voids_earlier_votes_and_those_cast_on_the_old_arguments(desk):
    desk.rule = TWO_FROM_FINANCE
    (old,) = (await desk.paused()).approval_ids
    await desk.vote(old, FAY)
    edited = ok(await desk.vote(old, FRED, **edit(30)))
    assert [vote["by"] for vote in edited["votes"]] == ["fred"]
    assert ok(await desk.vote(old, FRED, **edit(30))) == edited
    for who in (FAY, FINN):
        assert refused(await desk.vote(old, who)) == (409, "edited")
    assert (await desk.inbox(FAY), desk.paid) == ([edited["id"]], [])
    assert ok(await desk.vote(edited["id"], FAY))["output"] == "Paid 30"


async def test_an_edit_cannot_carry_a_call_past_a_stricter_rule(desk):
    desk.rule = lambda arguments, ctx: TWO_FROM_FINANCE if arguments["amount"] > 500 else True
    ids = (await desk.paused()).approval_ids
    assert refused(await desk.vote(*ids, RITA, **edit(4000))) == (422, "invalid_input")
    assert (desk.paid, await desk.inbox(RITA)) == ([], ids)


async def test_an_approval_keeps_the_rule_and_details_it_was_asked_with(desk):
    desk.rule = TWO_FROM_FINANCE
    ids = (await desk.paused()).approval_ids
    desk.rule = False
    assert ok(await desk.vote(*ids, FAY))["details"] == {"item": "Kettle"}
    assert (refused(await desk.vote(*ids))[0], desk.paid) == (403, [])


@pytest.mark.parametrize("first", ["vote", "read", "history", "message", "stop", "sweep"])
async def test_any_later_request_sees_an_expiry(desk, first):
    desk.rule = TWO_FROM_FINANCE
    chat = await desk.paused()
    (id,) = chat.approval_ids
    await desk.vote(id, FAY)
    desk.ahead += DAY
    assert await desk.inbox(FRED) == []
    requests = {
        "vote": lambda: desk.vote(id, FRED),
        "read": lambda: chat.http.get(f"/api/approvals/{id}"),
        "history": chat.history,
        "message": lambda: chat.say("Well?"),
        "stop": lambda: stop(chat),
        "sweep": desk.sweep,
    }
    await requests[first]()
    assert refused(await desk.vote(id, FRED)) == (409, "expired")
    await chat.say("And now?")
    assert (desk.outcomes, desk.paid) == (["expired"], [])
    assert (await trail(chat)).count("expired") == 1


async def test_an_approval_given_in_time_runs_after_the_deadline(desk):
    desk.rule = ai.Approval(expires_in=60)
    ids = (await desk.paused()).approval_ids
    await desk.start().threads.decide(ai.Principal("ann"), *ids, granted=True, drive=False)
    desk.ahead += 120
    assert (await desk.sweep(), desk.paid) == ({"resumed": 1}, [40])


async def test_an_absurd_expiry_does_not_wedge_the_thread(desk):
    desk.rule = lambda arguments, ctx: ai.Approval(expires_in=2**63)
    chat = await desk.chat().say(REFUND)
    assert ((await chat.say("Hello")).text, desk.paid) == ("Done.", [])


async def test_an_approver_reads_what_led_there_and_how_it_ended_and_no_more(desk):
    desk.rule = ai.Approval(role="finance")
    chat = await (await desk.chat().say("It broke")).say(REFUND)
    url = f"/api/approvals/{chat.approval_ids[0]}"
    seen = ok(await desk.http(FAY).get(url))
    assert (seen["may_decide"], seen["may_edit"], seen["may_audit"]) == (True, True, False)
    assert list(seen["input_schema"]["properties"]) == ["amount"]
    await desk.vote(seen["id"], FAY)
    await chat.say("Private: lookup()")
    later = await desk.http(FAY).get(url)
    assert "It broke" in later.text and "Done." in later.text and "Private" not in later.text
    assert (ok(later)["outcome"], ok(later)["may_decide"]) == ("ok", False)
    result = await desk.http(FAY).get(f"{url}/results/{chat.calls[0]['toolCallId']}")
    assert refused(result) == (404, "not_found")


class Shop(BaseModel):
    region: str = "us"


async def test_a_turn_runs_as_its_owner_whoever_resumes_it(desk):
    app = desk.start(context=Shop)
    chat = await desk.chat("ann:user@acme", app).say("Hello", region="asia")
    chat.http = desk.http("ann:user+vip@acme", app)
    await chat.say(REFUND, region="eu", token="not-kept")
    await desk.vote(*chat.approval_ids, "rita:reviewer@acme", desk.start(context=Shop))
    (ctx,) = desk.contexts
    assert ctx.principal == ai.Principal("ann", ["user", "vip"], "acme")
    assert (ctx.thread_id, ctx.context) == (chat.id, Shop(region="eu"))
    assert b"not-kept" not in desk.stored


class StrictShop(BaseModel):
    region: str


@pytest.mark.parametrize("model", [Shop, StrictShop])
async def test_a_decision_with_no_extra_fields_keeps_the_context(desk, model):
    # useChat sends the `body` given to sendMessage with that request alone.
    chat = await desk.chat(app=desk.start(context=model)).say(REFUND, region="eu")
    await chat.decide(True)
    assert desk.contexts[0].context.region == "eu"


@pytest.mark.parametrize("extra", [{}, {"region": 5}, {"region": "x" * 64_000}])
async def test_a_bad_context_is_refused(desk, extra):
    chat = desk.chat(app=desk.start(context=StrictShop))
    chat.type("Hello")
    assert refused(await chat.post(**extra)) in ((422, "invalid_input"), (400, "bad_request"))
    assert desk.stored == b""


async def test_a_tool_that_its_owner_has_lost_does_not_run(desk):
    def for_vips(tools):
        return ai.Agent(lambda ctx: tools(ctx) if ctx.principal.holds("vip") else [])

    app = desk.start(for_vips)
    ids = (await desk.paused(who="ann:vip", app=app)).approval_ids
    assert (refused(await desk.vote(*ids, "ann:user", app)), desk.paid) == ((409, "cannot_run"), [])


async def test_a_retried_message_runs_with_the_roles_of_the_retry(desk):
    desk.model_errors = [ai.errors.ModelError("Overloaded.", retryable=True)]
    chat = await desk.chat("ann:admin").say("lookup()")
    chat.http, chat.messages = desk.http("ann:user"), chat.messages[:1]
    await chat.send()
    assert desk.contexts[0].principal.roles == ("user",)


async def test_one_id_under_two_sign_ins_has_one_vote(desk):
    desk.rule = TWO_FROM_FINANCE
    (id,), threads = (await desk.paused()).approval_ids, desk.start().threads
    fay, ann = (ai.Principal(name, ["finance"], source="key") for name in ("fay", "ann"))
    await desk.vote(id, FAY)
    assert (await threads.approvals(fay)).items == (await threads.approvals(ann)).items == []
    with pytest.raises(ai.errors.ConflictError, match="already voted"):
        await threads.decide(fay, id, granted=True)
    with pytest.raises(ai.errors.NotFoundError):
        await threads.decide(ann, id, granted=True)
    assert desk.paid == []
