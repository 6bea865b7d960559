import re

from playwright.sync_api import expect

from tests.page.browsing import pay, script

MANY = "POST .*/api/approvals$"
BIG = 2**53 + 1


def test_one_is_edited_one_is_left_out_and_the_rest_go_in_one_request(visit, proxy):
    rita = visit("rita").ask(*(pay(to) for to in ("Al", "Bo", "Cy", "Di", "Di")))
    rows = rita.batch.locator("tbody")
    expect(rita.batch.locator("th")).to_have_text(["to", "amount", "Details", "State"])
    expect(rows.filter(has_text="May be a repeat")).to_have_count(2)
    rita.button("Card of call 1").click()
    rita.button("Edit").click()
    rita.card.get_by_label("Amount").fill("2")
    rita.button("Approve with changes").click()
    expect(rita.card).to_contain_text("Paid Al 2.")

    rita.page.get_by_label("Call 5", exact=True).uncheck()
    proxy.repeat(MANY)
    rita.button("Approve 3 of 4").dblclick()
    expect(rita.batch).to_contain_text("Your decision counted for 3 calls.")
    reason = rita.page.get_by_label("Reason")
    expect(reason).to_have_accessible_description(re.compile("goes to the model"))
    reason.fill(" Twice ")
    rita.page.get_by_label("All calls").check()
    rita.button("Deny all").click()
    rita.rests()
    expect(rita.batch.locator(".state .badge")).to_have_text([*["Done"] * 4, "Denied"])
    rita.button("Card of call 5").click()
    expect(rita.card).to_contain_text(re.compile("Denied by rita.*Twice"))
    assert sorted(call["to"] for call in rita.ran()) == ["Al", "Bo", "Cy", "Di"]
    assert proxy.count(MANY) == 2


def test_approve_all_never_covers_what_changed_meanwhile(ann, visit):
    ann.ask(*(["wire", {"amount": amount}] for amount in (1, 2, 3, 4)))
    expect(ann.button("Approve all")).to_have_count(0)
    ids = [each["id"] for each in ann.history()[-1]["metadata"]["approvals"].values()]
    maria, sam = (visit(name, f"/#/approvals/{ids[0]}") for name in ("maria", "sam"))
    expect(maria.button("Approve all")).to_be_visible()
    edit = {"granted": True, "input": {"amount": 9000}}
    sam.page.request.post(f"{sam.api}/approvals/{ids[1]}", data=edit)
    maria.look()
    expect(maria.batch.locator("tbody").nth(1)).to_contain_text(re.compile("9000.*Edited"))

    maria.stop_looking()
    sam.page.request.post(f"{sam.api}/approvals/{ids[2]}", data=edit)
    maria.button("Approve 3 of 4").click()
    expect(maria.batch).to_contain_text("counted for 2 calls")
    expect(maria.alert).to_contain_text(re.compile("count for 1 call. .*edited"))
    expect(maria.button("Approve 0 of 2")).to_be_disabled()
    assert ann.ran() == []


def test_a_table_of_different_tools_shows_every_argument_exactly(ann):
    ann.ask(pay("a\u202eb"), ["keep", {"number": BIG, "value": [1], "note": ""}], ["hang", {}])
    rows = ann.batch.locator("tbody")
    expect(rows).to_contain_text([re.compile(r"pay.*aU\+202Eb.*Household"), "keep", "hang"])
    expect(rows.nth(1).locator(".literal").first).to_have_text(str(BIG))
    ann.button("Approve all").click()
    expect(rows.last).to_contain_text("Outcome unknown")


def test_the_inbox_decides_what_the_filter_shows_and_not_what_slips_in(team):
    ann = team("ann")
    for number, to in enumerate(("Acme", "Acme Ltd", "Other")):
        ann.post(str(number), script([pay(to)]))
    rita = team("rita", "/own/#/approvals")
    rita.page.get_by_label("Filter").fill("acme")
    rita.button("Decide together").click()
    expect(rita.button("Approve all")).to_be_visible()
    ann.post("late", script([pay("Acme, late", 9000)]))
    rita.look()
    rita.button("Approve 2 of 3").click()
    expect(rita.batch).to_contain_text("counted for 2 calls")
    expect(rita.batch.locator("tbody")).to_contain_text(["9000"])
    expect(rita.page.locator(".count")).to_have_text("2")
