"""`ai.Page` in a browser, and the example in docs/guides/embedding.md."""

import pytest
from playwright.sync_api import expect

from tests.page.browsing import key_of, pay, script
from tests.support.docs import blocks


@pytest.fixture
def host(visit, other_site):
    """A page of another site: `localhost`, where the app is at 127.0.0.1."""
    tab = visit(None, "/test/blank")
    tab.page.goto(f"http://localhost:{other_site}")
    return tab


def say(frame, text):
    box = frame.get_by_role("textbox", name="Message")
    box.fill(text)
    box.press("Enter")


def test_a_page_under_its_own_name_and_a_prefix_with_no_trailing_slash(visit, proxy):
    proxy.ask_instead("GET /help/branded$", lambda path: f"{path}/")
    ann = visit(path="/help/branded")
    expect(ann.page).to_have_title("New chat · Acme <Help>")
    expect(ann.page.locator(".brand")).to_have_text("Acme <Help>")
    expect(ann.page.locator(".brand img")).not_to_have_js_property("naturalWidth", 0)
    expect(ann.button("Send")).to_have_css("background-color", "rgb(30, 64, 175)")
    ann.ask(pay())
    ann.button("Audit trail").click()
    expect(ann.page.locator(".timeline")).to_contain_text("ann asked for pay")


def test_a_key_works_in_another_sites_frame_and_a_covered_approve_does_not(host):
    page = host.page
    page.set_content(f'<iframe src="{host.origin}/help/branded/" width=1000 height=680></iframe>')
    frame = page.frame_locator("iframe")
    frame.get_by_label("Key").fill(key_of("ann"))
    host.button("Sign in", frame).click()
    say(frame, script([pay()]))
    approve = host.button("Approve", frame)
    expect(approve).to_be_visible()

    def with_opacity(opacity):
        page.locator("iframe").evaluate(f"frame => frame.style.opacity = {opacity}")
        page.wait_for_timeout(400)  # The browser tells a frame of this ten times a second.

    with_opacity(0.01)
    approve.click()
    expect(frame.get_by_role("alert")).to_contain_text("covering it, so nothing was decided")
    with_opacity(1)
    approve.click()
    expect(frame.locator(".card")).to_contain_text("Paid Bo 5.")


def test_the_site_around_it_signs_the_person_in_and_out(host):
    (example,) = blocks("docs/guides/embedding.md", "html")
    example = example.replace("https://desk.example.com/", f"{host.origin}/hosted/")
    page = host.page
    page.evaluate("() => { accessToken = async () => 'token-of-tom' }")
    page.set_content(example.replace("https://desk.example.com", host.origin))
    frame = page.frame_locator("iframe")
    say(frame, "Hello")
    expect(frame.locator(".reply")).to_contain_text("You said: Hello")

    page.evaluate("() => { accessToken = async () => 'token-of-cat' }")
    page.locator("iframe").evaluate("frame => frame.replaceWith(frame.cloneNode())")
    expect(frame.locator(".person")).to_contain_text("cat")

    page.evaluate("() => { accessToken = async () => null }")
    page.evaluate("frames[0].postMessage({type: 'sayso:token', token: null}, '*')")
    expect(host.button("I have signed in", frame)).to_be_visible()


def test_a_site_that_is_not_named_cannot_frame_it(visit, other_site):
    tab = visit(None, "/test/blank")
    page = tab.page.context.new_page()
    page.goto(f"http://127.0.0.1:{other_site}")
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{tab.origin}/hosted/"></iframe>')
