import re

from playwright.sync_api import expect

from tests.page.browsing import DECIDE, Tab, pay, script

BIG = 2**53 + 1


def test_approve(ann):
    ann.ask(pay())
    for shown in ("pay", "Pay someone.", "Bo", "5", "Household", "Asked by ann", "Needs approval"):
        expect(ann.card).to_contain_text(shown)
    expect(ann.button("Edit")).to_have_count(0)
    ann.page.get_by_label("Reason").fill("It is owed")
    ann.page.keyboard.press("Enter")
    ann.box.press("Enter")
    assert ann.ran() == []

    ann.button("Approve").click()
    ann.rests()
    for shown in ("Approved by ann", "It is owed", "Paid Bo 5.", "Done"):
        expect(ann.card).to_contain_text(shown)
    expect(ann.reply).to_contain_text("All done.")
    assert ann.ran() == [{"to": "Bo", "amount": 5}]
    posted = [r.post_data_json for r in ann.requests if r.url.endswith("/chat") and r.post_data]
    assert [set(body) for body in posted] == [{"id", "message"}] * 2

    streamed = ann.reply.inner_text()
    ann.page.reload()
    ann.rests()
    assert ann.reply.inner_text() == streamed


def test_deny(ann):
    ann.ask(pay())
    ann.page.get_by_label("Reason").fill("Too much")
    ann.button("Deny").click()
    ann.rests()
    expect(ann.card).to_contain_text(re.compile("Denied by ann.*Too much"))
    assert ann.ran() == []


def test_an_invalid_edit_is_marked_at_its_field_and_a_valid_one_runs(visit):
    rita = visit("rita").ask(pay())
    rita.button("Edit").click()
    amount = rita.card.get_by_label("Amount")
    for typed, why in (("-1", "greater than 0"), ("1,250", "Enter a number"), ("", "Fill this in")):
        amount.fill(typed)
        rita.button("Approve with changes").click()
        expect(amount).to_have_accessible_description(re.compile(why))
        expect(amount).to_be_focused()
    amount.fill(" 2,5 ")
    amount.press("Enter")
    assert rita.ran() == []
    rita.button("Approve with changes").click()
    rita.rests()
    expect(rita.card).to_contain_text("Edited and approved by rita")
    expect(rita.card.locator(".arguments")).to_contain_text("2.5")
    assert rita.ran() == [{"to": "Bo", "amount": 2.5}]


def test_what_is_shown_is_what_runs(visit):
    value = {"ids": [BIG, -(10**30)], "path": "a\u202etxt.exe\u200b\r\n", "__proto__": 1}
    note = "x" * 3000 + "the end"
    rita = visit("rita").ask(["keep", {"number": BIG, "value": value, "note": note}])
    shown = rita.card.locator(".arguments")
    for text in (str(BIG), str(-(10**30)), "aU+202Etxt.exeU+200BU+000D", "__proto__"):
        expect(shown).to_contain_text(text)
    expect(shown).to_contain_text("2,207 more characters not shown")
    rita.button("Show all").click()
    expect(shown).to_contain_text(note)

    rita.button("Edit").click()
    rita.card.get_by_label("Number", exact=True).fill(str(BIG + 2))
    rita.button("Approve with changes").click()
    rita.rests()
    assert rita.ran() == [{"number": BIG + 2, "value": value, "note": note}]


def test_names_that_differ_only_in_spaces_look_different(ann):
    value = {"to": 1, "to ": 2, "": 3, "a b": 4, "a\nb": 5, "a  b": 6, '"to "': 7}
    ann.ask(["keep", {"number": 1, "value": value, "note": ""}])
    assert len(set(ann.card.locator("dd dt").all_inner_texts()) - {""}) == len(value)


def test_a_custom_hook_gets_a_form(ann):
    ann.ask(["ship", {}])
    expect(ann.card).to_contain_text(re.compile("How should it be delivered.*Blue kettle"))
    ann.card.get_by_label("Floor").fill("3")
    ann.button("Send answer").click()
    expect(ann.card.get_by_label("Speed")).to_have_accessible_description("Choose one.")
    ann.card.get_by_label("Speed").select_option(label="Express")
    ann.button("Send answer").click()
    ann.rests()
    expect(ann.card).to_contain_text("Answered by ann")
    assert ann.ran() == [{"speed": "express", "floor": 3, "is_gift": False, "note": None}]


def test_a_mixed_batch_and_a_double_click(ann):
    ann.ask(pay("Al"), ["echo", {"value": "free"}], pay("Cy"))
    expect(ann.page.locator(".call")).to_contain_text("Done")
    al, cy = ann.cards.all()
    cy.get_by_label("Reason").fill("Not Cy")
    ann.button("Approve", al).dblclick()
    expect(al).to_contain_text("Paid Al 5.")
    ann.rests("waiting")
    # What a double click's second half would do, had another card moved under the pointer.
    ann.button("Approve", cy).dispatch_event("click", {"detail": 2})
    ann.button("Deny", cy).click()
    ann.rests()
    expect(cy).to_contain_text(re.compile("Denied by ann.*Not Cy"))
    assert [call["to"] for call in ann.ran()] == ["Al"]


def test_reload_while_waiting_and_two_tabs(ann):
    ann.ask(pay())
    ann.page.reload()
    other = Tab(ann.page.context, ann.origin)
    other.page.goto(ann.page.url)
    other.rests("waiting")
    ann.button("Approve").click()
    expect(other.reply).to_contain_text("All done.")
    other.say("And again")
    expect(ann.reply).to_contain_text("You said: And again")
    assert len(ann.ran()) == 1


def test_a_decision_that_came_too_late_shows_the_one_that_stands(ann, visit):
    ann.ask(pay())
    rita, ada = (visit(name, ann.approval_link()) for name in ("rita", "ada"))
    for tab in (ann, ada):
        expect(tab.button("Deny")).to_be_visible()
        tab.stop_looking()
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid Bo 5.")
    for tab in (ann, ada):
        tab.button("Deny").click()
        expect(tab.card).to_contain_text("Approved by rita")
        expect(tab.alert).to_contain_text("count. This was already approved by rita")
    assert len(ann.ran()) == 1


def test_a_vote_that_agrees_too_late_is_said_not_to_count(ann, visit):
    link = ann.ask(pay()).approval_link()
    rita = visit("rita", link)
    expect(rita.button("Approve")).to_be_visible()
    rita.stop_looking()
    ann.button("Approve").click()
    ann.rests()
    rita.button("Approve").click()
    expect(rita.alert).to_contain_text("count. This was already approved by ann")


def test_an_edit_says_what_it_removed_and_whose_vote_it_voided(ann, visit):
    link = ann.ask(["tag", {"labels": {"tier": "gold", "vip": "yes"}}]).approval_link()
    maria, sam = visit("maria", link), visit("sam", link)
    maria.button("Approve").click()
    expect(maria.card).to_contain_text("Approved by maria")
    sam.look()
    sam.button("Edit").click()
    expect(sam.card).to_contain_text("maria approved the arguments as they stand")
    sam.button("Remove Labels 2").click()
    sam.button("Approve with changes").click()
    expect(sam.card).to_contain_text("Edited and approved by sam")
    maria.look()
    expect(maria.alert).to_contain_text("labels.vip was removed")
    expect(maria.card).to_contain_text(re.compile("Approved by maria.*No longer counts"))
    expect(maria.button("Approve")).to_be_enabled()


def test_a_decision_whose_answer_is_lost_or_repeated_runs_once(ann, visit, proxy):
    ann.ask(pay("Al"), pay("Bo"))
    first, second = ann.history()[-1]["metadata"]["approvals"].values()
    rita = visit("rita", f"/#/approvals/{first['id']}")
    proxy.drop_response(DECIDE)
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid Al 5.")
    expect(rita.alert).to_have_count(0)
    rita.page.goto(f"{rita.origin}/#/approvals/{second['id']}")
    expect(rita.card).to_contain_text("Needs approval")
    proxy.repeat(DECIDE)
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid Bo 5.")
    expect(rita.alert).to_have_count(0)
    assert len(ann.ran()) == 2


def test_an_integer_that_a_part_carries_as_a_string_is_shown_as_it_will_be_passed(ann):
    ann.ask(["keep", {"number": BIG, "value": str(BIG + 2), "note": ""}])
    expect(ann.card.locator(".literal")).to_have_text(str(BIG))
    expect(ann.card.locator(".string").first).to_have_text(str(BIG + 2))


def test_a_reviewer_decides_while_the_owner_watches(ann, visit):
    ann.ask(pay("The plumber"))
    rita = visit("rita", "/#/approvals")
    rita.page.get_by_role("link", name="The plumber").click()
    expect(rita.page.locator(".request")).to_contain_text("The plumber")
    expect(rita.page.get_by_text("Audit trail")).to_have_count(0)
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid The plumber 5.")
    expect(ann.card).to_contain_text("Approved by rita")
    expect(ann.reply).to_contain_text("All done.")


def test_two_people_from_request_to_audit_trail(ann, visit):
    ann.ask(["wire", {"amount": 900}])
    expect(ann.card).to_contain_text("Needs 2 approvals from finance by")
    expect(ann.button("Approve")).to_have_count(0)
    link = ann.approval_link()
    expect(visit("bob", link).page.get_by_text("here for you")).to_be_visible()
    maria, sam = visit("maria", link), visit("sam", link)
    expect(sam.card).to_contain_text("900")
    sam.stop_looking()
    maria.button("Edit").click()
    maria.card.get_by_label("Amount").fill("800")
    maria.button("Approve with changes").click()
    expect(maria.card).to_contain_text("Needs 1 more approval from finance")
    expect(maria.button("Approve")).to_have_count(0)

    sam.button("Approve").click()
    expect(sam.alert).to_contain_text(
        re.compile("count. Someone changed.*amount was 900, and is now 800")
    )
    expect(sam.card.locator(".arguments")).to_contain_text("800")
    assert ann.ran() == []
    sam.button("Approve").click()
    expect(sam.card).to_contain_text("Wired 800.")
    assert ann.ran() == [{"amount": 800}]

    ada = visit("ada", link)
    ada.page.get_by_text("Audit trail").click()
    trail = ["ann asked for wire", "maria approved", "sam approved", "Started", "Ended wire Done"]
    expect(ada.page.locator(".timeline > li")).to_contain_text(trail)


def test_an_unknown_outcome_is_unmistakable_and_the_next_approver_is_warned(ann):
    ann.ask(["hang", {}])
    ann.button("Approve").click()
    ann.rests()
    expect(ann.card.locator(".badge")).to_have_text("Outcome unknown")
    expect(ann.card).to_contain_text("may or may not have taken effect")
    ann.button("Regenerate").click()
    ann.button("Regenerate anyway").click()
    expect(ann.card.locator(".earlier")).to_contain_text(re.compile("repeat.*hangOutcome unknown"))


def test_stop_and_a_new_message_each_withdraw(ann):
    ann.ask(pay())
    ann.button("Stop").click()
    expect(ann.card).to_contain_text("Withdrawn")
    ann.ask(pay("Cy"))
    ann.say("Never mind")
    expect(ann.reply).to_contain_text("You said: Never mind")
    expect(ann.cards).to_contain_text(["Withdrawn", "Withdrawn"])
    assert ann.ran() == []


def test_expiry_shows_up_by_itself(ann):
    ann.say(script([["hurry", {}]]))
    expect(ann.card).to_contain_text("Nobody decided in time")
    expect(ann.reply).to_contain_text("All done.")
