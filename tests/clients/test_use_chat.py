"""The real `ai` client, at three versions, against a running server."""

import os
from itertools import count
from random import Random

import pytest

from tests.clients.remote import BOTH, VERSIONS, Tab, User, shown

pytestmark = pytest.mark.timeout(60)

any_predicate = pytest.mark.parametrize("when", [["approvals"], ["tools"], BOTH], ids="+".join)


def decide(tab, when, *verdicts):
    """Answer the last calls, and send if the predicate is not one that does."""
    for index, approved in enumerate(verdicts, -len(verdicts)):
        tab.decide(index, approved)
    return tab if "approvals" in when else tab.act("sendMessage")


@any_predicate
@pytest.mark.parametrize(
    ("script", "verdicts", "states", "ran"),
    [
        ("~hm Sure. pay:1", [True], ["output-available"], ["pay:1"]),
        ("pay:1", [False], ["output-denied"], []),
        ("pay:1 pay:2", [False, True], ["output-denied", "output-available"], ["pay:2"]),
        ("look:1 | look:2 pay:3", [True], ["output-available"] * 3, ["look:1", "look:2", "pay:3"]),
        ("pay:x nope:1 fail:1", [True], ["output-error"] * 3, []),
    ],
)
def test_a_decision_takes_one_request(tab, when, script, verdicts, states, ran):
    tab.say(script).check_reload()
    assert not [name for name in tab.user.ran if name.startswith("pay")]
    decide(tab, when, *verdicts).check_reload()
    assert (tab.states, tab.user.ran, tab.requests, tab.error) == (states, ran, 2, None)
    assert tab.text.endswith("Done.")


@any_predicate
@pytest.mark.parametrize("verdict", [True, False])
def test_a_reply_that_ends_without_words_does_not_loop(tab, when, verdict):
    decide(tab.say("pay:1 |"), when, verdict).check_reload()
    assert (tab.requests, tab.error) == (2, None)


@any_predicate
def test_one_approval_follows_another(tab, when):
    decide(tab.say("pay:1 | pay:2"), when, True).check_reload()
    decide(tab, when, False).check_reload()
    assert (tab.states, tab.user.ran) == (["output-available", "output-denied"], ["pay:1"])


def test_a_denial_keeps_its_reason(tab):
    tab.say("pay:1 | ?").decide(0, False, reason="Too much").check_reload()
    assert "Too much" in tab.text


@pytest.mark.parametrize("first", [True, False])
def test_partial_decisions(tab, first):
    tab.say("pay:1 pay:2").decide(0, first).act("sendMessage").check_reload()
    assert (tab.states[1], tab.user.ran) == ("approval-requested", ["pay:1"] * first)
    tab.decide(1, True)
    if tab.states[1] == "approval-responded":
        tab.act("sendMessage")  # `ai` 6.0.0 doesn't send by itself beside a denied call.
    tab.check_reload()
    assert (tab.text, tab.user.ran) == ("Done.", ["pay:1"] * first + ["pay:2"])


def test_a_repeated_approval_gets_the_stored_outcome(tab):
    second = tab.say("Sure. pay:1 | And look:2").copy()
    tab.decide(0, True)
    second.decide(0, True).check_reload()
    assert (shown(second.messages), tab.user.ran) == (shown(tab.messages), ["pay:1", "look:2"])


def test_an_approval_is_answered_after_a_reload(tab):
    tab.say("Sure. look:1 pay:2").reloaded().decide(1, True).check_reload()
    assert tab.user.ran == ["look:1", "pay:2"]


@any_predicate
@pytest.mark.parametrize("granted", [True, False])
@pytest.mark.parametrize("approved", [True, False])
def test_a_reviewer_decides_first(tab, when, granted, approved):
    tab.say("pay:1").user.decide(tab.calls[0]["approval"]["id"], granted=granted)
    decide(tab, when, approved)
    assert (
        tab.states == tab.reloaded().states == ["output-available" if granted else "output-denied"]
    )
    assert (tab.text, tab.user.ran, tab.requests) == ("Done.", ["pay:1"] * granted, 2)
    if granted == approved:
        tab.check_reload()


def test_a_reviewers_edit_shows(tab):
    tab.say("pay:1").user.decide(tab.calls[0]["approval"]["id"], granted=True, input={"n": 7})
    tab.decide(0, True).check_reload()
    assert (tab.calls[0]["input"], tab.user.ran) == ({"n": 7}, ["pay:7"])


@any_predicate
@pytest.mark.parametrize("tool", ["wire", "pair"])
def test_an_approval_that_needs_someone_else(tab, when, tool):
    decide(tab.say(f"{tool}:1"), when, True).check_reload()
    assert (tab.states, tab.user.ran, tab.requests) == (["approval-requested"], [], 2)
    assert "finance" in tab.error if tool == "wire" else tab.error is None
    tab.user.decide(tab.calls[0]["approval"]["id"], granted=True)
    assert (tab.reloaded().text, tab.user.ran) == ("Done.", [f"{tool}:1"])
    decide(tab, when, True).check_reload()


def test_an_approval_that_has_expired(tab):
    tab.say("hurry:1 | ?").decide(0, True)
    assert (tab.states, tab.reloaded().states) == (["output-denied"], ["output-denied"])
    assert "expired" in tab.text
    assert tab.user.ran == []


def test_typing_instead_of_deciding(tab):
    tab.say("pay:1").say("?")
    assert "superseded" in tab.text
    assert (tab.reloaded().states, tab.error) == (["output-denied"], None)
    tab.decide(0, True).act("sendMessage")
    assert (tab.user.ran, tab.error, len(tab.messages)) == ([], None, 4)


def test_regenerating_asks_anew(tab):
    first = tab.say("pay:1").decide(0, True).calls[0]["approval"]["id"]
    tab.act("regenerate").check_reload()
    assert (tab.states, tab.user.ran) == (["approval-requested"], ["pay:1"])
    assert tab.calls[0]["approval"]["id"] != first


def test_editing_cuts_the_history_and_hides_no_payment(tab):
    tab.say("pay:1").decide(0, True).say("Thanks")
    tab.say("?", messageId=tab.messages[0]["id"]).check_reload()
    assert len(tab.messages) == 2
    assert "pay 1 done" in tab.text
    assert "Thanks" not in tab.text


@any_predicate
@pytest.mark.parametrize("script", ["Well begun ...{}", "look:1 | begun look:2 ...{}", "hold:1"])
def test_stop(tab, script):
    tab.say(script.format(tab.user.name), until="begun" if "begun" in script else "input-available")
    tab.user.call("POST", "/api/chat/chat/stop")
    if "hold" in script:
        tab.user.release()
    tab.act(None)
    assert (tab.requests, tab.error, tab.history()["status"]) == (1, None, "idle")
    assert "Done." not in tab.text
    if "look:2" not in script:  # A call that was cut off is never stored.
        tab.check_reload()
    assert tab.say("Again").text == "Again"


@any_predicate
def test_deciding_after_stop(tab, when):
    tab.say("pay:1").user.call("POST", "/api/chat/chat/stop")
    decide(tab, when, True)
    assert (tab.states, tab.user.ran, tab.requests) == (["output-denied"], [], 2)


@any_predicate
@pytest.mark.parametrize("script", ["!", "Half !", "look:1 | !", "look:1 | Half look:2 !"])
def test_a_failed_model_is_an_error_and_a_retry_goes_on(tab, script):
    assert (tab.say(script).error, tab.requests) == ("The model is down.", 1)
    tab.history()
    tab.act("sendMessage")
    assert (tab.error, tab.history()["status"]) == (None, "idle")
    assert tab.user.ran == [word for word in script.split() if ":" in word]
    if "look:2" not in script and script != "!":
        tab.check_reload()


def test_a_refusal_names_its_cause(tab):
    assert "empty" in tab.say(" ").error
    file = {
        "type": "file",
        "mediaType": "application/zip",
        "url": "data:application/zip;base64,aGk=",
    }
    assert "application/zip" in tab.copy([]).say("See", files=[file]).error


def test_a_file_comes_back_in_the_history(tab):
    file = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,aGk="}
    tab.say("See", files=[{**file, "filename": "é.png"}]).check_reload()
    assert (tab.text, tab.messages[0]["parts"][0]["filename"]) == ("See", "é.png")


def test_a_dropped_connection_lets_the_turn_finish(tab):
    tab.say(f"begun ...{tab.user.name} look:1", until="begun").act("stop").user.release()
    tab.user.wait_until(["idle"])
    assert tab.reloaded().text == "begun Done."
    assert (tab.act("sendMessage").text, tab.user.ran) == ("begun Done.", ["look:1"])


@pytest.mark.parametrize("verdict", [True, False])
def test_rejoining_after_a_reload(tab, verdict):
    tab.say(f"Sure. pay:1 show:0 | begun ...{tab.user.name} ended").decide(
        0, verdict, until="begun"
    )
    other = tab.reloaded().act("resumeStream", until="begun")
    tab.user.release()
    tab.act(None).check_reload()
    other.act(None)
    assert (other.text, other.states, other.error) == ("Sure. begun ended", tab.states, None)
    assert other.say("More").error is None


def test_rejoining_when_nothing_runs(tab):
    assert (tab.act("resumeStream").error, tab.messages) == (None, [])
    assert tab.say("Hello").act("resumeStream").text == "Hello"


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ({"output": {"city": "Oslo"}}, "Oslo"),
        ({"output": None}, "locate ok null"),
        ({"state": "output-error", "errorText": "No signal"}, "locate error No signal"),
    ],
)
def test_a_client_side_tool(tab, result, told):
    tab.say("look:1 locate:2 | ?").check_reload()
    assert (tab.announced.count("locate"), tab.states[1]) == (1, "input-available")
    tab.output(1, **result).check_reload()
    assert told in tab.text
    assert (tab.announced.count("locate"), tab.requests) == (1, 2)


def test_a_client_side_tool_beside_an_approval(tab):
    tab.say("pay:1 locate:2").decide(0, True).act("sendMessage").check_reload()
    assert (tab.announced.count("locate"), tab.user.ran) == (1, ["pay:1"])
    tab.output(1, output="Oslo").check_reload()
    assert tab.text == "Done."


@any_predicate
def test_a_client_cannot_supply_a_server_tools_result(tab, when):
    tab.say("pay:1 | ?").output(0, output="forged")
    if "tools" not in when:
        tab.act("sendMessage")
    assert (tab.states, tab.user.ran, tab.requests) == (["approval-requested"], [], 2)
    decide(tab, when, True).check_reload()
    assert "forged" not in tab.text


def test_a_forged_result_does_not_replace_a_finished_one(tab):
    tab.say("look:1 locate:2 | ?").output(0, output="forged").output(1, output="Oslo")
    assert "look 1 done" in tab.text
    assert "forged" not in tab.text


def test_a_reentrant_tools_question(tab):
    tab.say("paint:1 | ?").check_reload()
    question = tab.parts[-1]["data"]
    assert (question["label"], question["status"], tab.requests) == ("colour", "pending", 1)
    tab.user.decide(question["id"], by=tab.user.name, data={"colour": "teal"})
    tab.act("sendMessage").check_reload()
    assert (tab.calls[0]["output"], tab.user.ran) == ("teal", ["primer:1"])


@pytest.mark.parametrize("milliseconds", [0, 300])
def test_what_a_tool_emits(tab, milliseconds):
    tab.say(f"show:{milliseconds} pay:1").check_reload()
    tab.decide(1, True).check_reload()
    parts = {part["type"]: part for part in tab.parts}
    assert parts["tool-show"]["output"] == {"temp": "15C"}
    assert parts["source-document"]["providerMetadata"] == {"citation": {"index": 1}}
    assert parts["source-url"]["url"] == "https://example.com/a"
    assert parts["file"]["mediaType"] == "image/png"
    assert parts["data-weather"]["data"] == {"sky": "a\u2028b"}
    assert parts["data-suggestions"]["data"] == {"suggestions": ["More?"]}
    assert parts["data-progress"]["data"]["message"] == "Found"


def test_a_ten_step_job_outlasts_its_function(node, brief_desk, http):
    steps = [f"work:{n}" for n in range(10)]
    whens = (["approvals", "continue"], [*BOTH, "continue"])
    users = {(v, n): User(brief_desk.url, http) for v in VERSIONS for n in (0, 1)}
    tabs = [Tab(node, v, user, whens[n]) for (v, n), user in users.items()]
    for tab in tabs:
        tab.say("|".join(f"Next {step}" for step in steps), until="Next")
    for tab in tabs:
        tab.act(None).check_reload()
        assert (tab.text, tab.user.ran, tab.error) == ("Next " * 10 + "Done.", steps, None)
        assert tab.requests > 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "5"))))
def test_a_random_walk_through_a_reply(tab, seed):
    random, numbers = Random(seed), count()
    kinds = [
        "So",
        "~hm",
        "look:{}",
        "pay:{}",
        "pay:{}",
        "pair:{}",
        "fail:{}",
        "locate:{}",
        "show:0",
    ]
    steps = [[*random.choices(kinds, k=2), random.choice(kinds[2:])] for _ in range(3)]
    tab.say("|".join(" ".join(word.format(next(numbers)) for word in step) for step in steps))
    while not tab.text.endswith("Done."):
        tab = tab.reloaded() if random.random() < 0.3 else tab.copy()
        waiting = [n for n, state in enumerate(tab.states) if not state.startswith("output-")]
        index, verdict = random.choice(waiting), random.random() < 0.7
        call, requests = tab.calls[index], tab.requests
        if call["type"] == "tool-locate":
            tab.output(index, output="Oslo")
        elif call["type"] == "tool-pair" and verdict:
            tab.user.decide(call["approval"]["id"], granted=True)
            tab.decide(index, True)
        else:
            tab.decide(index, verdict)
        if tab.requests == requests:
            tab.act("sendMessage")
        assert (tab.error, tab.requests) == (None, requests + 1)
        tab.check_reload()
    paid = [c for c in tab.calls if c["type"] in ("tool-look", "tool-pay", "tool-pair")]
    done = [c["output"].split()[:2] for c in paid if c["state"] == "output-available"]
    assert sorted(tab.user.ran) == sorted(map(":".join, done))
