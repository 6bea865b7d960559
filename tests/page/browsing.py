"""A browser, the test app's server, and a person using the page."""

import base64
import json
import re
from contextlib import contextmanager
from hashlib import sha256
from urllib.parse import unquote

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program
from tests.support.server import Server

PEOPLE = {
    "ann": "user",
    "bob": "user",
    "rita": "reviewer",
    "maria": "finance",
    "sam": "finance",
    "ada": "admin",
    "ida": "admin+read-chats",
    "gus": "guest",
    "<img src><script>hacked()</script>": "user",
}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
#: Patterns for the proxy.
SEND, READ, DECIDE = "POST .*/api/chat$", "GET .*/api/chat/[^/]+$", "POST .*/api/approvals/"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Each new window would start renderers for its address bar, which doubles a test's CPU.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "SpareRendererForSitePerProcess,"
    # This list replaces Playwright's, so it repeats those that would use the network.
    "Translate,MediaRouter,DialMediaRouteProvider,OptimizationHints,HttpsUpgrades",
]

expect.set_options(timeout=15_000)


def key_of(name):
    return sha256(name.encode()).hexdigest()


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def desk(folder, **settings):
    keys = ",".join(f"{name}:{role}:{key_of(name)}" for name, role in PEOPLE.items())
    env = {"SAYSO_KEYS": keys, "SAYSO_STORE": f"sqlite:///{folder}/threads.db"}
    env["SAYSO_TURNS_PER_MINUTE"] = "1000000"
    with Server("tests.page.desk:app", env | settings) as server:
        httpx.get(f"{server.url}/api/health", timeout=30, verify=False).raise_for_status()
        yield server


def in_tenant(name, tenant):
    """What the cookie of the test app's own sign-in holds for this person."""
    return f"{name}:{PEOPLE[name]}:{tenant}"


def script(*steps):
    """The message that makes the test app's model take these steps."""
    return json.dumps(steps)


def pay(to="Bo", amount=5):
    return ["pay", {"to": to, "amount": amount}]


def helper(*steps):
    """A call to the sub-agent, which takes these steps."""
    return ["helper", {"task": script(*steps)}]


class Tab:
    def __init__(self, context, origin, root=""):
        self.page = page = context.new_page()
        self.origin = origin
        self.api = f"{origin}{root}/api"
        self.root = root
        #: Uncaught errors, and whatever the page's own policy had to block.
        self.faults = []
        self.requests = []
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._hear)
        page.on("request", lambda request: self.requests.append(request))
        self.box = page.get_by_role("textbox", name="Message", exact=True)
        self.cards = page.locator(".card")
        self.card = self.cards.last
        self.reply = page.locator(".reply").last
        self.alert = page.get_by_role("alert")
        self.prompts = page.locator(".prompt")
        self.activity = page.locator(".activity")
        self.batch = page.locator(".batch")
        self.ongoing = page.locator(".ongoing")
        self.rows = page.locator(".inbox a")

    def _hear(self, message):
        if re.search("Content Security Policy|Trusted", message.text):
            self.faults.append(message.text)

    @property
    def thread_id(self):
        self.page.wait_for_url(re.compile("#/chat/"))
        return unquote(self.page.url.rpartition("#/chat/")[2])

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name)

    def say(self, text):
        self.box.fill(text)
        expect(self.button("Send")).to_be_enabled()
        self.box.press("Enter")
        return self

    def ask(self, *moves):
        """Have the model make these calls, and wait until the turn has paused."""
        self.say(script(list(moves)))
        self.rests("waiting")
        return self

    def rests(self, status="idle"):
        expect(self.reply).to_be_attached()
        expect(self.page.locator(".transcript")).to_have_attribute("data-status", status)

    def get(self, path):
        return httpx.get(self.origin + path, verify=False).json()

    def ran(self, instance=None):
        url = f"{instance or self.origin}/test/ran/{self.thread_id}"
        return httpx.get(url, verify=False).json()

    def history(self):
        return self.page.request.get(f"{self.api}/chat/{self.thread_id}").json()["messages"]

    def approval_link(self):
        (approval,) = self.history()[-1]["metadata"]["approvals"].values()
        return f"{self.root}/#/approvals/{approval['id']}"

    def post(self, thread_id, *parts):
        """A message that doesn't come from the page."""
        parts = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
        body = {"id": thread_id, "message": {"role": "user", "parts": parts}}
        assert self.page.request.post(f"{self.api}/chat", data=body).ok

    def attach(self, name, kind="text/plain", content=b"Some notes"):
        file = {"name": name, "mimeType": kind, "buffer": content}
        self.page.locator("[type=file]").set_input_files(file)

    def look(self):
        """What the page does every few seconds, but now."""
        self.page.evaluate("dispatchEvent(new Event('online'))")

    def stop_looking(self):
        self.page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")

    def sign_in(self, name):
        self.page.get_by_label("Key").fill(key_of(name))
        self.button("Sign in").click()


def open_tab(browser, origin, name="ann", path="/", tenant=None, **options):
    """A tab of a new browser profile, signed in as that person unless `name` is None.

    With a `tenant`, it is by the app's own cookie, and else by their key.
    """
    context = browser.new_context(**options)
    context.set_default_timeout(15_000)
    root = path.partition("#")[0].rstrip("/")
    if tenant:
        context.add_cookies([{"name": "user", "value": in_tenant(name, tenant), "url": origin}])
    elif name:
        signed = context.request.post(f"{origin}{root}/api/session", data={"key": key_of(name)})
        assert signed.ok, signed.text()
    tab = Tab(context, origin, root)
    tab.page.goto(origin + path)
    return tab
