from functools import partial

import pytest
from playwright.sync_api import expect

from tests.page.browsing import PHONE, helper, key_of, pay, script

MARKDOWN = (
    "### Title\n\n- [x] Done\n\n[A link](https://shop.test)\n\n|a|b|\n|-|-:|\n|1|2|\n\n```\n"
    + "wide " * 60
)
DEVICES = pytest.mark.parametrize(
    "device", [{}, {**PHONE, "color_scheme": "dark"}], ids=["desk", "phone"]
)


def tab_to(target, way="Tab", key="Enter"):
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return target.page.keyboard.press(key)
        target.page.keyboard.press(way)
    pytest.fail(f"{way} never reaches {target}")


def checker(page, node_modules):
    """A function that waits for an element, and then checks all of the screen."""
    page.evaluate((node_modules / "axe-core/axe.min.js").read_text())

    def check(shown):
        expect(shown).to_be_visible()
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert [(v["id"], v["nodes"][0]["html"]) for v in found["violations"]] == []
        wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert page.locator("html, .scroller, .card, dialog").evaluate_all(wide) == 0

    return check


def test_by_keyboard_alone(visit):
    tab = visit(None)
    keyboard = tab.page.keyboard
    expect(tab.page.get_by_label("Key")).to_be_focused()
    keyboard.type(key_of("rita") + "\n")
    expect(tab.box).to_be_focused()
    keyboard.insert_text(script([pay()], [pay("Cy")]))
    keyboard.press("Enter")
    tab.rests("waiting")
    tab_to(tab.button("Edit"), "Shift+Tab")
    expect(tab.card.get_by_label("To")).to_be_focused()
    keyboard.press("Tab")
    keyboard.type("7")
    tab_to(tab.button("Approve with changes"))
    expect(tab.cards).to_have_count(2)
    expect(tab.cards.first).to_be_focused()
    tab_to(tab.button("Deny"))
    tab.rests()
    assert tab.ran() == [{"to": "Bo", "amount": 7}]
    tab_to(tab.button("Good answer"))
    expect(tab.page.locator("[aria-pressed=true]")).to_be_focused()

    tab_to(tab.box)
    keyboard.insert_text(script([pay("Keys")]))
    keyboard.press("Enter")
    tab.rests("waiting")
    tab_to(tab.page.get_by_role("link", name="Approvals"))
    expect(tab.page.get_by_role("heading", level=1)).to_be_focused()
    tab_to(tab.page.get_by_label("Filter"))
    keyboard.type("keys")
    tab_to(tab.page.locator(".inbox a", has_text="Keys"))
    tab_to(tab.button("Approve"))
    expect(tab.card).to_contain_text("Paid Keys 5.")
    tab_to(tab.button("Next approval"))
    expect(tab.page.get_by_label("Filter")).to_have_value("keys")


def test_tables_grants_waits_and_the_admins_screens_by_keyboard(team):
    tab = team("ida").ask(pay("Al"), pay("Bo"), ["tip", {"to": "Cy", "amount": 1}])
    page, back_to = tab.page, partial(tab_to, way="Shift+Tab")
    back_to(tab.button("Card of call 3"))
    tab_to(page.get_by_label("Also allow more"), key="Space")
    tab_to(tab.button("Approve"))
    expect(tab.card).to_contain_text("Tipped Cy")
    back_to(page.get_by_label("Call 2", exact=True), key="Space")
    tab_to(tab.button("Deny 1 of 2"))
    expect(tab.batch).to_contain_text("counted for 1 call")
    expect(tab.batch).to_be_focused()
    tab_to(tab.ongoing.locator("summary"))
    tab_to(tab.button("Revoke"))
    expect(tab.box).to_be_focused()

    tab.ask(["snooze", {"seconds": 3600}])
    back_to(tab.button("Withdraw", tab.reply))
    tab_to(tab.button("Withdraw", page.get_by_role("dialog")))
    expect(page.locator(".unknown-outcome")).to_be_visible()
    expect(tab.reply).to_be_focused()
    back_to(tab.link("Admin"))
    tab_to(tab.link("ida"))
    tab_to(tab.rows)
    tab_to(tab.button("Read the conversation"))
    expect(tab.batch).to_be_visible()


@DEVICES
def test_axe_finds_no_fault_in_tables_waits_or_the_admins_screens(team, node_modules, device):
    tab = team("ida", reduced_motion="reduce", **device)
    page, check = tab.page, checker(tab.page, node_modules)
    tip = ["tip", {"to": "x" * 90, "amount": 1}]
    tab.ask(pay(), ["wire", {"amount": 1}], tip, helper(["Hm", ["snooze", {"seconds": 3600}]]))
    for control in (tab.button("Card of call 3"), *page.locator("summary").all()):
        control.click()
    check(page.get_by_label("Also allow more"))
    for screen, shown in (("usage", ".bars"), ("audit", ".timeline"), ("people", ".entries")):
        page.evaluate(f"location.hash = '#/admin/{screen}'")
        check(page.locator(shown))


@DEVICES
def test_axe_finds_no_fault_and_nothing_overflows(visit, node_modules, device):
    tab = visit(None, reduced_motion="reduce", **device)
    page, check = tab.page, checker(tab.page, node_modules)
    check(page.get_by_label("Key"))
    page.get_by_label("Key").fill(key_of("ada"))
    tab.button("Sign in").click()
    long = {"number": 1, "value": {"a": [{"b": "\u202e"}]}, "note": "x" * 900}
    check(tab.button("Which tools can you use?"))
    tab.ask({"think": "Hm"}, MARKDOWN, ["research", {}], ["hang", {}], ["book", {}], ["keep", long])
    tab.button("Approve").first.click()
    expect(page.locator(".unknown-outcome")).to_be_visible()
    tab.rests("waiting")
    tab.attach("notes.txt")
    tab.button("Add to Guests").click()
    tab.button("Send answer").click()
    check(page.get_by_text("Fill this in.").first)
    tab.button("Audit trail").click()
    check(page.locator(".timeline"))
    page.keyboard.press("Escape")
    if device:
        tab.button("Menu").click()
        check(tab.button("Close menu"))
    page.get_by_role("link", name="Approvals").click()
    check(page.locator(".inbox"))
    page.locator(".inbox a", has_text="keep").first.click()
    tab.button("Edit").click()
    check(tab.button("Approve with changes"))
