"""Sub-agents, grants, callbacks and sleeps under a bare `agent.run`, whose only state is JSON."""

import asyncio
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sayso as ai
from sayso.errors import HookError
from sayso.testing import ScriptedModel
from tests.agent.agents import NO, YES, drain, is_pending, results, through_json
from tests.support.trees import follow_tree, inside, sub_agents, waiting_tools

REMEMBER = ai.tools.ToolApproval(granted=True, remember=True)


class Tree:
    def __init__(self):
        self.effects, self.tokens = [], []

        @ai.tool(require_approval=ai.Approval(remember=ai.Remember(total={"amount": 300})))
        async def pay(ctx: ai.ToolContext, amount: int = 100, to: str = "ann"):
            self.effects.append(f"pay {to} {'by grant' if ctx.approval.grant_id else 'by vote'}")

        tools = [pay, *waiting_tools(self.effects, self.tokens)]
        tools += sub_agents(lambda: tools)
        self.agent, self.model = ai.Agent(tools), ScriptedModel(follow_tree)

    async def say(self, prompt, after=None, **options):
        messages = [*(after.messages if after else ()), ai.user_message(prompt)]
        return await drain(self.agent, self.model, messages, **options)

    async def go_on(self, run, *answers, **options):
        given = {wait.hook_id: answer for wait, answer in zip(run.pending, answers, strict=False)}
        return await drain(self.agent, self.model, run.messages, answers=given, **options)


@pytest.fixture
def tree():
    return Tree()


async def test_an_approval_two_levels_down(tree):
    first = await tree.say(inside("pay()", "helper", "clerk"))
    assert (first.outcome, first.text, first.pending[0].agent) == ("waiting", "", "clerk")
    assert [event.hook for event in first.seen if is_pending(event)] == first.pending
    second = await tree.go_on(first, YES)
    assert (second.text, second.reply_id) == ("ok", first.reply_id)
    assert (tree.effects, len(tree.model.requests)) == (["pay ann by vote"], 6)
    assert "".join(e.content for e in second.seen if type(e) is ai.events.TextChunkEvent) == "ok"
    sent = sum(len(request.messages) for request in tree.model.requests)
    assert (first.usage + second.usage).input_tokens == sent
    assert (await tree.go_on(second)).messages == second.messages


async def test_a_new_message_closes_the_tree_and_the_model_sees_only_its_own(tree):
    first = await tree.say(inside("pay(), deploy(), nap()"))
    second = await tree.say("Never mind", first)
    statuses = [result.status for result in results(second)]
    assert (statuses, second.pending) == (["error", "superseded", "unknown", "unknown"], [])
    assert len(tree.model.requests[-1].messages) == 3


async def test_a_crash_at_any_checkpoint_repeats_no_effect_and_no_stored_step():
    saved = []

    async def save(messages):
        saved.append((through_json(messages), len(tree.effects)))

    tree = Tree()
    first = await tree.say(inside("pay(); pay()", "helper", "clerk"))
    await tree.go_on(first, REMEMBER, checkpoint=save)
    for messages, paid in saved:
        again, stored = Tree(), sum(message.role == "assistant" for message in messages)
        run = await drain(again.agent, again.model, messages)
        unknown = [result for result in results(run) if result.status == "unknown"]
        assert paid + len(unknown) + len(again.effects) == 2
        assert stored + len(again.model.requests) == 7
        assert ("unknown" in results(run)[0].text) == bool(unknown)


async def test_a_grant_lives_in_the_messages(tree):
    first = await tree.go_on(await tree.say("pay()"), REMEMBER)
    second = await tree.say("pay(); pay(), pay()", first)
    assert tree.effects == ["pay ann by vote", *["pay ann by grant"] * 2]
    assert len(second.pending) == 1
    with pytest.raises(HookError, match="only a yes"):
        await tree.go_on(second, {"granted": False, "remember": True})


@pytest.mark.parametrize("output", ["built", None, {"status": "done", "size": 3}], ids=repr)
async def test_a_callback_is_answered_with_its_output(tree, output):
    second = await tree.go_on(await tree.say("deploy()"), output)
    assert [(result.status, result.output) for result in results(second)] == [("ok", output)]


async def test_a_callback_is_answered_with_an_error(tree):
    failed = ai.messages.ToolResult(status="error", output="Disk full")
    assert (await tree.go_on(await tree.say("deploy()"), failed)).text == "error"


async def test_a_callback_is_answered_by_its_token(tree):
    first = await tree.say("deploy()")
    (token,) = tree.tokens
    run = await drain(tree.agent, tree.model, first.messages, answers={token: {"hook": token}})
    assert run.text == "ok" and token not in results(run)[0].text


async def test_the_clock_ends_sleeps_jobs_and_questions(tree, monkeypatch):
    first = await tree.say(inside("nap(), deploy(), ask(seconds=3600)"))
    assert (await tree.go_on(first)).pending == first.pending
    monkeypatch.setattr("sayso.ids.time", SimpleNamespace(time=lambda: time.time() + 3601))
    assert results(await tree.go_on(first))[0].output == "ok unknown expired"


async def test_a_run_that_defers_nothing_sleeps_in_place(tree):
    run = await tree.say(inside("nap(seconds=0.01, times=2)"), defer=False)
    assert (run.text, tree.effects) == ("ok", ["nap 0", "nap 1", "awake"])


async def test_the_time_budget_covers_the_tree(tree):
    first = await tree.say(inside("deploy()"), time_budget=30)  # Less than the tool's timeout.
    assert (first.outcome, tree.effects) == ("handoff", [])
    assert (await tree.go_on(first, time_budget=30)).outcome == "waiting"
    assert (tree.effects, len(tree.model.requests)) == (["deploy 1"], 2)


async def test_cancelling_a_run_leaves_no_task_of_its_tree(tree):
    before = asyncio.all_tasks()
    task = asyncio.create_task(tree.say(inside("nap(), pay()", "helper", "clerk"), defer=False))
    while not tree.effects:
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task], timeout=10)
    assert asyncio.all_tasks() == before


def written(steps, names=("helper", "clerk")):
    """A script, in which a list is a sub-agent's own steps.

    Agents of one name would race for a grant if they worked side by side, so each has its own.
    """

    def step(calls):
        free = iter(names)
        return ", ".join(c if type(c) is str else inside(written(c), next(free)) for c in calls)

    return "; ".join(map(step, steps))


def steps_of(calls):
    return st.lists(st.lists(calls, min_size=1, max_size=2), min_size=1, max_size=3)


LEAVES = st.sampled_from(["pay()", "pay()", "pay(to='bob')", "deploy()", "nap(times=2)", "ask()"])
SCRIPTS = steps_of(steps_of(LEAVES | steps_of(LEAVES)) | LEAVES).map(written)


def answer_to(wait):
    if wait.kind == "approval":
        return NO if wait.input["to"] == "bob" else REMEMBER
    return {"colour": "red"}


def essence(messages, parent=None):
    """An agent's conversation, and those inside it, without ids and times."""
    return [
        (
            message.role,
            message.text,
            [(c.name, c.args, c.kept, c.result, essence(messages, c.id)) for c in message.calls],
        )
        for message in messages
        if message.parent_call_id == parent
    ]


@settings(max_examples=100)
@given(SCRIPTS, st.randoms(use_true_random=True))
def test_pausing_a_tree_anywhere_changes_nothing(script, random):
    async def play(pauses):
        tree, messages, answers, outputs = Tree(), [ai.user_message(script)], {}, []
        while True:
            async with tree.agent.run(tree.model, through_json(messages), answers=answers) as run:
                async for event in run:
                    if isinstance(event, ai.events.ToolOutputEvent):
                        outputs.append(event.tool_call_id)
                    if pauses and random.random() < 0.03:
                        run.stop()
                    if is_pending(event) and pauses and random.random() < 0.7:
                        ai.defer_hook(event.hook)
                    elif is_pending(event):
                        ai.resolve_hook(event.hook, answer_to(event.hook))
            messages = [m for m in run.messages if m.finish_reason != "stopped"]
            if run.outcome == "done":
                assert len(outputs) == len(set(outputs))
                return essence(messages), Counter(tree.effects)
            answers = {w.hook_id: answer_to(w) for w in run.pending if random.random() < 0.6}

    assert asyncio.run(play(pauses=True)) == asyncio.run(play(pauses=False))
