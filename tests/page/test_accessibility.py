import pytest
from playwright.sync_api import expect

from tests.page.browsing import PHONE, key_of, pay, script

MARKDOWN = (
    "### Title\n\n- [x] Done\n\n[A link](https://shop.test)\n\n|a|b|\n|-|-:|\n|1|2|\n\n```\n"
    + "wide " * 60
)


def test_by_keyboard_alone(visit):
    tab = visit(None)
    keyboard = tab.page.keyboard

    def press(target, way="Tab"):
        expect(target).to_be_visible()
        for _ in range(80):
            if target.evaluate("element => element === document.activeElement"):
                return keyboard.press("Enter")
            keyboard.press(way)
        pytest.fail(f"{way} never reaches {target}")

    expect(tab.page.get_by_label("Key")).to_be_focused()
    keyboard.type(key_of("rita") + "\n")
    expect(tab.box).to_be_focused()
    keyboard.insert_text(script([pay()], [pay("Cy")]))
    keyboard.press("Enter")
    tab.rests("waiting")
    press(tab.button("Edit"), "Shift+Tab")
    expect(tab.card.get_by_label("To")).to_be_focused()
    keyboard.press("Tab")
    keyboard.type("7")
    press(tab.button("Approve with changes"))
    expect(tab.cards).to_have_count(2)
    expect(tab.cards.first).to_be_focused()
    press(tab.button("Deny"))
    tab.rests()
    assert tab.ran() == [{"to": "Bo", "amount": 7}]
    press(tab.button("Good answer"))
    expect(tab.page.locator("[aria-pressed=true]")).to_be_focused()

    press(tab.box)
    keyboard.insert_text(script([pay("Keys")]))
    keyboard.press("Enter")
    tab.rests("waiting")
    press(tab.page.get_by_role("link", name="Approvals"))
    expect(tab.page.get_by_role("heading", level=1)).to_be_focused()
    press(tab.page.get_by_label("Filter"))
    keyboard.type("keys")
    press(tab.page.locator(".inbox a", has_text="Keys"))
    press(tab.button("Approve"))
    expect(tab.card).to_contain_text("Paid Keys 5.")
    press(tab.button("Next approval"))
    expect(tab.page.get_by_label("Filter")).to_have_value("keys")


@pytest.mark.parametrize("device", [{}, {**PHONE, "color_scheme": "dark"}], ids=["desk", "phone"])
def test_axe_finds_no_fault_and_nothing_overflows(visit, node_modules, device):
    tab = visit(None, reduced_motion="reduce", **device)
    page = tab.page
    page.evaluate((node_modules / "axe-core/axe.min.js").read_text())

    def check(shown):
        expect(shown).to_be_visible()
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert [(v["id"], v["nodes"][0]["html"]) for v in found["violations"]] == []
        wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert page.locator("html, .scroller, .card, dialog").evaluate_all(wide) == 0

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
