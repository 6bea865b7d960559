import asyncio
import itertools
import threading
import time
from datetime import date
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, Field

import sayso as ai
from sayso.errors import ConfigError, HookError
from sayso.testing import ScriptedModel, call, tool_context
from tests.agent.agents import LOOK_UP, REFUND, YES, Address, Desk, drain, results, steps


async def run_one(tool, /, **args):
    return await drain(ai.Agent([tool]), steps(call(tool.name, **args), "Done."))


async def approve(agent, first, answer=YES, **options):
    for hook in first.pending:
        ai.resolve_hook(hook, answer)
    return await drain(agent, steps(None, "Done."), first.messages, **options)


async def test_plain_functions_run_side_by_side_off_the_loop():
    barrier = threading.Barrier(20, timeout=20)

    @ai.tool
    def meet() -> int:
        return barrier.wait()

    run = await drain(ai.Agent([meet]), steps([call("meet")] * 20, "Done."))
    assert sorted(result.output for result in results(run)) == list(range(20))


async def test_nobody_is_asked_about_a_call_that_cannot_run():
    bad = [call("refund", order="A1", amount="lots"), call("refund", order="A", amount=1, fee=2)]
    run = await drain(Desk().agent, steps([*bad, call("nope"), REFUND]))
    assert len(run.pending) == 1
    told = [result.output for result in results(run)[:3]]
    assert "amount: Input should be a valid number" in told[0]
    assert "fee" in told[1]
    assert "lookup, refund, ship" in told[2]


async def test_the_person_sees_the_values_that_are_passed():
    passed, serials = [], itertools.count()

    @ai.tool(require_approval=True)
    async def pay(
        cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)],
        on: date,
        tags: set[str],
        schema: str = "default",
    ):
        passed.append((cents, on, tags, schema))

    @ai.tool(require_approval=True)
    async def number(serial: int = Field(default_factory=lambda: next(serials))):
        passed.append(serial)

    agent = ai.Agent([pay, number])
    calls = [call("pay", cents="4", on="2027-01-02", tags=["b", "a"]), call("number")]
    first = await drain(agent, steps(calls))
    assert [hook.input for hook in first.pending] == [
        {"cents": 400, "on": "2027-01-02", "tags": ["a", "b"], "schema": "default"},
        {"serial": 0},
    ]
    await approve(agent, first)
    assert passed == [(400, date(2027, 1, 2), {"a", "b"}, "default"), 0]


async def test_a_tool_that_changed_or_went_during_the_pause_does_not_run():
    first = await drain(Desk().agent, steps(REFUND))

    @ai.tool
    async def refund(order: str, amount: float, to_any_card: bool = True):
        raise AssertionError

    assert "has changed" in results(await approve(ai.Agent([refund]), first))[0].output
    assert "not available" in results(await approve(ai.Agent([]), first))[0].output


async def test_the_model_learns_of_an_edit():
    desk = Desk()
    first = await drain(desk.agent, steps(REFUND))
    edit = ai.tools.ToolApproval(granted=True, input={"order": "A1", "amount": 5})
    (result,) = results(await approve(desk.agent, first, edit))
    assert desk.effects == ["refund A1 5.0"]
    assert '"amount":5}' in result.text


async def test_tools_instructions_and_rules_follow_the_principal():
    async def rule(arguments, ctx):
        if arguments["amount"] > 100:
            raise ai.ToolError("Too much.")
        return arguments["amount"] > ctx.principal.attrs["limit"] and ai.Approval(details={"a": 1})

    @ai.tool(require_approval=rule)
    async def pay(amount: int, ctx: ai.ToolContext):
        return ctx.principal.id, ctx.context

    agent = ai.Agent(lambda ctx: [pay] * ctx.principal.holds("user"), lambda ctx: ctx.principal.id)
    model = steps([call("pay", amount=amount) for amount in (5, 50, 500)], "Done.")
    run = await drain(agent, model, principal=ai.Principal("ann", attrs={"limit": 10}), context=3)
    assert [result and result.output for result in results(run)] == [["ann", 3], None, "Too much."]
    assert run.pending[0].metadata == {"a": 1}
    assert model.requests[0].instructions == "ann"
    assert list(model.requests[0].tools[0].schema["properties"]) == ["amount"]

    run = await drain(agent, model, principal=ai.Principal("bob", roles=[]))
    assert {result.status for result in results(run)} == {"error"}


@pytest.mark.parametrize("rule", [lambda arguments, ctx: None, lambda arguments, ctx: 1 / 0])
async def test_a_broken_rule_lets_nothing_run(rule):
    @ai.tool(require_approval=rule)
    async def pay():
        return "paid"

    assert "was not run" in results(await run_one(pay))[0].output


@pytest.mark.parametrize(
    ("approvers", "is_met"),
    [("", False), ("bob", False), ("bob bob", False), ("bob ann", False), ("bob cy", True)],
)
async def test_a_resolution_must_show_that_the_rule_was_met(approvers, is_met):
    @ai.tool(require_approval=ai.Approval(role="finance", count=2))
    async def pay():
        return "paid"

    agent, ann = ai.Agent([pay]), ai.Principal("ann")
    first = await drain(agent, steps(call("pay")), principal=ann)
    people = [ai.Principal(name, ["finance"]) for name in approvers.split()]
    resumed = approve(
        agent, first, YES.model_copy(update={"approvers": tuple(people)}), principal=ann
    )
    if is_met:
        assert results(await resumed)[0].output == "paid"
    else:
        with pytest.raises(HookError, match="'finance'"):
            await resumed


async def test_a_late_approval_has_expired():
    @ai.tool(require_approval=ai.Approval(expires_in=0.001))
    async def pay():
        return "paid"

    first = await run_one(pay)
    await asyncio.sleep(0.01)
    assert results(await approve(ai.Agent([pay]), first))[0].status == "expired"


@pytest.mark.parametrize("error", [KeyError("hunter2"), TimeoutError("hunter2"), SystemExit(1)])
async def test_only_a_reference_to_an_exception_goes_out(error, caplog):
    @ai.tool
    async def broken():
        raise error

    (result,) = results(await run_one(broken))
    assert result.status == "error"
    assert "hunter2" not in result.output
    assert result.output.rpartition(" ")[2].rstrip(".") in caplog.text


async def test_a_timeout_is_an_unknown_outcome():
    @ai.tool(timeout=0.01)
    async def slow():
        await asyncio.sleep(60)

    run = await run_one(slow)
    assert (results(run)[0].status, run.text) == ("unknown", "Done.")


async def test_the_start_is_saved_before_the_tool_runs_and_the_end_after():
    desk, saved = Desk(), []

    async def checkpoint(messages):
        part = messages[1].calls[0]
        saved.append((part.started_at is not None, len(desk.effects), part.result is not None))

    await drain(desk.agent, steps(LOOK_UP, "Done."), checkpoint=checkpoint)
    assert saved[:2] == [(True, 0, False), (True, 1, True)]


async def test_a_call_whose_checkpoint_fails_does_not_start():
    async def checkpoint(messages):
        raise OSError("disk full")

    desk, model = Desk(), steps([LOOK_UP, LOOK_UP, REFUND], "Done.")
    with pytest.raises(OSError, match="disk full"):
        async with desk.agent.run(model, [ai.user_message("Go")], checkpoint=checkpoint) as stream:
            assert not [e async for e in stream if isinstance(e, ai.events.HookEvent)]
    assert (desk.effects, len(stream.pending)) == ([], 1)
    await approve(desk.agent, stream)
    assert len(desk.effects) == 3


@pytest.mark.parametrize(
    ("idempotent", "age", "status"),
    [(False, 0, "unknown"), (True, 0, "ok"), (True, 3601, "unknown")],
)
async def test_after_a_crash(idempotent, age, status, monkeypatch):
    keys, saved = [], []

    @ai.tool(idempotent=idempotent)
    async def pay(ctx: ai.ToolContext):
        keys.append(ctx.idempotency_key)

    async def checkpoint(messages):
        saved.append(messages)

    agent, model = ai.Agent([pay]), steps(call("pay"), "Done.")
    await drain(agent, model, checkpoint=checkpoint)
    later = time.time() + age
    monkeypatch.setattr(time, "time", lambda: later)
    assert results(await drain(agent, model, saved[0]))[0].status == status
    assert keys == keys[:1] * (2 if status == "ok" else 1)


async def test_a_hook_in_a_plain_tool_names_the_fix():
    @ai.tool
    async def ship():
        await ai.hook("address", payload=Address)

    assert "reentrant=True" in results(await run_one(ship))[0].output


async def test_an_answer_that_the_models_validator_refuses_is_asked_again():
    class Even(BaseModel):
        number: Annotated[int, AfterValidator(lambda n: int("x") if n % 2 else n)]

    @ai.tool(reentrant=True)
    async def pick():
        return (await ai.hook("even", payload=Even)).number

    agent = ai.Agent([pick])
    again = await approve(agent, await run_one(pick), {"number": 1})
    assert results(await approve(agent, again, {"number": 2}))[0].output == 2


async def test_an_agent_inside_a_tool_cannot_pause():
    desk = Desk()

    @ai.tool
    async def delegate():
        return (await drain(desk.agent, steps(REFUND, "Done."), defer=False)).text

    assert "can't pause" in results(await run_one(delegate))[0].output
    assert not desk.effects


async def test_what_a_tool_emits_arrives_while_it_runs_and_is_kept():
    seen = threading.Event()

    @ai.tool
    def search(ctx: ai.ToolContext):
        ctx.emit(ai.events.ProgressEvent(message="Looking"))
        assert seen.wait(20)
        ctx.emit(ai.events.ProgressEvent(message="Found"))
        ctx.emit(ai.events.SourceEvent(title="Guide", index=1))

    async with ai.Agent([search]).run(
        steps(call("search"), "Done."), [ai.user_message("Go")]
    ) as run:
        async for event in run:
            if isinstance(event, ai.events.DataEvent):
                seen.set()
    _, progress, source = run.messages[1].parts
    assert (results(run)[0].status, progress.data["message"], source.index) == ("ok", "Found", 1)


async def test_leaving_early_lets_a_started_call_finish():
    @ai.tool
    async def slow():
        await asyncio.sleep(0.02)
        return "finished"

    model = ScriptedModel([call("slow")])
    async with ai.Agent([slow]).run(model, [ai.user_message("Go")]) as stream:
        async for event in stream:
            if isinstance(event, ai.events.ToolInputCompleteEvent):
                break
    assert (results(stream)[0].output, len(model.requests)) == ("finished", 1)


def no_hint(order): ...
def no_schema(lock: threading.Thread): ...
def no_names(*orders: str): ...
def no_such_type(order: "Nonesuch"): ...  # noqa: F821
def no_return():
    yield


@pytest.mark.parametrize("function", [no_hint, no_schema, no_names, no_such_type, no_return])
def test_a_tool_with_no_usable_schema_fails_by_name(function):
    with pytest.raises(ConfigError, match=function.__name__):
        ai.tool(function)


def test_an_agent_refuses_what_is_not_one_tool_for_each_name():
    with pytest.raises(ConfigError, match=r"no_hint.*@ai.tool"):
        ai.Agent([no_hint])
    with pytest.raises(ConfigError, match="Two tools are named 'lookup'"):
        ai.Agent(Desk().tools + Desk().tools)


async def test_a_tool_can_be_called_directly_in_a_test():
    @ai.tool
    async def note(anything: Any, ctx: ai.ToolContext):
        ctx.emit(ai.events.DataEvent(data_type="note", data=anything))
        return await ctx.once("id", lambda: ctx.principal.id)

    emitted = []
    assert await note(1, tool_context(ai.Principal("ann"), emitted=emitted)) == "ann"
    assert emitted[0].data == 1
