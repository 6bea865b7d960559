import json
import re

from playwright.sync_api import expect

from tests.page.browsing import READ, SEND, key_of, pay, script


def test_a_thread_from_suggestion_to_deletion(visit):
    bob = visit("bob")
    bob.button("What can you help me with?").click()
    bob.rests()
    bob.button("Edit message").click()
    bob.page.get_by_label("Your message").fill("Something *else*")
    bob.button("Save and send").click()
    expect(bob.reply.locator("em")).to_have_text("else")
    with bob.page.expect_response("**/api/chat") as again:
        bob.button("Regenerate").click()
    assert again.value.request.post_data_json["trigger"] == "regenerate-message"
    bob.button("Bad answer").click()
    expect(bob.button("Bad answer")).to_have_attribute("aria-pressed", "true")

    bob.page.reload()
    expect(bob.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    expect(bob.page.locator(".prompt, .reply")).to_have_count(2)
    listed = bob.page.locator(f'nav a[href$="{bob.thread_id}"]')
    expect(listed).to_have_attribute("aria-current", "page")
    bob.button("Delete chat").click()
    bob.button("Delete").click()
    expect(listed).to_have_count(0)
    bob.page.go_back()
    expect(bob.page.get_by_text("It was deleted")).to_be_visible()


def test_reload_while_streaming_then_stop(ann):
    begun = [{"think": "Hmm."}, "# Title\n\nSo far"]
    ann.say(script([*begun, {"wait": "half"}, ", so good", {"wait": "never"}]))
    expect(ann.reply.get_by_role("heading")).to_have_text("Title")
    ann.page.reload()
    expect(ann.reply).to_contain_text("So far")
    ann.get("/test/release/half")
    expect(ann.reply).to_contain_text("so good")
    ann.button("Stop").click()
    ann.rests()
    assert ann.reply.inner_text().split() == [
        "Reasoning",
        "Title",
        "So",
        "far,",
        "so",
        "good",
        "Stopped.",
    ]
    ann.page.get_by_text("Reasoning").click()
    expect(ann.reply.get_by_text("Hmm.")).to_be_visible()


def test_a_long_answer_is_rendered_in_a_few_requests(ann):
    tokens = ["Some ", "**bold** ", "words.\n\n", "```\n", "a\n\n", "b\n", "```\n\n"]
    ann.say(script([{"repeat": tokens, "times": 100, "pause": 0.001}]))
    ann.rests()
    expect(ann.reply.locator(".line")).to_have_count(0)
    expect(ann.reply.locator("pre")).to_have_text(["a b"] * 100)
    assert sum(request.url.endswith("/markdown") for request in ann.requests) < 12


def test_a_failed_turn_can_be_retried_even_after_a_reload(ann):
    ann.say(script([{"fail": "The model is down."}, "Back again."]))
    expect(ann.alert).to_contain_text("The model is down.")
    ann.page.reload()
    ann.button("Try again").click()
    expect(ann.reply).to_contain_text("Back again.")
    expect(ann.alert).to_have_count(0)


def test_a_hand_off_goes_on_by_itself_under_a_prefix_and_the_apps_own_sign_in(visit):
    tab = visit(None, "/hurried/")
    tab.page.get_by_text("Use an access token instead").click()
    tab.page.get_by_label("Access token").fill(" Bearer token-of-tom ")
    tab.button("Sign in").click()
    tab.say(script([["nap", {}]], [["nap", {}]]))
    expect(tab.reply).to_contain_text("All done.")
    expect(tab.page.locator(".call")).to_contain_text(["Done", "Done"])
    assert sum(r.method == "POST" and r.url.endswith("/api/chat") for r in tab.requests) > 1
    tab.button("Sign out").click()
    expect(tab.button("I have signed in")).to_be_visible()
    tab.page.context.add_cookies([{"name": "user", "value": "cat", "url": tab.origin}])
    tab.button("I have signed in").click()
    expect(tab.page.locator(".person")).to_contain_text("cat")


def test_what_tools_emit_shows_live_and_in_the_history(ann):
    ann.say(script([["research", {}], ["dump", {}]]))
    for _ in range(2):
        ann.rests()
        for shown in ("Read 2 of 2 pages", "Prices are from yesterday.", "Trap"):
            expect(ann.reply).to_contain_text(shown)
        expect(ann.reply.get_by_role("link")).to_have_text(["chart.png", "1Returns policy"])
        ann.reply.get_by_text("stock").click()
        expect(ann.reply).to_contain_text("kettles7")
        ann.page.reload()
    ann.reply.get_by_text("dump").click()
    with ann.page.expect_download() as download:
        ann.page.get_by_text("Download all of it").click()
    assert json.loads(download.value.path().read_text()).endswith("xend")
    ann.button("Tell me more").click()
    expect(ann.reply).to_contain_text("You said: Tell me more")
    assert all(request.url.startswith(ann.origin) for request in ann.requests)


def test_a_result_that_only_looks_like_a_preview_is_shown_whole(ann):
    found = {"truncated": True, "preview": "Dear", "url": "/api/chat/a/results/b", "pages": 9}
    ann.say(script([["echo", {"value": found}]])).rests()
    ann.reply.get_by_text("echo").click()
    expect(ann.reply.locator(".section").last).to_contain_text("pages9")


def test_each_refusal_is_a_sentence_and_the_message_is_kept(ann):
    page = ann.page
    ann.box.fill("Keep me")
    page.context.set_offline(True)
    ann.box.press("Enter")
    expect(ann.alert).to_contain_text("Check your connection")
    page.context.set_offline(False)
    for status, body, said in (
        (429, '{"error": {"message": "Try again in 9 s."}}', "Try again in 9 s."),
        (503, "<h1>Service Unavailable</h1>", "(503). Try again in a moment."),
    ):
        page.route("**/api/chat", lambda r, _, s=status, b=body: r.fulfill(status=s, body=b))
        ann.button("Try again").click()
        expect(ann.alert).to_contain_text(said)
        expect(ann.box).to_have_value("Keep me")
        page.unroute("**/api/chat")

    page.context.clear_cookies()
    ann.button("Try again").click()
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    page.get_by_label("Key").fill(key_of("ann"))
    ann.button("Sign in").click()
    expect(ann.box).to_have_value("Keep me")
    ann.button("Send").click()
    expect(ann.reply).to_contain_text("You said: Keep me")
    expect(ann.box).to_have_value("")


def test_an_idle_or_hidden_tab_asks_next_to_nothing(visit):
    tab = visit()
    page = tab.page
    page.clock.install()
    page.reload()

    def looks(seconds):
        """Counts them without sending any, so that none is still under way at the next."""
        page.evaluate("() => { looks = 0; fetch = async () => (looks++, Promise.reject({})) }")
        page.clock.run_for(seconds * 1000)
        return page.evaluate("looks")

    tab.ask(pay())
    page.wait_for_load_state("networkidle")
    assert 3 <= looks(120) <= 8
    tab.stop_looking()
    assert looks(120) == 0


def test_a_stream_that_breaks_is_rejoined_and_an_old_answer_never_wins(ann, proxy):
    proxy.cut(SEND, after="First half")
    ann.say(script(["First half", {"wait": "broken"}, ", second half"]))
    expect(ann.reply).to_contain_text("First half")
    ann.get("/test/release/broken")
    ann.rests()
    expect(ann.reply.locator(".prose")).to_have_text("First half, second half")

    late = proxy.delay_response(READ)
    ann.look()
    late.wait()
    ann.say("More").rests()
    with ann.page.expect_response(re.compile("/api/chat/")):
        late.release()
    ann.box.fill("Typing draws the page again")
    expect(ann.prompts).to_have_count(2)


def test_the_list_has_dates_and_search_and_keeps_its_place(team, proxy):
    ann = team("ann")
    ann.post("file", {"type": "file", "url": "data:text/plain;base64,aGk=", "filename": "a.txt"})
    ann.post("old", "Crème brûlée torch")
    for number in range(55):
        ann.post(str(number), f"Order {number}")

    def long_ago(page):
        for thread in page["threads"]:
            if thread["id"] in ("old", "file"):
                thread["updated_at"] = "2020-03-15T12:00:00Z"

    proxy.rewrite(r"GET /own/api/chat\?", long_ago)
    ann.page.reload()
    listed = ann.page.locator(".threads")
    ann.button("Show more").click()
    expect(listed.locator(".label")).to_have_text(["Today", "March 2020"])
    expect(listed.locator("a").nth(50)).to_be_focused()
    listed.locator("a").last.click()
    expect(ann.page.get_by_role("heading", level=1)).to_have_text("a.txt")
    expect(listed.locator("a").last).to_have_text("a.txt")
    top = listed.evaluate("list => list.scrollTop")
    ann.post("new", "The newest")
    ann.look()
    expect(listed.locator("a")).to_have_count(58)
    assert listed.evaluate("list => list.scrollTop") >= top > 0

    ann.page.reload()
    expect(listed.locator("a")).to_have_count(50)
    ann.page.get_by_label("Search chats").fill(" TORCH creme ")
    expect(listed.locator("a")).to_have_text(["Crème brûlée torch"])
