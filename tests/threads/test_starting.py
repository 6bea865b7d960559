"""From a yes to the start of its call: the writes, the second look at the rule, and deploys."""

import asyncio
import json

import pytest
from pydantic import BaseModel

import sayso as ai
from sayso.errors import UnavailableError
from sayso.threads import turns
from tests.support.desk import REFUND, Line, ok, refused, status, stop, trail

FINANCE = ai.Approval(role="finance")


def writes(desk):
    (journal,) = desk.store.batches.values()
    batches = map(json.loads, journal.values())
    return ["+".join(record["type"] for record in batch["records"]) for batch in batches]


async def test_a_warm_cycle_is_five_writes_and_no_read(desk):
    line, requests = Line(desk.store), []
    line.fault = requests.append
    await (await desk.paused(app=desk.start(store=line))).decide(True)
    assert requests == ["append"] * 5
    assert writes(desk) == [
        "caller+opened+prompted+claimed",
        "message+part+released",
        "voted+claimed+settled+started",
        "ended",
        "message+released",
    ]


async def test_a_vote_whose_run_is_slow_to_start_is_stored_alone(desk, monkeypatch):
    monkeypatch.setattr(turns, "MERGE_SECONDS", 0.01)
    chat = await desk.paused()

    async def slow(arguments, ctx):
        while "voted+claimed" not in writes(desk):
            await asyncio.sleep(0.005)
        return True

    desk.rule = slow
    assert ok(await desk.vote(*chat.approval_ids))["outcome"] == "ok"
    assert writes(desk)[2:4] == ["voted+claimed", "settled+started"]


async def test_a_merged_vote_that_loses_a_race_starts_nothing(desk):
    app = desk.start()
    chat = await desk.paused(app=app)
    ok(await desk.vote(*chat.approval_ids, granted=False))
    assert refused(await desk.vote(*chat.approval_ids, app=app)) == (409, "already_decided")
    assert (desk.paid, await trail(chat)) == ([], ["asked", "denied", "ended denied"])


async def test_a_rule_that_refuses_by_now_ends_the_call(desk):
    chat = await desk.paused()

    def rule(arguments, ctx):
        raise ai.ToolError("Nothing is left to refund.")

    desk.rule = rule
    decided = ok(await desk.vote(*chat.approval_ids))
    assert (decided["outcome"], decided["output"]) == ("error", "Nothing is left to refund.")
    assert desk.paid == []


@pytest.mark.parametrize("stricter", [FINANCE, ai.Approval(count=2)])
async def test_a_stricter_rule_asks_anew(desk, stricter):
    chat = await desk.paused()
    (first,) = chat.approval_ids
    desk.rule = stricter
    (second,) = (await chat.decide(True)).approval_ids
    assert second != first and desk.paid == []
    assert (await chat.reload()).approval_ids == [second]
    ok(await desk.vote(second, "fay:finance+reviewer"))
    if stricter.count == 2:
        ok(await desk.vote(second))
    assert desk.paid == [40]


async def test_asking_anew_keeps_an_edit(desk):
    chat = await desk.paused()
    rules = iter([True, FINANCE, FINANCE])
    desk.rule = lambda arguments, ctx: next(rules)
    ok(await desk.vote(*chat.approval_ids, "rita:reviewer", granted=True, input={"amount": 5}))
    assert (
        ok(await desk.vote(*await desk.inbox("fay:finance"), "fay:finance"))["output"] == "Paid 5"
    )
    assert desk.told[0].edited_input == {"amount": 5}


async def test_a_rule_that_fails_keeps_the_votes(desk):
    chat = await desk.paused()
    desk.rule = lambda arguments, ctx: 1 / 0
    decided = ok(await desk.vote(*chat.approval_ids))
    assert (decided["status"], decided["outcome"], desk.paid) == ("approved", None, [])
    assert decided["reply"]["error"]["code"] == "internal_error"
    desk.rule = True
    await desk.sweep()
    assert (desk.paid, await status(chat)) == ([40], "idle")


async def test_a_rule_that_keeps_failing_is_given_up(desk):
    chat = await desk.paused()
    desk.rule = lambda arguments, ctx: 1 / 0
    ok(await desk.vote(*chat.approval_ids))
    rounds = [await desk.sweep() for _ in range(4)]
    assert rounds == [{"resumed": 1}] * 3 + [{"abandoned": 1}]
    assert (desk.paid, (await trail(chat))[-1]) == ([], "ended not-run")


async def test_after_an_edit_the_details_are_those_of_the_new_arguments(desk):
    desk.rule = lambda a, ctx: ai.Approval(role="finance", count=2, details={"of": a["amount"]})
    chat = await desk.paused()
    ok(await desk.vote(*chat.approval_ids, "fay:finance", granted=True, input={"amount": 9}))
    (seen,) = ok(await desk.http("gus:finance").get("/api/approvals"))["approvals"]
    assert (seen["input"], seen["details"]) == ({"amount": 9}, {"of": 9})


class Locale(BaseModel):
    locale: str


class Away(ai.tools.Toolset):
    async def tools(self, ctx):
        raise UnavailableError("The server is away.")


def broken(ctx):
    raise OSError


DEPLOYS = {
    "another agent": ({"agent": lambda tools: ai.Agent()}, (409, "cannot_run")),
    "a new context field": ({"context": Locale}, (409, "cannot_run")),
    "a toolset is away": ({"agent": lambda tools: ai.Agent([Away()])}, (503, "unavailable")),
    "listing tools fails": ({"agent": lambda tools: ai.Agent(broken)}, (503, "unavailable")),
}


@pytest.mark.parametrize("deploy", DEPLOYS)
async def test_a_deployment_that_cannot_run_a_call_does_not_spend_its_approval(desk, deploy):
    options, refusal = DEPLOYS[deploy]
    chat, other = await desk.paused(), desk.start(**options)
    (id,), stored = chat.approval_ids, desk.stored
    assert ok(await desk.http("rita:reviewer", other).get(f"/api/approvals/{id}"))["may_decide"]
    assert refused(await desk.vote(id, app=other)) == refusal
    chat.http = desk.http(app=other)
    chat.click(True)
    assert refused(await chat.post()) == refusal
    assert desk.stored == stored
    assert ok(await desk.vote(id))["outcome"] == "ok"
    assert ok(await desk.vote(id, app=other))["outcome"] == "ok"


@pytest.mark.parametrize("deploy", DEPLOYS)
async def test_a_denial_and_a_stop_work_on_any_deployment(desk, deploy):
    other = desk.start(**DEPLOYS[deploy][0])
    denied, stopped = await desk.paused(), await desk.paused()
    assert (
        ok(await desk.vote(*denied.approval_ids, app=other, granted=False))["outcome"] == "denied"
    )
    stopped.http = desk.http(app=other)
    assert await stop(stopped) == "idle"


@pytest.mark.parametrize("deploy", DEPLOYS)
async def test_an_approved_call_stays_owed_on_a_deployment_that_cannot_run_it(desk, deploy):
    chat, other = await desk.paused(REFUND), desk.start(**DEPLOYS[deploy][0])
    await other.threads.decide(ai.Principal("ann"), *chat.approval_ids, granted=True, drive=False)
    await desk.sweep(other)
    assert (desk.paid, await status(chat)) == ([], "unfinished")
    await desk.sweep()
    assert desk.paid == [40]
