"""Damages streams at random, and checks that a decoder either reads one or fails clearly.

For a long run: python -m tests.providers.fuzz SECONDS
"""

import json
import random
import sys
import time

from botocore.eventstream import EventStreamBuffer

import tests.conftest  # noqa: F401 (dummy keys and a region, when run as a script)
from sayso.conversation.draft import Draft
from sayso.errors import ModelError
from sayso.messages import ToolResult, user_message
from sayso.models import ModelRequest
from sayso.providers import get_model
from sayso.providers.failures import Rejection, Sent
from tests.support.needs import ROOT
from tests.support.provider_wires import MODELS, WRITERS, Step, cut_at, decode, frame

STEP = Step(["Hé", "llo"], ["So", " then"], calls=[("a", "f", ['{"x"', ":1}"]), ("b", "g", [])])
ODD = [
    *(None, True, 0, -1, 1.5, 2**70, float("inf"), float("nan")),
    *("", "x", "\ud83d", "\x00", "error", "{", [], [None], ["x"], [{}], {}, {"type": "x"}),
    json.loads("[" * 80 + "]" * 80),
]
BUILDERS = {w: get_model(m, base_url="http://127.0.0.1", api_key="k") for w, m in MODELS.items()}


def events_in(wire, body):
    if wire != "bedrock":
        lines = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
        return [("", "[DONE]" if b"[DONE]" in line else json.loads(line)) for line in lines]
    frames = EventStreamBuffer()
    frames.add_data(body)
    return [(each.headers[":event-type"], json.loads(each.payload)) for each in frames]


def samples(recorded):
    bodies = [(wire, b"".join(write(STEP))) for wire, write in WRITERS.items()]
    for path in sorted((ROOT.parent / "shared/streams").glob("*/*")) if recorded else ():
        if path.suffix in (".sse", ".bin"):
            bodies.append((path.parent.name, path.read_bytes()))
    parsed = [(wire, events_in(wire, body)) for wire, body in bodies]
    return [(wire, e if len(e) < 30 else e[:12] + e[-18:]) for wire, e in parsed]


def changed(value, chance):
    if not value or not isinstance(value, dict | list) or chance.random() < 0.12:
        return chance.choice(ODD)
    value = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.15:
        del value[key]
    else:
        value[key] = changed(value[key], chance)
    return value


def damaged(wire, events, chance):
    events = list(events)
    for _ in range(chance.randint(1, 3)):
        at, roll = chance.randrange(len(events)), chance.random()
        if roll < 0.7:
            events[at] = (events[at][0], changed(events[at][1], chance))
        elif roll < 0.85:
            del events[at]
        else:
            events.insert(at, chance.choice(events))
    if wire == "bedrock":
        body = bytearray().join(frame(kind, data) for kind, data in events)
    else:
        lines = (data if data == "[DONE]" else json.dumps(data) for _, data in events)
        body = bytearray("".join(f"data: {line}\n\n" for line in lines).encode())
    if chance.random() < 0.1:
        body[chance.randrange(len(body))] = chance.randrange(256)
    if chance.random() < 0.1:
        del body[chance.randrange(len(body)) :]
    return bytes(body)


def outcome(wire, chunks):
    draft = Draft()
    try:
        message = decode(wire, chunks, draft)
    except (ModelError, Rejection) as error:
        if isinstance(error, Rejection):
            error = error.explain(Sent({}, [], [], ""))
        error.message.encode()
        if kept := draft.remains("m", "interrupted"):
            kept.model_dump_json()
        return error.code
    finally:
        for event in draft.events:
            event.model_dump_json()
    done = {"result": ToolResult(status="ok")}
    parts = tuple(p.model_copy(update=done) if p.type == "tool-call" else p for p in message.parts)
    saved = message.model_validate_json(
        message.model_copy(update={"parts": parts}).model_dump_json()
    )
    # A step that can be stored but not sent again would leave its thread stuck.
    json.dumps(BUILDERS[wire].body(ModelRequest([user_message("Hi"), saved])), allow_nan=False)
    return message.text, [(call.name, call.args) for call in message.calls]


def try_seed(seed, pool):
    chance = random.Random(seed)
    wire, events = chance.choice(pool)
    body = damaged(wire, events, chance)
    pieces = cut_at(body, [chance.randint(0, len(body)) for _ in range(6)])
    assert outcome(wire, [body]) == outcome(wire, pieces), "the cutting changed the outcome"


if __name__ == "__main__":
    pool, finds = samples(recorded=True) + samples(recorded=False) * 5, {}
    end, seed = time.monotonic() + float(sys.argv[1]), 0
    while time.monotonic() < end:
        seed += 1
        try:
            try_seed(seed, pool)
        except Exception as error:
            finds.setdefault(" ".join(repr(error).split())[:130], seed)
    print(f"{seed:,} streams, {len(finds)} kinds of find")
    for find, first in finds.items():
        print(f"  seed {first}: {find}")
    sys.exit(bool(finds))
