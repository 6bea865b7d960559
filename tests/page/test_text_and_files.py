import json

from playwright.sync_api import expect

from tests.page.browsing import PNG, script

DROP = """async ([name, text]) => {
    const dataTransfer = new DataTransfer()
    dataTransfer.items.add(new File([text], name))
    for (const type of ["dragenter", "drop"]) {
        const event = new DragEvent(type, {dataTransfer, bubbles: true, cancelable: true})
        document.querySelector(".scroller").dispatchEvent(event)
    }
}"""


def style(locator, name):
    return locator.evaluate_all(f"all => all.map(each => getComputedStyle(each).{name})")


def test_markdown_is_tried_again_and_reads_well_in_any_script(ann, proxy):
    proxy.refuse("/markdown$")
    blocks = ["# A", "## B", "### C", "#### D", "- [x] Packed", "See https://shop.test/a."]
    blocks += ["1. שלום", "| פריט | מחיר |\n|-|-|\n| א | 4 |", "这是**重点。**然后"]
    ann.say(script(["\n\n".join(blocks)]))
    expect(ann.reply.locator("strong")).to_have_text("重点。")
    expect(ann.reply.get_by_role("link")).to_have_text("https://shop.test/a")
    expect(ann.reply.get_by_role("checkbox", name="Done")).to_be_checked()
    assert len(set(style(ann.reply.get_by_role("heading"), "fontSize"))) == 4
    assert style(ann.reply.locator("ul, ol, table"), "direction") == ["ltr", "rtl", "rtl"]


def test_only_what_hides_is_flagged_in_a_result_and_an_empty_answer_says_so(ann):
    ordinary = "a\tb\r\nc\u00a0👩\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 می\u200cشود"
    ann.say(script([["echo", {"value": f"{ordinary} x\u202ey\ufe0f"}]], [" "])).rests()
    ann.reply.get_by_text("echo").click()
    arguments, result = (ann.reply.locator(".section").nth(at) for at in range(2))
    expect(result.locator(".hidden-character")).to_have_text(["U+202E", "U+FE0F"])
    exact = ["U+0009", "U+000D", "U+00A0", "U+200C", "U+202E", "U+FE0F"]
    expect(arguments.locator(".hidden-character")).to_have_text(exact)
    ann.say(script([" "]))
    expect(ann.reply).to_contain_text("The answer was empty.")


def test_files_are_checked_when_they_are_attached_or_dropped(ann):
    for name, kind, content, why in (
        ("big.pdf", "application/pdf", bytes(2_900_000), "big.pdf is too large"),
        ("all.zip", "application/zip", b"PK", "a PNG, JPEG, GIF, WebP, PDF or text file"),
        ("fake.png", "image/png", b"Not a picture", "fake.png isn"),
        ("none.txt", "text/plain", b"", "none.txt is empty"),
    ):
        ann.attach(name, kind, content)
        expect(ann.alert).to_contain_text(why)
    ann.attach("dot.jpg", "image/jpeg", PNG)
    ann.attach("bill.pdf", "application/pdf", b"%PDF-1.4")
    ann.page.evaluate(DROP, ["notes.md", "# Notes"])
    expect(ann.page.locator(".composer .chip")).to_have_count(3)
    ann.button("Send").click()
    expect(ann.reply).to_contain_text("image/png application/pdf text/")
    expect(ann.page.get_by_alt_text("dot.jpg")).to_have_js_property("naturalWidth", 1)
    expect(ann.page.get_by_role("heading", level=1)).to_have_text("dot.jpg, bill.pdf, notes.md")


def test_what_the_app_holds_is_fetched_with_a_pasted_token(visit):
    tab = visit(None, "/own/")
    tab.page.get_by_text("Use an access token instead").click()
    tab.page.get_by_label("Access token").fill("token-of-tom")
    tab.button("Sign in").click()
    notes = "Some notes. " * 4000
    tab.attach("dot.png", "image/png", PNG + bytes(40_000))
    tab.attach("notes.txt", content=notes.encode())
    tab.say(script([["dump", {}]])).rests()
    expect(tab.page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)

    def downloaded(label):
        with tab.page.expect_download() as download:
            tab.button(label).click()
        return download.value.path().read_text()

    assert downloaded("notes.txt") == notes
    tab.reply.get_by_text("dump").click()
    assert json.loads(downloaded("Download all of it")).endswith("xend")
    fetched = [request for request in tab.requests if "/files/" in request.url]
    assert {each.headers["authorization"] for each in fetched} == {"Bearer token-of-tom"}

    tab.button("Edit message").click()
    tab.page.get_by_label("Your message").fill("Again")
    tab.button("Save and send").click()
    expect(tab.reply).to_contain_text("Again image/png text/plain")
