"""Released formats are frozen. If these fail, change the code or migrate; never change a sample."""

import json
from pathlib import Path
from typing import get_args

import pytest

import sayso as ai
from sayso.conversation.replay import BROKE_OFF
from sayso.messages import Part
from sayso.messages.waits import AnyWait
from sayso.stores import open_store
from sayso.testing import ScriptedModel
from sayso.threads.records import FORMAT, Batch, Record
from tests.support.chat import client, make_app
from tests.support.released import replay
from tests.support.stores import KINDS, fresh_store


def sample(format):
    """Each write to the store, and what the release showed of the threads, by path."""
    path = Path(__file__).with_name(f"format-{format}.jsonl")
    writes = [json.loads(line) for line in path.read_bytes().splitlines()]
    return writes, json.loads(path.with_suffix(".views.json").read_bytes())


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


def test_the_sample_has_every_kind_of_record_part_and_wait():
    text = json.dumps(sample(FORMAT)[0])
    parts = [kind for kind in get_args(get_args(Part)[0]) if kind is not AnyWait]
    for kind in (*get_args(Record), *parts):
        assert f'"type": "{kind.model_fields["type"].default}"' in text
    for kind in get_args(get_args(AnyWait)[0]):
        assert f'"kind": "{kind.model_fields["kind"].default}"' in text


@pytest.mark.parametrize("format", [1, 2])
def test_reading_a_batch_loses_nothing(format):
    batches = [write["batch"] for write in sample(format)[0] if isinstance(write["batch"], dict)]
    for position, batch in enumerate(batches, 1):
        read = Batch.decode(position, json.dumps(batch).encode())
        assert holds(json.loads(read.encode()), batch)


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
async def test_the_thread_opens_whole_and_goes_on(kind, format):
    @ai.tool(require_approval=True)
    async def refund(amount: float):
        return f"Refunded {amount}"

    writes, views = sample(format)
    agent = ai.Agent([refund, ai.Agent([refund]).as_tool("helper", "Helps.")])
    with fresh_store(kind) as backend:
        await replay(writes, store := open_store(backend.url))

        app = make_app(agent, ScriptedModel(["Paid."] * 2), store=store, name="frozen")
        http = client(app, "owner@shop")
        for path, frozen in views.items():
            assert holds((await http.get(path)).json(), frozen), path
        (waiting,) = views["/api/approvals"]["approvals"]
        decided = await http.post(f"/api/approvals/{waiting['id']}", json={"granted": True})
        assert decided.json()["output"] == "Refunded 5.0"
        assert (await http.get("/api/approvals")).json()["approvals"] == []
