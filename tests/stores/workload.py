"""A refund agent behind the real routes, and long threads for it."""

import json
import logging
import os
from base64 import b64decode
from typing import NamedTuple
from unittest.mock import patch

import httpx

import sayso as ai
from sayso.ids import new_id
from sayso.stores import open_store
from sayso.stores.memory import MemoryStore
from sayso.testing import ScriptedModel, call
from tests.stores.journals import noise
from tests.support.desk import Alarms
from tests.support.stores import Counted

ADA = ai.Principal("ada")


@ai.tool(require_approval=True)
async def refund_order(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}"


@ai.tool
async def export_orders(size: int) -> str:
    """Export every order."""
    return noise(size).decode()


def answer(question):
    return f"On {question}: {noise(1000, question).decode()}"


def script(request):
    last = request.messages[-1]
    if last.role != "user":
        return "That is settled."
    verb, _, rest = last.text.partition(" ")
    if verb == "refund":
        return call("refund_order", order_id=rest, amount=42.5)
    return call("export_orders", size=int(rest)) if verb == "export" else answer(last.text)


class Instance:
    """An app that has seen nothing yet, and a client of it. It has no sweep to add to a count."""

    def __init__(self, store):
        self.store = store
        self.model = ScriptedModel(script)
        logging.getLogger("sayso.turn").addHandler(logging.NullHandler())
        agent = ai.Agent(tools=[refund_order, export_orders])
        with patch.dict(os.environ, SAYSO_TURNS_PER_MINUTE="1000000"):
            self.app = ai.create_app(
                agent, model=self.model, store=store, authenticate=lambda _: ADA, waker=Alarms()
            )
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(self.app), base_url="http://app"
        )

    async def post(self, thread, message):
        response = await self.http.post("/api/chat", json={"id": thread, "message": message})
        assert response.status_code == 200, response.text
        lines = response.text.split("\n")
        chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        return {chunk["type"]: chunk for chunk in chunks}

    async def say(self, thread, text):
        parts = [{"type": "text", "text": text}]
        return await self.post(thread, {"id": new_id("m"), "role": "user", "parts": parts})

    async def pause(self, thread):
        """Ask for a refund, and return the message that approves it."""
        chunks = await self.say(thread, "refund A1")
        asked = chunks["tool-approval-request"]
        part = {
            "type": "tool-refund_order",
            "toolCallId": asked["toolCallId"],
            "state": "approval-responded",
            "input": chunks["tool-input-available"]["input"],
            "approval": {"id": asked["approvalId"], "approved": True},
        }
        return {"id": chunks["start"]["messageId"], "role": "assistant", "parts": [part]}

    async def resume(self, thread, approval):
        chunks = await self.post(thread, approval)
        assert chunks["tool-output-available"]["output"] == "Refunded 42.5 on A1"

    async def history(self, thread):
        return (await self.http.get(f"/api/chat/{thread}")).json().get("messages")


def instance_on(backend):
    """With SQLite, which has no wire, the calls to the store are what is counted."""
    store = open_store(backend.url)
    if backend.kind == "sqlite":
        store = Counted(store)
        store.traffic = backend.traffic
    return Instance(store)


class Recorder(MemoryStore):
    def __init__(self):
        super().__init__()
        self.appends = []

    async def append(self, *arguments):
        if appended := await super().append(*arguments):
            self.appends.append(arguments)
        return appended


async def record(thread, turns, gated=False):
    """The appends that the app makes for a thread, so that each store can be given the same."""
    instance = Instance(Recorder())
    for turn in range(turns):
        if gated:
            await instance.resume(thread, await instance.pause(thread))
        else:
            await instance.app.threads.send(ADA, thread, f"question {turn}")
        instance.model.requests.clear()
    return instance.store.appends


async def replay(appends, store):
    for arguments in appends:
        assert await store.append(*arguments)


def bytes_written(backend):
    """The keys and values that the store was asked to write, without the protocol's own words."""
    measure = {
        "dynamodb": _item_bytes,
        "kv": _json_bytes,
        "postgres": _bound_bytes,
        "redis": _resp_bytes,
        "sqlite": len,
    }[backend.kind]
    return sum(measure(request.body) for request in backend.traffic.log if request.writes)


def item_size(item):
    """As DynamoDB sizes an item: each attribute's name and value."""
    values = ((name, *typed) for name, value in item.items() for typed in value.items())
    return sum(len(n) + len(b64decode(v) if kind == "B" else v.encode()) for n, kind, v in values)


def _item_bytes(body):
    actions = (action for step in json.loads(body)["TransactItems"] for action in step.values())
    return sum(item_size(action.get("Item") or action["Key"]) for action in actions)


def _json_bytes(body):
    return sum(len(str(word).encode()) for word in json.loads(body)[3:])


def _resp_bytes(body):
    return sum(map(len, body.split(b"\r\n")[8::2]))


def _bound_bytes(body):
    """The length of the second message, which has the values. The first has the statement."""
    at = 1 + int.from_bytes(body[1:5])
    return int.from_bytes(body[at + 1 : at + 5])


class Cost(NamedTuple):
    requests: int
    written: int
    #: The whole bodies of the requests that write.
    sent: int


async def cost_of_cycle(backend, thread, *, cold):
    """One pause and its resume: both on an instance that knows the thread, or each on a new one."""
    first = instance_on(backend)
    second = instance_on(backend) if cold else first
    # A Redis server is sent each script once in its life, and not by each instance.
    await first.say(new_id("other"), "hello")
    await first.history("absent" if cold else thread)
    backend.traffic.reset()
    await second.resume(thread, await first.pause(thread))
    cost = Cost(backend.traffic.requests, bytes_written(backend), backend.traffic.bytes_sent)
    await first.store.aclose()
    await second.store.aclose()
    return cost
