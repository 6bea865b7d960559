"""The page says only what the server has said, and a click does only what it was aimed at."""

import re

import pytest
from playwright.sync_api import expect

from tests.page.browsing import PHONE, READ, SEND, pay, script


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_colleagues_vote_neither_closes_an_edit_nor_moves_its_button(ann, visit):
    link = ann.ask(["wire", {"amount": 1250}]).approval_link()
    maria, sam = visit("maria", link), visit("sam", link)
    maria.button("Edit").click()
    amount = maria.card.get_by_label("Amount")
    amount.fill("600")
    aimed_at = centre(maria.button("Approve with changes"))
    sam.button("Approve").click()
    expect(sam.card).to_contain_text("Approved by sam")
    maria.look()
    expect(maria.card).to_contain_text("sam approved the arguments as they stand")
    expect(amount).to_be_focused()
    assert centre(maria.button("Approve with changes")) == aimed_at

    expect(maria.button("Approve with changes")).to_be_enabled()
    maria.page.mouse.click(*aimed_at)
    expect(maria.card).to_contain_text("Edited and approved by maria")
    expect(maria.card.locator(".arguments")).to_contain_text("600")
    assert ann.ran() == []


def test_an_edit_that_a_decision_overtakes_stays_until_it_is_put_away(visit):
    rita = visit("rita")
    ada = visit("ada", rita.ask(pay("Cy")).approval_link())
    expect(ada.card).to_be_visible()
    rita.button("Edit").click()
    rita.card.get_by_label("Amount").fill("3")
    rita.button("Approve with changes").scroll_into_view_if_needed()
    aimed_at = centre(rita.button("Approve with changes"))
    ada.button("Deny").click()
    expect(ada.card).to_contain_text("Denied by ada")
    rita.look()
    expect(rita.card).to_contain_text("already denied by ada")
    expect(rita.card.get_by_label("Amount")).to_have_value("3")
    expect(rita.button("Approve with changes")).to_be_disabled()
    assert centre(rita.button("Approve with changes")) == aimed_at
    rita.button("Discard").click()
    expect(rita.card.locator(".controls")).to_have_count(0)


def test_a_click_that_was_on_its_way_does_not_approve_changed_arguments(ann, visit):
    link = ann.ask(["wire", {"amount": 10}]).approval_link()
    maria, sam = visit("maria", link), visit("sam", link)
    aimed_at = centre(maria.button("Approve"))
    edit = {"granted": True, "input": {"amount": 9000}}
    sam.page.request.post(f"{sam.api}{link[2:]}", data=edit)
    # However slow this machine is, the click then comes within the moment that it is held for.
    maria.page.evaluate("() => { setTimeout = () => 0 }")
    maria.look()
    expect(maria.alert).to_contain_text("amount was 10, and is now 9000")
    maria.page.mouse.click(*aimed_at)
    assert [request for request in maria.requests if request.method == "POST"] == []


def test_a_call_that_was_paid_elsewhere_is_never_said_to_be_withdrawn(ann, visit, proxy):
    rita = visit("rita", ann.ask(pay()).approval_link())
    ann.stop_looking()
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid Bo 5.")
    history = proxy.delay_response(READ, times=5)
    ann.say(script(["Thinking", {"wait": "elsewhere"}]))
    expect(ann.reply).to_contain_text("Thinking")
    expect(ann.card.locator(".badge")).to_have_text("Checking")
    expect(ann.card).not_to_contain_text("Withdrawn")
    expect(ann.button("Approve")).to_have_count(0)
    history.lift()
    expect(ann.card.locator(".badge")).to_have_text("Done")
    expect(ann.button("Stop")).to_be_visible()
    ann.get("/test/release/elsewhere")


def test_a_fragment_and_a_failure_stay_marked_after_later_messages(ann):
    ann.say(script(["The total is", {"fail": "It hung up."}]))
    expect(ann.alert).to_contain_text("It hung up.")
    ann.say(script([{"fail": "The model is down."}]))
    expect(ann.alert).to_contain_text("The model is down.")
    ann.say("Go on")
    expect(ann.reply).to_contain_text("You said: Go on")
    fragment, failure = (ann.page.locator(".reply").nth(at) for at in range(2))
    marks = ["The total is", "The answer broke off here.", "This answer failed. It hung up."]
    for _ in range(2):
        expect(fragment.locator(".prose, .notice, .failure")).to_have_text(marks)
        expect(failure).to_have_text("This answer failed. The model is down.")
        ann.page.reload()


@pytest.mark.parametrize("way", ["Regenerate", "Save"])
def test_going_back_past_a_paid_call_warns_first_and_leaves_a_trace(ann, proxy, way):
    ann.ask(pay("The plumber"))
    ann.button("Approve").click()
    ann.rests()
    if way == "Save":
        ann.button("Edit message").click()
        ann.page.get_by_label("Your message").fill("Hello")
    go_back = ann.button("Save and send" if way == "Save" else way)
    dialog = ann.page.get_by_role("dialog")
    go_back.click()
    expect(dialog).to_contain_text(re.compile("stays done.*payDone.*The plumber"))
    ann.button("Cancel", dialog).click()
    assert proxy.count(SEND) == 2

    go_back.click()
    ann.button(f"{way} anyway").click()
    trace = ann.page.locator(".transcript > .earlier")
    for _ in range(2):
        expect(trace).to_contain_text(re.compile("Removed.*not undone.*payDone.*The plumber"))
        ann.page.reload()


def test_a_tap_beside_the_drawer_only_closes_it(visit):
    ann = visit(**PHONE).ask(pay())
    beneath = centre(ann.button("Delete chat"))
    ann.button("Menu").tap()
    expect(ann.link("New chat")).to_be_focused()
    ann.page.touchscreen.tap(*beneath)
    expect(ann.page.locator(".sidebar")).to_be_hidden()
    expect(ann.button("Menu")).to_be_focused()
    expect(ann.page.get_by_role("dialog")).to_have_count(0)


def stop(tab):
    tab.button("Stop").click()
    expect(tab.activity).to_have_text("Stopping…")


def has_stopped(tab):
    for _ in range(2):
        tab.rests()
        expect(tab.reply).to_contain_text("Stopped.")
        expect(tab.alert).to_have_count(0)
        expect(tab.reply).not_to_contain_text("All done.")
        tab.page.reload()


def test_stop_during_a_tool(ann, proxy):
    ann.say(script([["count", {"wait": "tool"}]]))
    expect(ann.page.locator(".call")).to_contain_text("Running")
    with ann.page.expect_response(re.compile("/stop$")):
        stop(ann)
    expect(ann.activity).to_have_text("Stopping…")
    ann.get("/test/release/tool")
    has_stopped(ann)


def test_stop_before_the_first_word(ann, proxy):
    ann.say(script([{"wait": "never"}, "All done."]))
    expect(ann.activity).to_have_text("Working…")
    asked = proxy.delay_request("/stop$")
    stop(ann)
    asked.release()
    has_stopped(ann)


@pytest.mark.parametrize("is_buffered", [False, True])
def test_stop_before_the_message_lands(ann, proxy, is_buffered):
    message = proxy.delay_request(SEND, buffered=is_buffered)
    ann.say(script([{"wait": "never"}, "All done."]))
    expect(ann.activity).to_have_text("Sending…")
    with ann.page.expect_response(re.compile("/stop$")):
        stop(ann)
    message.release()
    has_stopped(ann)
