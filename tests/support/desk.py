"""A support desk to test the app with: instances in this process, on one store and one clock.

The model does what the prompt spells out. `lookup() refund(amount=40); refund(amount=5)` is a step
of two calls, a step of one, and then "Done."
"""

import ast
import asyncio
import contextlib
import re
import time
from types import SimpleNamespace

import pytest

import sayso as ai
from sayso.errors import StoreError
from sayso.stores.base import Store
from sayso.stores.memory import MemoryStore
from sayso.waking import Waker
from tests.support.chat import Chat, client, make_app

REFUND = "refund(amount=40)"
LEASE = 30
DAY = 86_400


def follow_script(request):
    calls = [call for message in request.messages for call in message.calls]
    assert all(call.result for call in calls), "a provider would refuse a call with no result"
    at = max(n for n, m in enumerate(request.messages) if m.role == "user" and not m.reply_id)
    taken = sum(bool(message.calls) for message in request.messages[at:])
    step = [*request.messages[at].text.split(";"), ""][taken]
    written = [ast.parse(call, mode="eval").body for call in re.findall(r"\w+\(.*?\)", step)]
    return [
        ai.testing.call(call.func.id, **{k.arg: ast.literal_eval(k.value) for k in call.keywords})
        for call in written
    ] or "Done."


class Desk:
    def __init__(self):
        self.store = MemoryStore()
        self.model = ai.testing.ScriptedModel(self._answer)
        #: What the model raises at its next requests.
        self.model_errors = []
        #: What `refund` needs: anything that a rule may return, or a function that returns it.
        self.rule = True
        #: What `lookup` returns, or raises.
        self.found = "A kettle"
        self.paid, self.lookups, self.contexts = [], [], []
        self.ahead = 0
        self.alarms = Alarms()
        self.gates = {}
        self.tools = {}

        @self.tool()
        async def lookup(ctx: ai.ToolContext, order: int = 1):
            self.lookups.append(order)
            self.contexts.append(ctx)
            await self.reach("lookup")
            if isinstance(self.found, Exception):
                raise self.found
            return self.found

        @self.tool(require_approval=self._rule)
        async def refund(amount: float, ctx: ai.ToolContext):
            """Pay a customer back."""
            self.paid.append(amount)
            self.contexts.append(ctx)
            await self.reach("refund")
            return f"Paid {amount:g}"

    def tool(self, **options):
        """Offer a tool from now on, in place of any with its name."""
        return lambda f: self.tools.update({f.__name__: ai.tool(f, **options)})

    def start(self, agent=ai.Agent, **options):
        """A new instance, which has nothing in memory."""
        options.setdefault("store", Line(self.store))
        options.setdefault("waker", self.alarms)
        return make_app(agent(lambda ctx: self.tools.values()), self.model, **options)

    def http(self, who="ann", app=None):
        """A client of `app`, or of an instance of its own."""
        return client(app or self.start(), who)

    def chat(self, who="ann", app=None, id=None):
        return Chat(self.http(who, app), id)

    async def paused(self, prompt=REFUND, **options):
        chat = await self.chat(**options).say(prompt)
        assert chat.approval_ids, chat.chunks
        return chat

    async def vote(self, approval_id, who="ann", app=None, **body):
        url = f"/api/approvals/{approval_id}"
        return await self.http(who, app).post(url, json=body or {"granted": True})

    async def inbox(self, who):
        return [each["id"] for each in ok(await self.http(who).get("/api/approvals"))["approvals"]]

    async def sweep(self, app=None):
        counts = ok(await self.http("root:admin", app).get("/api/sweep"))
        return {name: count for name, count in counts.items() if count}

    async def wake(self, app=None):
        """Deliver the wake-ups that are due within five seconds, and those that they ask for."""
        count = 0
        while due := [each for each in self.alarms.asked if each[1] <= ai.ids.now() + 5]:
            self.alarms.asked.remove(first := min(due, key=lambda each: each[1]))
            self.ahead += max(0, first[1] - ai.ids.now())
            await (app or self.start()).threads.wake(first[0])
            count += 1
            assert count < 100, "the wake-ups never end"
        return count

    @property
    def told(self):
        """The results in the model's last request."""
        return [call.result for m in self.model.requests[-1].messages for call in m.calls]

    @property
    def outcomes(self):
        return [result.status for result in self.told]

    @property
    def heard(self):
        """The text of the model's last request."""
        return [message.text for message in self.model.requests[-1].messages if message.text]

    @property
    def stored(self):
        shelves = [*self.store.batches.values(), *self.store.lists.values()]
        return b"".join(value for shelf in shelves for value in shelf.values())

    async def reach(self, place):
        if gate := self.gates.pop(place, None):
            gate.reached.set()
            await gate.opened.wait()

    @contextlib.asynccontextmanager
    async def held(self, place, request):
        """Keep `request` inside a tool, or "model", for the block. Gives its task."""
        gate = self.gates[place] = SimpleNamespace(reached=asyncio.Event(), opened=asyncio.Event())
        task = asyncio.ensure_future(request)
        await asyncio.wait_for(gate.reached.wait(), 20)
        try:
            yield task
        finally:
            gate.opened.set()
            await task

    async def crash(self, place, app, request):
        """`app` loses the store for good once `request` is at `place`, and its lease runs out."""
        async with self.held(place, request):
            app.threads.store.fault = lambda operation: "down"
        self.ahead += LEASE + 1

    def _rule(self, arguments, ctx):
        return self.rule(arguments, ctx) if callable(self.rule) else self.rule

    async def _answer(self, request):
        await self.reach("model")
        return self.model_errors.pop(0) if self.model_errors else follow_script(request)


class Alarms(Waker):
    """Keeps each wake-up that is asked for, as (key, time), until `desk.wake` delivers it."""

    def __init__(self):
        self.asked = []

    async def wake(self, key, at):
        self.asked.append((key, at))


class Line(Store):
    """One instance's way to the store. `fault` may answer "down", or "lost" for the reply alone."""

    def __init__(self, store):
        self.store = store
        self.fault = lambda operation: None

    async def _call(self, operation, *arguments):
        await asyncio.sleep(0)
        fault = self.fault(operation)
        reply = None if fault == "down" else await getattr(self.store, operation)(*arguments)
        if fault:
            raise StoreError("The store is away. Try again.")
        return reply

    async def append(self, *arguments):
        return await self._call("append", *arguments)

    async def read(self, *arguments):
        return await self._call("read", *arguments)

    async def erase(self, *arguments):
        return await self._call("erase", *arguments)

    async def remove(self, *arguments):
        return await self._call("remove", *arguments)

    async def entries(self, *arguments):
        return await self._call("entries", *arguments)

    async def aclose(self):
        pass


@pytest.fixture
def desk(monkeypatch):
    desk = Desk()
    monkeypatch.setattr("sayso.ids.time", SimpleNamespace(time=lambda: time.time() + desk.ahead))
    monkeypatch.setattr("sayso.threads.turn._RETRY_SECONDS", (0, 0, 0))
    return desk


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response):
    """The status and the code, of an error in the documented form."""
    assert response.status_code >= 400, response.text
    assert response.json()["error"]["message"]
    return response.status_code, response.json()["error"]["code"]


def states(chat):
    return [call["state"] for call in chat.calls]


async def status(chat):
    return (await chat.history())["status"]


async def stop(chat):
    return ok(await chat.http.post(f"{chat.path}/stop"))["status"]


async def audit(chat):
    return ok(await chat.http.get(f"{chat.path}/audit"))["entries"]


async def trail(chat):
    """The audit trail in short, such as ["asked", "approved", "started", "ended ok"]."""
    return [f"{e['event']} {e.get('outcome', '')}".strip() for e in await audit(chat)]


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not await ai.tools.awaited(condition()):
            await asyncio.sleep(0.02)
