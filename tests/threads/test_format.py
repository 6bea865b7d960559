"""Format 1 is frozen. If these fail, change the code or migrate; never change the sample."""

import json
from pathlib import Path

import pytest

import sayso as ai
from sayso.conversation.replay import BROKE_OFF
from sayso.stores import open_store
from sayso.stores.base import EMPTY, Entry, Head, Slot
from sayso.testing import ScriptedModel
from sayso.threads.records import Batch
from tests.support.chat import client, make_app
from tests.support.stores import KINDS, fresh_store

SAMPLE = Path(__file__).with_name("format-1.jsonl")
WRITES = [json.loads(line) for line in SAMPLE.read_bytes().splitlines()]
VIEWS = json.loads(SAMPLE.with_name("format-1.views.json").read_bytes())


def holds(new, old):
    """A later release may add to what it shows, and may drop or change nothing.

    There are two exceptions. The owner is no longer shown roles, or details that were meant for
    a role. And the text of a step that broke off now ends in a mark that says so.
    """
    if isinstance(old, dict):
        hidden = ("roles", "details") if old.get("role") else ("roles",)
        return all(
            name in new and holds(new[name], v) for name, v in old.items() if name not in hidden
        )
    if isinstance(old, list):
        rest = iter(new)
        return all(any(holds(item, wanted) for item in rest) for wanted in old)
    return new == old or (isinstance(old, str) and new == old + BROKE_OFF)


async def replay(writes, store):
    heads = {}
    for write in writes:
        key, token = write["key"], write["batch"]["token"]
        put = [Entry(Slot(name, at), value.encode()) for name, at, value in write["put"]]
        drop, head = [Slot(*slot) for slot in write["drop"]], heads.get(key, EMPTY)
        assert await store.append(key, head, token, json.dumps(write["batch"]).encode(), put, drop)
        heads[key] = Head(head.position + 1, token)


def test_reading_a_batch_loses_nothing():
    for position, write in enumerate(WRITES, 1):
        read = Batch.decode(position, json.dumps(write["batch"]).encode())
        assert holds(json.loads(read.encode()), write["batch"])


@pytest.mark.parametrize("kind", KINDS)
async def test_the_thread_opens_whole_and_goes_on(kind):
    @ai.tool(require_approval=True)
    async def refund(amount: float):
        return f"Refunded {amount}"

    with fresh_store(kind) as backend:
        await replay(WRITES, store := open_store(backend.url))

        app = make_app(ai.Agent([refund]), ScriptedModel(["Paid."]), store=store, name="frozen")
        http = client(app, "owner@shop")
        for path, frozen in VIEWS.items():
            assert holds((await http.get(path)).json(), frozen), path
        (waiting,) = VIEWS["/api/approvals"]["approvals"]
        decided = await http.post(f"/api/approvals/{waiting['id']}", json={"granted": True})
        assert decided.json()["output"] == "Refunded 5.0"
        assert (await http.get("/api/approvals")).json()["approvals"] == []
