import re

from playwright.sync_api import expect

from tests.page.browsing import script


def tip(to, amount):
    return ["tip", {"to": to, "amount": amount}]


def test_a_grant_is_opted_into_shown_spent_and_revoked(ann):
    ann.ask(tip("Al", 10))
    box = ann.page.get_by_label("Also allow more calls")
    bounds = "5 calls.*1 hour. to may differ. amount may add up to 50. All else"
    expect(box).to_have_accessible_description(re.compile(bounds))
    expect(box).not_to_be_checked()
    box.check()
    ann.button("Approve").click()
    ann.rests()
    ann.say(script([tip("Bo", 15)]))
    expect(ann.page.locator(".call")).to_contain_text(re.compile("Under a grant.*Done"))
    ann.page.get_by_text("1 grant in force").click()
    expect(ann.ongoing).to_contain_text(re.compile("3 more times.*further 25.*by ann.*EUR"))

    ann.button("Regenerate").click()
    expect(ann.page.get_by_role("dialog")).to_contain_text(re.compile("tipDone.*Bo"))
    ann.button("Cancel").click()
    ann.button("Revoke").click()
    expect(ann.ongoing).to_have_count(0)
    ann.ask(tip("Cy", 1))
    box.check()
    ann.button("Deny").click()
    expect(ann.card).to_contain_text("Denied by ann")
    assert [call["to"] for call in ann.ran()] == ["Al", "Bo"]


def test_a_reviewer_ends_the_grant_that_they_made(ann, visit):
    rita = visit("rita", ann.ask(tip("Al", 10)).approval_link())
    rita.page.get_by_label("Also allow more calls").check()
    rita.button("Approve").click()
    expect(rita.page.locator(".entries")).to_contain_text("4 more times")
    rita.button("Revoke").click()
    expect(rita.page.locator(".entries")).to_have_count(0)
    rita.page.get_by_text("Audit trail").click()
    expect(rita.page.locator(".timeline")).to_contain_text("rita revoked the grant for tip")
