"""Work that finishes later, sub-agents, and the chat that goes on meanwhile."""

import re

from playwright.sync_api import expect

from tests.page.browsing import SEND, helper, pay, script

WIRE = ["wire", {"amount": 900}]
SNOOZE = ["snooze", {"seconds": 3600}]


def go_on(tab, text="Meanwhile"):
    tab.say(text)
    expect(tab.reply).to_contain_text(f"You said: {text}")
    expect(tab.button("Regenerate")).to_be_visible()


def test_a_job_waits_while_the_chat_goes_on_and_its_reply_comes_later(ann):
    ann.ask(["deploy", {}])
    ann.button("Approve").click()
    expect(ann.card).to_contain_text(re.compile("In the background.*Waiting for its result"))
    go_on(ann)
    expect(ann.ongoing).to_contain_text("1 call waiting in the background")
    expect(ann.button("Stop")).to_have_count(0)

    ann.box.fill("Half a thought")
    ann.page.request.post(f"{ann.api}/callbacks/{ann.ran()[0]['token']}", data='"It is live"')
    ann.look()
    for _ in range(2):
        expect(ann.reply).to_contain_text("Here is the news.")
        expect(ann.page.locator(".moment").last).to_contain_text("An update")
        expect(ann.card).to_contain_text(re.compile("Done.*It is live"))
        expect(ann.ongoing).to_have_count(0)
        expect(ann.button("Regenerate")).to_have_count(0)
        expect(ann.box).to_have_value("Half a thought")
        ann.page.reload()


def test_a_message_is_taken_while_an_earlier_call_runs_and_a_later_request_is_seen(ann, visit):
    link = ann.ask(helper([["reconcile", {"wait": "books"}]], [pay("Late")])).approval_link()
    go_on(ann)
    maria = visit("maria", link)
    maria.button("Approve").click()
    expect(maria.card).to_contain_text("Approved by maria")
    ann.look()
    expect(ann.activity).to_have_text("Working…")
    ann.say("And this")
    expect(ann.activity).to_have_text("Sending…")
    ann.get("/test/release/books")
    expect(ann.reply).to_contain_text("You said: And this")
    ann.ongoing.locator("summary").click()
    ann.link("It waits for you").click()
    ann.button("Approve").click()
    expect(ann.card).to_contain_text("Paid Late 5.")


def test_one_wait_is_withdrawn_and_then_the_rest(ann):
    ann.ask(WIRE, SNOOZE, ["consult", {}])
    go_on(ann)
    dialog = ann.page.get_by_role("dialog")
    ann.page.get_by_text("3 calls waiting").click()
    ann.button("Withdraw", ann.ongoing.locator("li", has_text="amount: 900")).click()
    ann.button("Withdraw", dialog).click()
    expect(ann.cards.first).to_contain_text("Withdrawn before it was decided")
    ann.button("Withdraw all").click()
    expect(dialog).to_contain_text("outcome will be unknown")
    ann.button("Withdraw all", dialog).click()
    expect(ann.page.locator(".call")).to_contain_text(["Outcome unknown", "Failed"])
    expect(ann.card).to_contain_text("Withdrawn before it was answered")
    expect(ann.ongoing).to_have_count(0)


def test_neither_a_stop_that_comes_early_nor_an_edit_ends_a_job_unasked(ann, proxy):
    ann.ask(SNOOZE)
    message = proxy.delay_request(SEND)
    ann.say(script([{"wait": "never"}]))
    with ann.page.expect_response(re.compile("/stop")):
        ann.button("Stop").click()
    message.release()
    expect(ann.reply).to_contain_text("Stopped.")
    expect(ann.page.locator(".call")).to_contain_text("In the background")

    ann.button("Edit message").first.click()
    ann.page.get_by_label("Your message").fill("Hello")
    ann.button("Save and send").click()
    expect(ann.page.get_by_role("dialog")).to_contain_text(re.compile("are withdrawn.*snooze"))


def test_a_role_answers_a_question_after_the_chat_has_gone_on(ann, visit):
    link = ann.ask(["consult", {}]).approval_link()
    expect(ann.card).to_contain_text("Needs an answer from finance")
    expect(ann.button("Send answer")).to_have_count(0)
    go_on(ann)
    maria = visit("maria", link)
    expect(maria.page.locator(".request")).to_contain_text("consult")
    maria.card.get_by_label("Speed").select_option(label="Express")
    maria.card.get_by_label("Floor").fill("1")
    maria.button("Send answer").click()
    expect(maria.card).to_contain_text("Answered by maria")
    ann.look()
    expect(ann.reply).to_contain_text("Here is the news.")
    assert ann.ran() == [{"speed": "express"}]


def test_a_sub_agents_work_is_folded_and_its_approval_is_not(ann, visit):
    ann.ask(helper(["I will **ask**.", ["echo", {"value": 1}], helper([pay("Deep")])]))
    outer = ann.page.locator(".reply > .call")
    for _ in range(2):
        expect(outer).to_have_text("helper Agent · 1 stepWaiting")
        expect(ann.card.locator(".asker")).to_contain_text(["I will", "Deep"])
        ann.page.reload()
    outer.click()
    expect(outer.locator("strong")).to_have_text("ask")
    outer.locator(".call").click()
    expect(outer.locator(".row-head")).to_have_text(["echoDone", "payNeeds approval"])
    expect(visit("rita", ann.approval_link()).card).to_contain_text("Through the agent helper")

    ann.button("Approve").click()
    ann.rests()
    expect(outer.locator(".row-head")).to_have_text(["echoDone", "payDone"])
    expect(ann.page.locator(".reply > .prose")).to_have_text("All done.")
    assert ann.ran() == [{"to": "Deep", "amount": 5}]


def test_a_guest_sees_only_that_a_request_waits_and_how_it_ended(team):
    gus = team("gus").ask({"think": "Secret"}, ["echo", {"value": "Secret"}], pay("Secret"))
    expect(gus.reply).to_have_text("Your request is waiting for our staff. WithdrawWaiting")
    for control in (gus.link("Approvals"), gus.link("Admin"), gus.button("Audit trail")):
        expect(control).to_have_count(0)
    go_on(gus)
    rita = team("rita", "/own/#/approvals")
    rita.rows.click()
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid Secret 5.")
    gus.look()
    expect(gus.card).to_have_text("Our staff approved your request. Done")
    expect(gus.reply).to_contain_text("Here is the news.")

    gus.ask(pay())
    gus.button("Withdraw").click()
    gus.button("Withdraw", gus.page.get_by_role("dialog")).click()
    expect(gus.card).to_contain_text("Your request was withdrawn.")
    gus.ask(["ship", {}])
    expect(gus.card.get_by_label("Floor")).to_be_visible()


def test_earlier_pages_keep_the_place_and_stay_current(ann, visit):
    link = ann.ask(WIRE).approval_link()
    # A page holds 3.5 MB, and these results come to 4 MB.
    for _ in range(2):
        ann.post(ann.thread_id, script([["dump", {"size": 250_000}]] * 8))
    ann.page.reload()
    expect(ann.prompts).to_have_count(1)
    expect(ann.page.get_by_role("heading", level=1)).to_contain_text("wire")
    ann.button("Show earlier messages").click()
    expect(ann.prompts).to_have_count(3)
    expect(ann.page.locator(":is(.prompt, .reply):focus")).to_be_in_viewport()
    expect(ann.button("Show earlier messages")).to_have_count(0)

    maria = visit("maria")
    maria.page.request.post(maria.api + link[2:], data={"granted": False})
    ann.look()
    expect(ann.card).to_contain_text("Denied by maria")
    expect(ann.reply).to_contain_text("Here is the news.")
    expect(ann.prompts).to_have_count(3)
