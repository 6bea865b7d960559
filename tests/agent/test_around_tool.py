"""`ai.Agent(around_tool=)`, and what is logged when the deployer's code fails."""

import threading
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial

import pytest

import sayso as ai
from sayso.errors import ConfigError
from sayso.testing import ScriptedModel, call
from tests.support.desk import REFUND, ok

local = threading.local()
whose = ContextVar("whose", default=None)


@contextmanager
def in_its_thread(ctx):
    """As Django's connections are, its value belongs to a thread."""
    local.whose = ctx.principal.id
    try:
        yield
    finally:
        del local.whose


@asynccontextmanager
async def in_its_context(ctx):
    token = whose.set(ctx.principal.id)
    try:
        yield
    finally:
        whose.reset(token)


def seen():
    return getattr(local, "whose", None) or whose.get()


def plain_rule(log, arguments, ctx):
    log.append(("rule", seen()))
    return True


async def async_rule(log, arguments, ctx):
    return plain_rule(log, arguments, ctx)


def plain_pay(log, amount: int):
    log.append(("pay", seen()))


async def async_pay(log, amount: int):
    plain_pay(log, amount)


@pytest.mark.parametrize("around", [in_its_thread, in_its_context])
@pytest.mark.parametrize(("pay", "rule"), [(plain_pay, plain_rule), (async_pay, async_rule)])
async def test_each_call_and_rule_runs_inside_it_as_the_owner(desk, around, pay, rule):
    log, agent = [], partial(ai.Agent, around_tool=around)
    desk.tools["pay"] = ai.tool(partial(pay, log), name="pay", require_approval=partial(rule, log))
    chat = await desk.paused("pay(amount=40)", app=desk.start(agent))
    edit = {"granted": True, "input": {"amount": 30}}
    ok(await desk.vote(chat.approval_ids[0], "rex:reviewer", desk.start(agent), **edit))
    assert log == [("rule", "ann")] * 3 + [("pay", "ann")]  # Asked, edited, and about to start.
    assert seen() is None


async def test_a_class_with_both_forms_is_entered_as_its_code_needs(desk):
    class Both(nullcontext):
        def __init__(self):
            pass

        def __enter__(self):
            entered.append("with")

        async def __aenter__(self):
            entered.append("async with")

    entered, desk.rule = [], False
    await desk.chat(app=desk.start(partial(ai.Agent, around_tool=Both))).say(REFUND)
    assert entered == ["with", "async with"]  # The rule is plain, and the tool is async.


async def test_it_sees_the_error_and_takes_no_argument_if_it_needs_none(desk):
    ends = []

    @contextmanager
    def transaction():
        try:
            yield
        except ai.ToolError:
            ends.append("rollback")
            raise
        ends.append("commit")

    chat = await desk.chat(app=desk.start(partial(ai.Agent, around_tool=transaction))).say(
        "lookup()"
    )
    desk.found = ai.ToolError("No such order.")
    await chat.say("lookup()")
    assert (ends, desk.outcomes) == (["commit", "rollback"], ["ok", "error"])


async def test_a_step_of_an_async_tool_that_runs_in_a_thread_is_inside_it_there(desk):
    @desk.tool(reentrant=True)
    async def order(ctx: ai.ToolContext):
        return await ctx.once("read", seen)

    await desk.chat(app=desk.start(partial(ai.Agent, around_tool=in_its_thread))).say("order()")
    assert desk.told[0].output == "ann"


async def test_a_sub_agent_uses_its_parents_unless_it_has_its_own(desk):
    @contextmanager
    def its_own():
        local.whose = "its own"
        yield
        del local.whose

    log = []
    for name, around in (("first", None), ("second", its_own)):
        helper = ai.Agent([ai.tool(partial(plain_pay, log), name="pay")], around_tool=around)
        model = ScriptedModel([call("pay", amount=1), "Paid."])
        desk.tools[name] = helper.as_tool(name, "Pays.", model=model)
    app = desk.start(partial(ai.Agent, around_tool=in_its_thread))
    await desk.chat(app=app).say("first(task='Pay'); second(task='Pay')")
    assert log == [("pay", "ann"), ("pay", "its own")]


async def test_if_it_fails_on_the_way_in_the_tool_does_not_run(desk):
    def broken():
        raise OSError("The database is away.")

    await desk.chat(app=desk.start(partial(ai.Agent, around_tool=broken))).say("lookup()")
    assert (desk.lookups, desk.outcomes) == ([], ["error"])


def test_a_manager_that_is_made_already_is_refused():
    with pytest.raises(ConfigError, match="a function that returns a context manager"):
        ai.Agent(around_tool=in_its_thread(None))


@pytest.mark.parametrize("prompt", ["lookup()", REFUND])
async def test_an_error_in_a_tool_or_a_rule_is_logged_with_its_thread_and_owner(
    desk, caplog, prompt
):
    desk.found, desk.rule = ZeroDivisionError(), lambda arguments, ctx: 1 / 0
    await desk.chat(id="order\n17").say(prompt)
    (record,) = [record for record in caplog.records if record.name == "sayso"]
    assert r"thread_id 'order\n17', owner 'ann'" in record.getMessage()
    assert record.exc_info[0] is ZeroDivisionError
    assert desk.told[0].output.rstrip(".").rpartition(" ")[2] in record.getMessage()
