import httpx

from tests.page.browsing import pay, script
from tests.page.firefox import ENTER, firefox


def test_the_main_path(server, tmp_path):
    with firefox(tmp_path) as window:
        window.open(f"{server.url}/own/")
        window.click("summary", "Use an access token")
        window.type("input", f"token-of-rita:reviewer:firefox{ENTER}")
        window.type("#message", script(["**Hm**", pay()], [pay("Cy")], [pay("Di")]) + ENTER)
        window.find(".reply strong", "Hm")
        window.click("button", "Approve")
        window.find(".card", "Paid Bo 5.")

        window.find("[data-status=waiting] .card", "Cy")
        window.click(".card button", "Edit")
        window.type(".field input[inputmode]", "0")
        window.reload()
        window.click("button", "Approve with changes")
        window.find("[data-status=waiting] .card", "Di")

        window.click("a", "Approvals")
        window.click(".inbox a", "Di")
        window.click("button", "Deny")
        window.find(".card", "Denied by rita")
        window.click(".threads a")
        window.find(".reply", "All done.")
        window.click("[aria-label='Audit trail']")
        window.find(".timeline", "rita denied pay")

        thread_id = window.evaluate("location.hash.split('/').pop()")["value"]
        ran = httpx.get(f"{server.url}/test/ran/{thread_id}").json()
        assert ran == [{"to": "Bo", "amount": 5}, {"to": "Cy", "amount": 50}]
        assert window.faults == []
