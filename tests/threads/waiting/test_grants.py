from decimal import Decimal

import pytest
from pydantic import Field, ValidationError

import sayso as ai
from sayso.errors import ConfigError
from tests.support.desk import REFUND, audit, ok, refused, stop
from tests.support.trees import inside
from tests.threads.waiting.acts import FIN, approve, later, waits

BOUNDS = ai.Remember(vary=["order"], total={"amount": 500})


@pytest.fixture(autouse=True)
def pay(desk):
    desk.rule = ai.Approval(role="finance", remember=BOUNDS)

    async def pay(ctx: ai.ToolContext, amount: float | None = 100, order: int = 1, to: str = "ann"):
        desk.paid.append(amount)
        desk.contexts.append(ctx)
        await desk.reach("pay")

    desk.tool(require_approval=desk._rule)(pay)
    return pay


async def granted(desk, prompt="pay()", **body):
    chat = await desk.paused(prompt)
    chat.grant = (await approve(desk, chat, remember=True, **body))["id"]
    return await chat.reload()


async def asks(chat, prompt="pay()"):
    """Whether someone is asked about it. If so, the request is withdrawn."""
    if asked := bool((await chat.say(prompt)).approval_ids):
        await stop(chat)
    await chat.reload()
    return asked


async def grants(chat):
    return (await chat.history())["grants"]


async def test_a_grant_covers_calls_up_to_its_total_the_first_included(desk):
    chat = await granted(desk, reason="Storm week")
    assert not await asks(chat, "pay(amount=150, order=2); pay(amount='150', order=3)")
    (grant,) = await grants(chat)
    assert (grant["id"], grant["left"], grant["uses_left"]) == (chat.grant, {"amount": 100}, 17)
    assert (grant["input"], grant["by"]) == ({"to": "ann"}, ["fin"])
    assert [await asks(chat, f"pay(amount={n})") for n in (100.01, 100, 1)] == [True, False, True]
    first, second = (ctx.approval for ctx in desk.contexts[:2])
    assert (first.grant_id, second.grant_id, second.reason) == (None, chat.grant, "Storm week")
    assert (second.approvers, second.decided_at) == (first.approvers, first.decided_at)
    starts = [e for e in await audit(chat) if e["event"] == "started"]
    assert [(e["gated"], e.get("grant_id")) for e in starts[:2]] == [
        (True, None),
        (True, chat.grant),
    ]


async def test_calls_side_by_side_share_what_is_left(desk):
    chat = await granted(desk, f"pay(); {', '.join(f'pay(order={n})' for n in range(49))}")
    assert (sum(desk.paid), len(await waits(chat))) == (500, 45)


@pytest.mark.parametrize(
    "other",
    [
        "pay(to='bob')",
        "pay(to='Ann')",
        "pay(amount=-1)",
        "pay(amount=None)",
        REFUND,
        inside("pay()"),
    ],
)
async def test_anything_else_asks(desk, other):
    desk.rule = lambda arguments, ctx: ai.Approval(
        role="finance", remember=BOUNDS if "order" in arguments else None
    )
    assert await asks(await granted(desk), other)
    assert desk.paid == [100]


async def test_a_grant_is_for_one_thread_and_one_agent(desk):
    chat = await granted(desk, inside("pay()"))
    assert await asks(desk.chat(), inside("pay()"))
    paths = (["helper"], ["clerk"], ["helper", "helper"])
    assert [await asks(chat, inside("pay()", *path)) for path in paths] == [False, True, True]
    assert await asks(chat)
    ok(await chat.http.delete(chat.path))
    assert await asks(desk.chat(id=chat.id), inside("pay()"))


async def test_a_sub_agent_can_be_granted(desk):
    rule = ai.Approval(role="finance", remember=ai.Remember(vary=["task"], uses=2))
    desk.tools["helper"] = ai.Agent().as_tool("helper", "Helps.", require_approval=rule)
    chat = await granted(desk, inside("One"))
    assert [await asks(chat, inside(task)) for task in ("Two", "Three")] == [False, True]


async def test_twenty_uses_and_an_hour_unless_given(desk):
    chat = await granted(desk, "pay(amount=0); " + ", ".join(["pay(amount=1)"] * 20))
    assert (len(desk.paid), len(await waits(chat))) == (20, 1)
    chat = await granted(desk)
    desk.ahead += 3590
    assert not await asks(chat)
    desk.ahead += 11
    assert await asks(chat) and await grants(chat) == []


@pytest.mark.parametrize("kind", [float, Decimal])
@pytest.mark.parametrize("total", [0.3, Decimal("0.30")])
async def test_money_adds_up_exactly(desk, kind, total):
    @desk.tool(
        require_approval=ai.Approval(role="finance", remember=ai.Remember(total={"n": total}))
    )
    def tip(n: kind): ...

    chat = await granted(desk, "tip(n=0.1)")
    tips = ("0.1", "'0.10'", "1e-30")
    assert [await asks(chat, f"tip(n={n})") for n in tips] == [False, False, True]


async def test_bounds_name_arguments_as_the_model_does(desk):
    rule = ai.Approval(role="finance", remember=ai.Remember(total={"amountDue": 10}))

    @desk.tool(require_approval=rule)
    def bill(amount_due: Decimal = Field(alias="amountDue")): ...  # noqa: B008

    chat = await granted(desk, "bill(amountDue=5)")
    assert [await asks(chat, "bill(amountDue=5)") for _ in range(2)] == [False, True]


@pytest.mark.parametrize("value", ["'5'", "True", "[5]"])
async def test_a_summed_value_must_be_a_number(desk, value):
    @desk.tool(require_approval=ai.Approval(role="finance", remember=ai.Remember(total={"n": 50})))
    def tip(n: int | bool | str | list): ...

    assert await asks(await granted(desk, "tip(n=1)"), f"tip(n={value})")
    await desk.paused(f"tip(n={value})")
    assert ok(await desk.http(FIN).get("/api/approvals"))["approvals"][0]["remember"] is None


async def test_nothing_is_remembered_unless_author_and_approver_both_say_so(desk):
    chat = await desk.paused("pay()")
    await approve(desk, chat)
    assert refused(await desk.vote(*chat.approval_ids, FIN, granted=True, remember=True))[0] == 409
    assert await asks(await chat.reload())
    for rule, yes in ((desk.rule, False), (ai.Approval(role="finance"), True)):
        desk.rule, chat = rule, desk.chat()

        (id,) = (await chat.say("pay()")).approval_ids
        for remember in (True, "true"):
            assert refused(await desk.vote(id, FIN, granted=yes, remember=remember))[0] == 400
        assert ok(await chat.http.get(f"/api/approvals/{id}"))["votes"] == []


@pytest.mark.parametrize(
    ("votes", "is_made"),
    [
        ([{"remember": True}, {"remember": True}], True),
        ([{}, {"remember": True}], False),
        ([{"remember": True}, {"input": {"amount": 50}}, {"remember": True}], False),
        ([{}, {"input": {"amount": 50}, "remember": True}, {"remember": True}], True),
    ],
)
async def test_under_a_count_every_voter_must_opt_in(desk, votes, is_made):
    desk.rule = ai.Approval(role="finance", count=2, remember=BOUNDS)
    chat = await desk.paused("pay()")
    for n, vote in enumerate(votes):
        await approve(desk, chat, f"p{n}:finance", **vote)
    assert await asks(await chat.reload()) != is_made


async def test_a_grant_is_of_the_edited_arguments(desk):
    chat = await granted(desk, input={"amount": 400, "to": "bob"})
    prompts = ("pay()", "pay(to='bob')", "pay(to='bob')")
    assert [await asks(chat, prompt) for prompt in prompts] == [True, False, True]


async def test_a_guest_makes_no_grant(desk):
    desk.rule = ai.Approval(guests=True, remember=BOUNDS)
    chat = await desk.paused("pay()", who="vis:guest")
    answer = await desk.vote(*chat.approval_ids, "vis:guest", granted=True, remember=True)
    assert (refused(answer)[0], desk.paid) == (403, [])


@pytest.mark.parametrize(
    ("rule", "is_covered"),
    [
        ({"role": "FINANCE", "remember": BOUNDS}, True),
        ({"role": "boss", "remember": BOUNDS}, False),
        ({"role": "finance", "count": 2, "remember": BOUNDS}, False),
        ({"role": "finance"}, False),
        ({"role": "finance", "remember": ai.Remember(total={"amount": 150})}, False),
    ],
)
async def test_a_grant_must_meet_the_present_rule(desk, rule, is_covered):
    chat = await granted(desk)
    desk.rule = ai.Approval(**rule)
    assert await asks(chat) != is_covered


async def test_a_looser_rule_does_not_widen_a_grant(desk):
    chat = await granted(desk)
    desk.rule = ai.Approval(role="finance", remember=ai.Remember(vary=["amount", "to"]))
    assert await asks(chat, "pay(amount=401)") and await asks(chat, "pay(to='bob')")


async def test_a_changed_tool_asks(desk, pay):
    chat = await granted(desk)
    desk.tool(require_approval=desk._rule, description="Pays in dollars now.")(pay)
    assert await asks(chat)


async def test_a_grant_is_of_what_its_own_voters_saw(desk):
    """The rule grows stricter before the start, and the new approver changes the payee."""
    chat, loose = await desk.paused("pay()"), desk.rule
    desk.rule = ai.Approval(role="boss")
    await approve(desk, chat, remember=True)
    await approve(desk, chat, "bo:boss", input={"amount": 100, "to": "bob"})
    desk.rule = loose
    assert await asks(await chat.reload(), "pay(to='bob')")


async def test_a_cut_or_a_crash_gives_nothing_back(desk):
    chat = await granted(desk, "pay(amount=200)")
    await chat.send(trigger="regenerate-message", messageId=chat.messages.pop()["id"])
    assert (desk.paid, chat.approval_ids) == ([200, 200], [])
    await desk.crash("pay", app := desk.start(), desk.chat(app=app, id=chat.id).say("pay()"))
    await desk.sweep()
    assert (await grants(chat))[0]["left"] == {"amount": 0}
    assert await asks(await chat.reload(), "pay(amount=1)")


@pytest.mark.parametrize("who", [FIN, "fin:user", "ann", "root:admin"])
async def test_its_maker_the_owner_or_an_admin_ends_it(desk, who):
    chat = await granted(desk)
    url = f"/api/grants/{chat.grant}"
    others = ("other:finance", "bob", "root:admin@elsewhere")
    assert [refused(await desk.http(each).delete(url))[0] for each in others] == [403, 404, 404]
    assert refused(await chat.http.delete(f"{url}x"))[0] == 404
    for _ in range(2):
        ok(await desk.http(who).delete(url))
    assert await grants(chat) == [] and await asks(chat)
    events = [(e["event"], e.get("by")) for e in await audit(chat) if "grant_id" in e]
    assert events == [("granted", None), ("revoked", who.partition(":")[0])]


async def test_revoking_elsewhere_stops_the_next_start_of_a_running_turn(desk):
    chat = await granted(desk)
    async with desk.held("model", chat.say("pay(), pay(order=2)")):
        ok(await desk.http(FIN).delete(f"/api/grants/{chat.grant}"))
    assert (desk.paid, len(chat.approval_ids)) == ([100], 2)
    assert [e["event"] for e in await audit(chat)][-3:] == ["revoked", "asked", "asked"]
    await approve(desk, chat)
    assert desk.contexts[-1].approval.grant_id is None


async def test_a_call_that_sleeps_spends_its_grant_once(desk):
    @desk.tool(reentrant=True, require_approval=desk._rule)
    async def pay(ctx: ai.ToolContext, amount: float = 100, order: int = 1):
        await ctx.sleep(60)
        desk.paid.append(ctx.approval.grant_id)

    chat = await granted(desk)
    await chat.say("pay(order=2)")
    assert (await grants(chat))[0]["left"] == {"amount": 300}
    await later(desk, 61)
    assert desk.paid == [None, chat.grant]
    assert (await grants(chat))[0]["left"] == {"amount": 300}


async def test_grants_have_notices(desk):
    notices = []
    chat = await desk.paused("pay(); pay()", app=(app := desk.start(on_notice=notices.append)))
    (id,) = chat.approval_ids
    ok(await desk.vote(id, FIN, app, granted=True, remember=True))
    ok(await chat.http.delete(f"/api/grants/{id}"))
    own = [notice.type for notice in notices if notice.type.startswith("grant")]
    assert own == ["grant.made", "grant.used", "grant.revoked"]


async def test_bounds_that_name_no_argument_fail_by_name(desk, pay):
    desk.rule = ai.Approval(remember=ai.Remember(vary=["order_id"]))
    with pytest.raises(ConfigError, match="order_id"):
        ai.tool(pay, require_approval=desk.rule)
    chat = await desk.chat().say("pay()")
    assert (chat.approval_ids, desk.outcomes, desk.paid) == ([], ["error"], [])


@pytest.mark.parametrize(
    "bounds",
    [
        {"vary": "order"},
        {"total": {"n": -1}},
        {"total": {"n": float("inf")}},
        {"uses": 0},
        {"use": 1},
    ],
)
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ValidationError, match=next(iter(bounds))):
        ai.Remember(**bounds)


async def test_a_grant_can_be_ended_before_its_first_call_has_run(desk):
    chat, threads = await desk.paused("pay(); pay()"), desk.start().threads
    (id,), finance = chat.approval_ids, ai.Principal("fin", ["finance"])
    await threads.decide(finance, id, granted=True, remember=True, drive=False)
    await threads.revoke(finance, id)
    await later(desk)
    assert (desk.paid, await waits(chat), await grants(chat)) == ([100], ["approval"], [])


async def test_a_rule_that_refuses_still_refuses_under_a_grant(desk):
    def refuse(arguments, ctx):
        raise ai.ToolError("The account is frozen.")

    chat = await granted(desk)
    desk.rule = refuse
    assert (await chat.say("pay()")).text == "ok error"
    assert (await grants(chat))[0]["left"] == {"amount": 400}


async def test_a_grant_is_ended_by_the_id_that_an_edit_gave_its_approval(desk):
    desk.rule = ai.Approval(role="finance", count=2, remember=BOUNDS)
    chat = await desk.paused("pay()")
    await approve(desk, chat, "other:finance", input={"amount": 50}, remember=True)
    id = (await approve(desk, chat, remember=True))["id"]
    ok(await chat.http.delete(f"/api/grants/{id}"))
    assert await grants(chat) == []


async def test_a_call_that_is_handed_off_spends_its_grant_once(desk, monkeypatch):
    chat = await granted(desk)
    monkeypatch.setenv("SAYSO_TIME_BUDGET_SECONDS", "20")
    await desk.chat(id=chat.id).say("pay(), pay(); pay(), pay(), pay()")
    await later(desk)
    assert (sum(desk.paid), await waits(chat)) == (500, ["approval"])
