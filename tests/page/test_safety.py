import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.page.browsing import key_of, pay

MARKUP = "<img src><script>hacked()</script>"


def test_markup_stays_text_everywhere(visit):
    answer = (
        f"{MARKUP} <script>hacked=1</script> [a](javascript:hacked=1) <javascript:hacked=1> "
        "![secret](https://elsewhere.test/?q=1) **bold**"
    )
    owner = visit(MARKUP)
    call = ["keep", {"number": 1, "value": {MARKUP: MARKUP}, "note": "javascript:hacked=1"}]
    owner.ask(answer, call)
    rita = visit("rita", "/#/approvals")
    rita.page.locator(".inbox a", has_text=MARKUP).click()
    rita.page.get_by_label("Reason").fill(MARKUP)
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Done")
    rita.page.get_by_text("Conversation").click()
    owner.page.reload()
    owner.button("Audit trail").click()
    expect(owner.page.locator(".timeline")).to_contain_text(f"{MARKUP} asked for keep")

    for tab in (owner, rita):
        expect(tab.reply.locator("strong")).to_have_text("bold")
        expect(tab.reply).to_contain_text("<script>hacked=1</script> [a](javascript:hacked=1)")
        expect(tab.reply.locator("a")).to_have_text(["Image: secret"])
        # The asker, the reason, and a name and a value in each of the arguments and the result.
        assert tab.card.text_content().count(MARKUP) == 6
        expect(tab.page.locator("#app :is(img:not(.logo), script)")).to_have_count(0)
        assert tab.page.evaluate("window.hacked") is None
        assert all(request.url.startswith(tab.origin) for request in tab.requests)


def test_a_link_survives_sign_in_and_decides_nothing(ann, visit):
    ann.ask(pay())
    rita = visit(None, ann.approval_link())
    key = rita.page.get_by_label("Key")
    key.fill("wrong")
    key.press("Enter")
    expect(rita.alert).to_contain_text("That key isn't one of this app's")
    key.fill(f" {key_of('rita')} ")
    key.press("Enter")
    expect(rita.card).to_contain_text("Needs approval")
    rita.page.keyboard.press("Enter")
    assert [r.url for r in rita.requests if r.method == "POST" and "/session" not in r.url] == []
    readable = "document.cookie + JSON.stringify([localStorage, sessionStorage])"
    assert rita.page.evaluate(readable) == "[{},{}]"
    rita.page.get_by_label("Reason").fill("Private")
    rita.button("Sign out").click()
    expect(key).to_be_visible()
    assert rita.page.context.cookies() == []
    assert rita.page.evaluate(readable) == "[{},{}]"
    assert rita.page.url == f"{rita.origin}/#/"


def test_a_typed_reason_outlasts_a_sign_in_but_never_passes_to_the_next_person(ann, visit):
    tab = visit("rita", ann.ask(pay()).approval_link())
    reason = tab.page.get_by_label("Reason")
    reason.fill("Looks odd")
    for name, kept in (("rita", "Looks odd"), ("ada", "")):
        tab.page.context.clear_cookies()
        tab.look()
        tab.sign_in(name)
        expect(tab.page.locator(".person")).to_contain_text(name)
        expect(reason).to_have_value(kept)


@pytest.mark.parametrize("root", ["", "/own"], ids=["our cookie", "the deployer's cookie"])
def test_another_origin_can_neither_decide_nor_frame(visit, other_site, root):
    ann = visit()
    ann.page.context.add_cookies([{"name": "user", "value": "ann", "url": ann.origin}])
    ann.page.goto(f"{ann.origin}{root}/")
    ann.ask(pay())
    api = f"{ann.origin}{root}/api/approvals"
    url = f"{api}/{ann.page.request.get(api).json()['approvals'][0]['id']}"

    # Another port of the same host is the same site, so the browser does send the cookies.
    page = ann.page.context.new_page()
    page.goto(f"http://127.0.0.1:{other_site}")
    how = {"method": "POST", "mode": "no-cors", "credentials": "include"}
    approve = ("([url, how]) => fetch(url, how)", [url, {**how, "body": '{"granted":true}'}])
    with page.expect_response(url) as answer:
        page.evaluate(*approve)
    assert answer.value.status == 403
    assert ann.ran() == []
    ann.page.evaluate(*approve)
    assert len(ann.ran()) == 1
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{ann.origin}{root}/"></iframe>')


def test_sayso_dev_lets_one_be_the_two_people_that_a_large_refund_needs(visit, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "sayso", "dev", "--port", str(port)]
    settings = {"SAYSO_STORE": f"sqlite:///{tmp_path}/threads.db"}
    with subprocess.Popen(command, cwd=tmp_path, env=settings, stdout=subprocess.PIPE) as dev:
        try:
            assert b"Serving" in dev.stdout.readline()
            tab = visit(None, origin=f"http://127.0.0.1:{port}")
            tab.button("Refund order 1002").click()
            expect(tab.card).to_contain_text("Needs 2 approvals from finance")
            for name in ("maria", "sam"):
                tab.button("Switch person").first.click()
                tab.button(f"{name} finance").click()
                expect(tab.page.locator(".person")).to_contain_text(name)
                if name == "maria":
                    tab.page.get_by_role("link", name="refund_order").click()
                tab.button("Approve").click()
                expect(tab.card).to_contain_text(f"Approved by {name}")
            expect(tab.card).to_contain_text("Refunded 1250.00 on order 1002.")
        finally:
            dev.terminate()


def test_an_app_that_is_not_set_up_says_what_to_set(visit):
    expect(visit(None, "/closed/").page.get_by_role("main")).to_contain_text("Set SAYSO_KEYS")
