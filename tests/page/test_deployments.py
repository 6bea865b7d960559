"""The page under each way of signing in and of being served."""

import re

from playwright.sync_api import expect

from tests.page.browsing import desk, pay, script
from tests.page.proxy import Proxy
from tests.support.issuer import Issuer


def test_a_first_load_is_four_requests_and_the_trail_comes_on_demand(visit, proxy):
    ann = visit()
    ann.page.wait_for_load_state("networkidle")
    assert proxy.count("^GET") == 4
    ann.say("Hello").rests()
    proxy.refuse("/static/")
    ann.button("Audit trail").click()
    ann.button("Try again").click()
    expect(ann.page.get_by_role("dialog")).to_contain_text("No tool has been called yet.")


def test_no_refused_request_leaves_the_page_blank(visit, proxy):
    refusals = [proxy.refuse(f"GET /api/{name}", 429) for name in ("session", "chat", "approvals")]
    ann = visit()
    expect(ann.page.get_by_role("main")).to_contain_text(re.compile("Not now.|What needs doing"))
    ann.say("Hello").rests()
    expect(ann.page.locator(".threads a").first).to_have_text("Hello")
    assert all(refusal.met.is_set() for refusal in refusals)


def test_tenants_see_nothing_of_each_other_under_the_apps_own_sign_in(team, visit):
    ann = team("ann").ask(pay("Only ours"))
    stranger = visit("rita", ann.approval_link(), tenant="elsewhere")
    expect(stranger.page.get_by_text("here for you")).to_be_visible()
    stranger.link("All approvals").click()
    expect(stranger.page.get_by_text("Nothing is waiting for you")).to_be_visible()
    expect(stranger.button("Sign out")).to_have_count(0)
    rita = team("rita", "/own/#/approvals")
    rita.rows.click()
    rita.button("Approve").click()
    expect(rita.card).to_contain_text("Paid Only ours 5.")


def test_jwts_on_two_instances_that_share_a_store(visit, tmp_path):
    def sign_in(tab, token):
        tab.page.get_by_label("Key or access token").fill(token)
        tab.button("Sign in").click()
        return tab

    with Issuer() as issuer:
        settings = {
            "SAYSO_JWT_ISSUER": issuer.url,
            "SAYSO_JWT_AUDIENCE": "desk",
            "SAYSO_JWT_TENANT_CLAIM": "org",
            "SAYSO_JWT_ROLES_CLAIM": "groups",
            "SAYSO_JWT_ROLES": "Staff=reviewer",
        }
        with (
            desk(tmp_path, **settings) as one,
            desk(tmp_path, **settings) as two,
            Proxy(one.url, two.url) as balancer,
        ):
            ann = sign_in(visit(None, origin=balancer.url), issuer.token(org="a", exp=1))
            expect(ann.alert).to_contain_text("or expired")
            sign_in(ann, issuer.token(org="a")).say(script([pay("Al")], [pay("Bo")]))
            ann.button("Approve").click()
            expect(ann.cards).to_have_count(2)
            ann.page.reload()
            rita = visit(None, "/#/approvals", origin=balancer.url)
            sign_in(rita, issuer.token(sub="rita", org="a", groups=["Staff"])).rows.click()
            rita.button("Approve").click()
            expect(rita.card).to_contain_text("Paid Bo 5.")
            ann.look()
            expect(ann.reply).to_contain_text("All done.")
            paid = [call["to"] for url in (one.url, two.url) for call in ann.ran(url)]
            assert sorted(paid) == ["Al", "Bo"]
