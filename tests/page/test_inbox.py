import re

from playwright.sync_api import expect

from tests.page.browsing import pay, script

LIST = r"GET /own/api/approvals\?"


def test_a_reviewer_finds_sorts_and_works_through_a_long_inbox(team):
    ann = team("ann")
    for number in range(65):
        ann.post(f"long/{number}", script([pay(f"payee-{number:02}", 1200 + number)]))
    rita = team("rita", "/own/#/approvals")
    page = rita.page
    expect(rita.rows).to_have_count(65)
    expect(page.locator(".count")).to_have_text("65")
    page.get_by_label("Filter").fill(" 1,250 PAY ")
    expect(rita.rows).to_contain_text(["payee-50"])
    expect(page.locator(".tally")).to_have_text("1 of 65 requests")
    page.get_by_label("Filter").fill("")
    page.get_by_label("Order").select_option(label="Oldest first")
    expect(rita.rows.first).to_contain_text("payee-00")

    rita.rows.nth(40).click()
    rita.button("Deny").click()
    expect(rita.card).to_contain_text("Denied by rita")
    for payee in ("payee-41", "payee-42"):
        rita.button("Next approval").click()
        expect(rita.card).to_contain_text(payee)
    page.go_back()
    left_by = rita.rows.filter(has_text="payee-42")
    expect(left_by).to_be_focused()
    expect(left_by).to_be_in_viewport()
    expect(rita.rows.first).to_contain_text("payee-00")

    ann.post("late", script([pay("payee-new")]))
    rita.look()
    expect(rita.rows.last).to_contain_text("payee-new")
    expect(left_by).to_be_focused()
    ann.page.goto(f"{ann.origin}/own/#/chat/long%2F40")
    expect(ann.card).to_contain_text(re.compile("payee-40.*Denied by rita"))


def test_it_goes_on_refreshing_after_show_more(team, proxy):
    ann = team("ann")
    for number in range(3):
        ann.post(str(number), script([pay(f"payee-{number}")] * 200))
    # One thread's approvals stay on one page, so a page of one thread takes it past 500.
    proxy.ask_instead(LIST, lambda path: re.sub(r"limit=\d+", "limit=1", path))
    ann.post("newest", script([pay("payee-3")] * 150))
    rita = team("rita", "/own/#/approvals")
    expect(rita.page.locator(".tally")).to_contain_text("the newest 550")
    rita.button("Show more").click()
    expect(rita.rows).to_have_count(750)
    box = rita.page.get_by_label("Filter")
    box.fill("payee-new")
    ann.post("late", script([pay("payee-new")]))
    rita.look()
    expect(rita.page.locator(".tally")).to_have_text("1 of 751 requests")
    expect(box).to_be_focused()


def test_the_badge_notices_new_requests_and_decided_ones_are_listed(team, proxy):
    ann, rita = team("ann"), team("rita")
    rita.page.clock.install()
    rita.page.reload()
    expect(rita.box).to_be_visible()
    ann.ask(pay("The plumber"))
    rita.page.clock.run_for(21_000)
    expect(rita.page.locator(".count")).to_have_text("1")

    address = ann.approval_link().replace("/#/", "/api/")
    assert rita.page.request.post(rita.origin + address, data={"granted": True}).ok
    rita.link("Approvals").click()
    expect(rita.page.get_by_text("Nothing is waiting for you")).to_be_visible()
    rita.button("Decided").click()
    expect(rita.rows).to_contain_text([re.compile("payDone.*The plumber.*Approved by you")])

    proxy.rewrite(LIST, lambda page: page.update(count=100))
    rita.link("New chat").click()
    expect(rita.box).to_be_visible()
    rita.look()
    expect(rita.page.locator(".count")).to_have_text("99+")
