"""Stock `useChat` and sub-agents. No test sends by hand what the stock helpers should send."""

import os
from itertools import count
from random import Random

import pytest

from sayso.protocols.vercel import WAITING
from tests.clients.remote import BOTH, Tab

pytestmark = pytest.mark.timeout(60)

HOLDING = '"text":"Holding'
either_helper = pytest.mark.parametrize("when", [["approvals"], BOTH], ids="+".join)


def check(tab, requests):
    assert (tab.error, tab.requests) == (None, requests)
    return tab.check_reload(in_order=False)


@either_helper
@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("script", ["clerk[pay:1]", "Sure. clerk[look:2 | Well. teller[pay:1]]"])
def test_a_decision_takes_one_request(tab, script, approved):
    tab.say(script).check_reload()
    assert (tab.states, tab.requests) == (["output-available", "approval-requested"], 1)
    assert (tab.call("clerk")["output"], "pay:1" in tab.user.ran) == (WAITING, False)
    check(tab.decide("pay:1", approved), 2).check_reload()
    assert tab.states[1] == ("output-available" if approved else "output-denied")
    assert (tab.call("clerk")["output"], tab.user.ran.count("pay:1")) == ("Done. ", approved)
    assert tab.text.endswith("Done.")


def test_its_progress_shows_while_it_works_and_its_words_are_not_the_answer(tab):
    tab.say("clerk[Looking look:1 | teller[Holding hold:2]]", until=HOLDING)
    first, second, third = tab.data("agent")
    assert (first["agent"], first["text"]) == ("clerk", "Looking ")
    assert first["toolCallId"] == second["toolCallId"] == tab.call("clerk")["toolCallId"]
    assert [(call["name"], call["outcome"]) for call in first["calls"]] == [("look", "ok")]
    assert (third["agent"], third["toolCallId"]) == ("teller", second["calls"][0]["id"])
    assert (third["calls"][0]["outcome"], tab.states) == (None, ["input-available"])
    tab.user.release()
    check(tab.act(None), 1).check_reload()
    assert (tab.data("agent")[2]["calls"][0]["outcome"], tab.text) == ("ok", "Done.")


def test_the_approver_sees_who_asks_and_what_it_was_told(tab):
    approvals = tab.say("clerk[teller[pay:1]]").messages[-1]["metadata"]["approvals"]
    assert approvals[tab.call("pay:1")["toolCallId"]]["agents"] == [
        {"name": "clerk", "task": "teller[pay:1]"},
        {"name": "teller", "task": "pay:1"},
    ]


@either_helper
def test_side_by_side(tab):
    check(tab.say("clerk[pay:1] clerk[look:2 | teller[pay:3]] pay:4"), 1)
    assert tab.decide("pay:3", True).decide("pay:1", False).requests == 1
    check(tab.decide("pay:4", True), 2)
    assert (sorted(tab.user.ran), tab.text) == (["look:2", "pay:3", "pay:4"], "Done.")


@either_helper
@pytest.mark.parametrize("reloads", [False, True])
def test_it_asks_again_after_a_denial(tab, reloads):
    tab.say("pay:0 clerk[pay:1 | teller[pay:2] | pay:3]").decide("pay:0", False)
    check(tab.decide("pay:1", False), 2)
    for call, approved in (("pay:2", False), ("pay:3", True)):
        tab = tab.reloaded() if reloads else tab.copy()
        check(tab.decide(call, approved), 1)
    assert [tab.call(f"pay:{n}")["state"] for n in range(3)] == ["output-denied"] * 3
    assert (tab.user.ran, tab.text) == (["pay:3"], "Done.")


@either_helper
@pytest.mark.parametrize("reloads", [False, True])
def test_a_sub_agent_that_needs_approval_itself(tab, reloads):
    check(tab.say("lawyer[pay:1]").decide("lawyer", True), 2)
    tab = tab.reloaded() if reloads else tab.copy()
    check(tab.decide("pay:1", True), 1)
    assert (tab.states, tab.user.ran) == (["output-available"] * 2, ["pay:1"])


@either_helper
@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize(
    "script",
    ["job:1 pay:2", "job:1 clerk[pay:2]", "clerk[job:1 teller[pay:2]]", "clerk[pay:2 | job:1]"],
)
def test_beside_a_callback(tab, script, approved):
    check(check(tab.say(script), 1).decide("pay:2", approved), 2)
    [wait] = tab.data("wait")
    assert (wait["kind"], wait["status"], tab.states[0]) == (
        "callback",
        "pending",
        "input-available",
    )
    assert sorted(tab.user.ran) == ["job:1"] + ["pay:2"] * approved
    tab.user.finish(1, "Built")
    check(tab.act("sendMessage"), 3)
    assert (tab.data("wait")[0]["status"], tab.text) == ("resolved", "Done.")


@either_helper
@pytest.mark.parametrize("script", ["paint:1 clerk[pay:2]", "clerk[paint:1 teller[pay:2]]"])
def test_beside_a_question(tab, script):
    check(check(tab.say(script), 1).decide("pay:2", True), 2)
    [question] = tab.data("hook")
    assert (question["status"], tab.user.ran) == ("pending", ["primer:1", "pay:2"])
    tab.user.decide(question["id"], by=tab.user.name, data={"colour": "teal"})
    assert check(tab.act("sendMessage"), 3).text == "Done."


@pytest.mark.parametrize("when", [["tools"], BOTH], ids="+".join)
def test_a_client_side_tool_inside(tab):
    check(tab.say("clerk[look:1 | teller[locate:2 | ?]]"), 1)
    check(tab.output("locate:2", output="Oslo"), 2)
    assert "locate ok Oslo" in tab.data("agent")[3]["text"]
    assert (tab.announced.count("locate"), tab.text) == (1, "Done.")


def test_a_client_side_tool_after_a_denial(tab):
    check(tab.say("clerk[pay:1 | locate:2]").decide("pay:1", False), 2)
    assert check(tab.output("locate:2", output="Oslo"), 3).text == "Done."


@pytest.mark.parametrize("when", [["decided"]])
def test_a_client_that_sends_each_decision_at_once_does_not_loop(tab):
    tab.say("clerk[pay:1 | pay:2]").decide("pay:1", False)
    assert (tab.states[1:], tab.requests) == (["output-denied", "approval-requested"], 3)
    assert check(tab.decide("pay:2", True), 4).text == "Done."


def test_what_its_tools_emit_comes_once(tab):
    check(tab.say("clerk[show:0 | pay:1 | show:0 | pay:2] show:0"), 1)
    check(check(tab.decide("pay:1", True), 2).decide("pay:2", True), 3)
    assert len(tab.data("suggestions")) == 3


def test_rejoining_while_it_works(tab):
    tab.say("clerk[pay:1 | Holding hold:2]").decide("pay:1", True, until=HOLDING)
    other = tab.reloaded().act("resumeStream", until=HOLDING)
    tab.user.release()
    check(tab.act(None), 2)
    other.act(None)
    assert (other.states, other.data("agent"), other.error) == (tab.states, tab.data("agent"), None)


@pytest.mark.parametrize("way", ["stop", "message"])
def test_a_decision_that_comes_too_late(tab, way):
    late = tab.say("clerk[teller[pay:1]]").copy()
    tab.say("Never mind") if way == "message" else tab.user.call("POST", "/api/chat/chat/stop")
    late.decide("pay:1", True)
    assert (late.states, late.requests) == (["output-error", "output-denied"], 1)
    assert (tab.reloaded().states, late.error, tab.user.ran) == (late.states, None, [])


def test_a_guest_confirms_calls_of_an_agent_that_they_never_see(node, version, guest):
    tab = Tab(node, version, guest, BOTH).say("clerk[Secret okay:1 | okay:2 | okay:3 | job:4]")
    for requests, n in enumerate((1, 2, 3), 2):
        check(tab.decide(f"okay:{n}", n != 2), requests)
    assert guest.ran == ["okay:1", "okay:3", "job:4"]
    assert not [word for word in ("clerk", "Secret", "job") if word in str(tab.messages[1])]


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "3"))))
def test_a_random_walk_through_a_tree(tab, seed):
    random, numbers = Random(seed), count()

    def call(agents):
        if agents and random.random() < 0.5:
            return f"{random.choice(agents)}[{script(['teller'] if len(agents) > 1 else [])}]"
        name = random.choice(["look", "pay", "pay", "job", "deploy", "locate", "show"])
        return f"{name}:{0 if name == 'show' else next(numbers)}"

    def script(agents):
        return "|".join(f"So {call(agents)} {call(agents)}" for _ in range(random.randint(1, 2)))

    tab.say(script(["clerk", "lawyer"]))
    expected, finished, requests = [], set(), 1
    while not check(tab, requests).text.endswith("Done."):
        tab = tab.reloaded() if random.random() < 0.3 else tab.copy()
        asked = [n for n, call in enumerate(tab.calls) if _is_asked(call)]
        if not asked:
            jobs = {name.partition(":")[2] for name in tab.user.ran if name[:3] in ("job", "dep")}
            finished.add(job := random.choice(sorted(jobs - finished)))
            tab.user.finish(job)
            assert (tab.act("sendMessage").error, tab.requests) == (None, 1)
            tab = tab.reloaded()
        for index in random.sample(asked, len(asked)):
            kind, given = tab.calls[index]["type"][5:], tab.calls[index]["input"]
            if kind == "locate":
                tab.output(index, output="Oslo")
            else:
                tab.decide(index, approved := random.random() < 0.7)
                expected += [f"{kind}:{given['n']}"] if approved and "n" in given else []
        requests = 1 if asked else 0
    assert sorted(name for name in tab.user.ran if name[:3] in ("pay", "dep")) == sorted(expected)


def _is_asked(call):
    is_to_run = (call["type"], call["state"]) == ("tool-locate", "input-available")
    return is_to_run or call["state"] == "approval-requested"
