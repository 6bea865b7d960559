"""What the page costs as threads, answers and the inbox grow: `python -m tests.bench.page`.

Browser times are the main thread's CPU time, from Chromium's own counters.
"""

import asyncio
import logging
import statistics
import tempfile
import time
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect

import sayso as ai
from sayso.testing import ScriptedModel, call
from sayso.web import rendering
from sayso.web.page import linking
from tests.page.browsing import chromium, desk, key_of, open_tab, pay, script
from tests.support.chat import client, make_app

SENTENCE = [
    "It ",
    "is ",
    "a ",
    "**bold** ",
    "and ",
    "fairly ",
    "`short` ",
    "line ",
    "of ",
    "text. ",
]
ANSWERS = {"paragraphs": [*SENTENCE * 4, *SENTENCE[:-1], "text.\n\n"], "one line": SENTENCE * 5}


@contextmanager
def main_thread(tab):
    """Gives a list, to which the CPU milliseconds spent within the block are then added."""
    tools = tab.page.context.new_cdp_session(tab.page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def used():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    spent, before = [], used()
    yield spent
    spent.append((used() - before) * 1000)


def stream(tab, tokens, count):
    """About 700 tokens a second. Waits by events, since polling would cost the page CPU too."""
    tab.box.fill(script([{"repeat": tokens, "times": count // len(tokens), "pause": 0.001}]))
    tab.requests.clear()
    with main_thread(tab) as spent:
        with tab.page.expect_request_finished(
            lambda r: r.method == "POST" and "/chat" in r.url, timeout=0
        ):
            tab.box.press("Enter")
        tab.page.wait_for_timeout(200)
        tab.page.locator(".line").first.wait_for(state="detached")
    renders = sum(request.url.endswith("/markdown") for request in tab.requests)
    return f"{spent[0]:,.0f} ms, {spent[0] / count:.2f} ms a token, {renders} Markdown requests"


def answers(browser, url):
    for name, tokens in ANSWERS.items():
        for count in (1_000, 10_000):
            tab = open_tab(browser, url)
            print(f"{count:,} tokens, {name}: {stream(tab, tokens, count)}")
            tab.page.context.close()


def threads(browser, url):
    headers = {"authorization": f"Bearer {key_of('ann')}"}
    for count in (50, 500):
        with httpx.Client(base_url=url, headers=headers) as http:
            for turn in range(count // 2):
                parts = [{"type": "text", "text": f"{turn}. {''.join(SENTENCE * 4)}"}]
                message = {"role": "user", "parts": parts}
                http.post("/api/chat", json={"id": str(count), "message": message})
        tab = open_tab(browser, url)
        expect(tab.box).to_be_visible()
        with main_thread(tab) as spent:
            tab.page.evaluate(f"location.hash = '#/chat/{count}'")
            tab.page.locator(".markup").first.wait_for()
            tab.page.wait_for_timeout(200)
        streamed = stream(tab, ANSWERS["paragraphs"], 1_000)
        print(f"{count} messages: opened in {spent[0]:.0f} ms; then 1,000 tokens: {streamed}")
        tab.page.context.close()


def idle(browser, url):
    for name, is_waiting, is_hidden in (("idle", 0, 0), ("waiting", 1, 0), ("hidden", 1, 1)):
        tab = open_tab(browser, url)
        tab.page.clock.install()
        tab.page.reload()
        tab.ask(pay()) if is_waiting else tab.say("Hello").rests()
        tab.page.wait_for_timeout(500)
        tab.page.evaluate("() => { looks = 0; fetch = async () => (looks++, Promise.reject({})) }")
        tab.page.evaluate(f"Object.defineProperty(document, 'hidden', {{value: {is_hidden}}})")
        counts = []
        for minutes in (1, 9):
            tab.page.clock.run_for(minutes * 60_000)
            counts.append(tab.page.evaluate("looks"))
        print(f"An untouched tab, {name}: {counts[0]} requests in 1 minute, {counts[1]} in 10")
        tab.page.context.close()


async def inbox(folder):
    @ai.tool(require_approval=True)
    async def act() -> None: ...

    model = ScriptedModel(lambda request: call("act"))
    app = make_app(ai.Agent(tools=[act]), model, store=f"sqlite:///{folder}/inbox.db")
    reviewer, made = client(app, "rita:reviewer"), 0
    for count in (100, 10_000):
        for number in range(made, count):
            await app.threads.send(ai.Principal(f"user-{number}"), "thread", "Act")
        made, times = count, []
        for _ in range(50):
            began = time.process_time()
            assert len((await reviewer.get("/api/approvals?limit=25")).json()["approvals"]) == 25
            times.append(time.process_time() - began)
        print(f"The inbox's first page of {count:,}: {statistics.median(times) * 1000:.2f} ms")


async def size():
    http = client(make_app(ai.Agent(), "demo"), None)
    later = [f"/static/{linking.version()}/{name}" for name in linking.later_modules()]
    for path in ("/", *later):
        began = time.process_time()
        sent = int((await http.get(path)).headers["content-length"])
        spent = (time.process_time() - began) * 1000
        print(f"{path}: {sent:,} bytes compressed, put together in {spent:.0f} ms")


def markdown():
    for count in (3_000, 30_000):
        text = "".join(ANSWERS["paragraphs"] * (count // 50))
        began = time.process_time()
        assert rendering.render([text])[0]
        print(f"Markdown, {len(text):,} characters: {(time.process_time() - began) * 1000:.0f} ms")


def main():
    logging.disable(logging.INFO)
    asyncio.run(size())
    markdown()
    with tempfile.TemporaryDirectory() as folder:
        with chromium() as browser, desk(folder) as server:
            for measure in (answers, threads, idle):
                measure(browser, server.url)
        asyncio.run(inbox(folder))


if __name__ == "__main__":
    main()
