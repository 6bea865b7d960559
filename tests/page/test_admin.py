import csv
import re

from playwright.sync_api import expect

from tests.page.browsing import PNG, pay, script

AUDIT = r"GET /own/api/audit\?"


def test_usage_is_charted_and_the_views_load_on_demand(team, proxy):
    ann = team("ann")
    for number in range(3):
        ann.post(str(number), "Hello")
    expect(ann.link("Admin")).to_have_count(0)
    ada = team("ada")
    ada.post("own", "Hello")
    assert proxy.count("/static/") == 0
    ada.link("Admin").click()
    expect(ada.card).to_contain_text("480 tokens")
    expect(ada.page.locator(".bars > div")).to_have_count(30)
    assert ada.page.locator(".bars .input").last.bounding_box()["height"] > 100
    people = ada.page.locator(".figures").first.locator("tbody tr")
    expect(people).to_have_text([re.compile("ann.*300060"), re.compile("ada.*100020")])
    assert proxy.count("/static/") == 1

    for since, shown in (("9999-01-01", "later than"), ("0001-01-01", "480 tokens")):
        ada.page.get_by_label("From (UTC)").fill(since)
        ada.button("Show").click()
        expect(ada.page.get_by_text(shown)).to_be_visible()
    expect(ada.page.locator(".bars > div")).to_have_count(1)
    ann.page.goto(f"{ann.origin}/own/#/admin/people?owner=ada")
    expect(ann.alert).to_contain_text("It takes the role")


def test_the_audit_trail_is_paged_filtered_and_exported_whole(team, proxy):
    team("ann").post("many", script([pay(f"payee-{number}") for number in range(120)]))
    team("bob").post("one", script([pay("=cmd")]))
    ada = team("ada", "/own/#/admin/audit")
    entries = ada.page.locator(".timeline > li")
    expect(entries).to_have_count(100)
    ada.button("Show more").click()
    expect(entries).to_have_count(121)
    proxy.ask_instead(f"{AUDIT}.*csv", lambda path: f"{path}&limit=50")
    with ada.page.expect_download() as download:
        ada.button("Export as CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["owner"] for row in rows] == ["ann"] * 120 + ["bob"]

    ada.page.get_by_label("Person").fill(" bob ")
    ada.page.keyboard.press("Enter")
    expect(entries).to_have_count(1)
    expect(ada.page.get_by_label("Person")).to_be_focused()
    ada.link("A chat of bob").click()
    expect(ada.page.get_by_text("takes the role read-chats")).to_be_visible()
    expect(entries).to_contain_text(["bob asked for pay"])


def test_a_persons_chat_is_read_only_on_request_and_that_is_recorded(team, proxy):
    ann = team("ann")
    ann.attach("big & small.png", "image/png", PNG + bytes(300_000))
    ann.ask(pay("The plumber"))
    ida = team("ida", "/own/#/admin/people")
    ida.link("ann").click()
    ida.rows.click()
    expect(ida.page.locator(".timeline")).to_contain_text("ann asked for pay")
    assert proxy.count(r"GET /own/api/chat/\w+\?") == 0
    ida.button("Read the conversation").click()
    expect(ida.card).to_contain_text("The plumber")
    expect(ida.page.locator("img.picture")).to_be_visible()
    expect(ida.button("Approve")).to_have_count(0)
    proxy.rewrite("/audit$", lambda page: page.update(entries=page["entries"][:1], next="1"))
    ann.button("Audit trail").click()
    ann.button("Show more").click()
    expect(ann.page.locator(".timeline")).to_contain_text(
        re.compile("ann asked.*ida read the chat")
    )
