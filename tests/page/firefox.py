"""A stock Firefox, driven through WebDriver BiDi. Playwright needs a build of its own."""

import json
import subprocess
import time
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.support.needs import program

ENTER = "\ue007"
#: With no name look-ups, it can reach none of its maker's services.
PREFERENCES = 'user_pref("network.dns.disabled", true);\n'
FIND = """[...document.querySelectorAll(%s)].findLast(each =>
    each.textContent.includes(%s) && !each.matches(":disabled, [aria-disabled]"))"""


@contextmanager
def firefox(profile):
    (profile / "user.js").write_text(PREFERENCES)
    command = [program("firefox-esr"), "--headless", "--profile", profile]
    command += ["--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "ws://" in line)
            with connect(f"{address}/session", proxy=None) as socket:
                yield Window(socket)
        finally:
            process.terminate()


class Window:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        #: Uncaught errors.
        self.faults = []
        self._ask("session.new", capabilities={})
        self._context = self._ask("browsingContext.create", type="tab")["context"]
        self._ask("session.subscribe", events=["log.entryAdded"], contexts=[self._context])

    def open(self, url):
        self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def reload(self):
        self._ask("browsingContext.reload", context=self._context, wait="complete")

    def evaluate(self, expression):
        target = {"context": self._context}
        answer = self._ask(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        return answer["result"]

    def find(self, selector, text=""):
        """Waits for the last such element that is ready for use."""
        expression = FIND % (json.dumps(selector), json.dumps(text))
        deadline = time.monotonic() + 30
        while (found := self.evaluate(expression))["type"] != "node":
            assert time.monotonic() < deadline, self.evaluate("document.body.innerText")["value"]
            time.sleep(0.05)
        self.evaluate(f"{expression}?.scrollIntoView({{block: 'nearest'}})")
        return {"sharedId": found["sharedId"]}

    def click(self, selector, text=""):
        origin = {"type": "element", "element": self.find(selector, text)}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [move, *presses])

    def type(self, selector, text):
        self.click(selector)
        self._perform(
            "key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        )

    def _perform(self, device, actions):
        sources = [{"type": device, "id": device, "actions": actions}]
        self._ask("input.performActions", context=self._context, actions=sources)

    def _ask(self, method, **params):
        id = next(self._ids)
        self._socket.send(json.dumps({"id": id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=60))).get("id") != id:
            if message["params"].get("level") == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]
