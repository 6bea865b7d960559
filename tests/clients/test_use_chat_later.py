"""Stock `useChat` goes on chatting while staff decide or a job runs."""

import time

import pytest

from tests.clients.remote import BOTH, Tab, shown

pytestmark = pytest.mark.timeout(60)


def texts(tab):
    parts = (message["parts"] for message in tab.messages)
    return ["".join(part.get("text", "") for part in each).strip() for each in parts]


def settle(tab, what):
    if "wire" in what:
        tab.user.decide(tab.history()["waits"][0]["id"], granted=True)
    else:
        tab.user.finish(1)


@pytest.mark.parametrize("script", ["wire:1", "job:1", "clerk[teller[wire:1]]", "clerk[job:1]"])
def test_the_later_reply_is_there_after_a_reload(tab, script):
    earlier = tab.say(script).check_reload().messages[1]
    tab.say("Meanwhile").check_reload()
    settle(tab, script)
    # A chunk for a call of an earlier message would be an error here.
    tab.say("pay:2").decide("pay:2", True)
    assert (tab.error, tab.requests, tab.messages[1]) == (None, 4, earlier)

    tab = tab.reloaded()
    assert texts(tab)[2:] == ["Meanwhile", "Meanwhile", "Report.", "pay:2", "Done."]
    assert tab.messages[4]["metadata"]["reports"] == [tab.calls[0]["toolCallId"]]
    assert (set(tab.states), len(tab.user.ran)) == ({"output-available"}, 2)
    assert tab.say("More").check_reload().text == "More"


def test_a_result_that_comes_during_a_stream_stays_out_of_it(tab):
    earlier = tab.say("job:1").messages[1]
    tab.say("hold:2", until="tool-hold").user.call_back(1)
    tab.user.release()
    tab.act(None).user.wait_until(["idle"])
    assert (tab.error, tab.text, tab.messages[1]) == (None, "Done.", earlier)
    assert texts(tab.reloaded())[-2:] == ["Done.", "Report."]


def test_a_message_waits_for_a_later_reply_that_is_being_written(tab):
    tab.say("job:1").say("Meanwhile").user.call_back(1, "work:2")
    while "work:2" not in tab.user.ran:
        time.sleep(0.01)
    assert (tab.say("Next").text, tab.error) == ("Next", None)
    assert texts(tab.reloaded())[-3:] == ["Report. Done.", "Next", "Next"]


@pytest.mark.parametrize("when", [["approvals"], ["tools"], BOTH], ids="+".join)
@pytest.mark.parametrize(
    "script", ["job:1", "look:1 job:2", "nap:60000", "clerk[look:1 nap:60000]"]
)
def test_a_call_that_waits_for_nobody_makes_no_client_loop(tab, script):
    [wait] = tab.say(script).check_reload().data("wait")
    assert (wait["kind"], wait["status"]) == ("time" if "nap" in script else "callback", "pending")
    assert (wait["until"][-6:], tab.requests, tab.error) == ("+00:00", 1, None)
    assert tab.act("sendMessage").check_reload().requests == 2


def test_a_sleep_ends_with_nobody_watching(tab):
    tab.say("nap:200").user.wait_until(["idle"])
    assert (tab.reloaded().text, tab.user.ran) == ("Done.", ["nap:200"])
    assert tab.act("sendMessage").check_reload().data("wait")[0]["status"] == "resolved"


@pytest.mark.parametrize("by", ["owner", "reviewer"])
def test_an_approved_job_is_not_offered_for_approval_again(tab, by):
    tab.say("deploy:1")
    if by == "owner":
        tab.decide(0, True)
    else:
        tab.user.decide(tab.calls[0]["approval"]["id"], granted=True)
        tab.act("sendMessage")
    assert (tab.check_reload().states, tab.requests) == (["input-available"], 2)
    # Newer clients would take a call that is still `approval-responded` for the one to retry.
    tab = tab.reloaded().say("Half !").act("sendMessage")
    assert (tab.error, tab.history()["error"], tab.user.ran) == (None, None, ["deploy:1"])


def test_a_later_reply_asks_for_an_approval_of_its_own(tab):
    tab.say("job:1").say("Meanwhile").user.finish(1, "pay:2")
    tab = tab.reloaded().decide("pay:2", True).check_reload()
    assert (tab.text, tab.requests, tab.user.ran) == ("Report. Done.", 1, ["job:1", "pay:2"])


def test_a_sub_agent_of_an_earlier_reply_asks_the_owner(tab, version):
    tab.say("clerk[job:1 | pay:2]").say("Meanwhile").user.finish(1)
    tab = tab.reloaded()
    if version == "ai-6-first":  # It can answer only the last message.
        tab.user.decide(tab.call("pay:2")["approval"]["id"], by=tab.user.name, granted=True)
    else:
        tab.decide("pay:2", True).act("sendMessage")
        assert shown(tab.messages) == shown(tab.history()["messages"][:4])
    assert (tab.error, tab.reloaded().text, tab.user.ran) == (None, "Report.", ["job:1", "pay:2"])


def test_a_later_reply_is_not_regenerated(tab):
    tab.say("job:1").say("Meanwhile").user.finish(1)
    assert "Reload it" in tab.reloaded().act("regenerate").error
    assert texts(tab.reloaded())[-2:] == ["Meanwhile", "Report."]


def test_a_guest_sees_that_a_request_waits_and_how_it_ended(node, version, guest):
    tab = Tab(node, version, guest, BOTH).say("One moment. clerk[wire:1]").check_reload()
    [request] = tab.say("Meanwhile").check_reload().data("request")
    assert (request["status"], tab.calls, tab.requests) == ("pending", [], 2)
    guest.decide(request["id"], granted=False, reason="Fraud")
    tab = tab.reloaded()
    assert (tab.data("request")[0]["status"], tab.text) == ("denied", "Report.")
    assert "Fraud" not in str(tab.messages)
