"""A model server for every wire format. It keeps no state: it obeys a request's last order."""

import asyncio
import json
import re
import time
from uuid import uuid4

from starlette.requests import Request

from tests.support.model_server import chunk, ending
from tests.support.provider_wires import WRITERS, Step

#: The last word of every answer, by which a client knows that it has had the whole.
LAST_WORD = "Done."
FIRST_WORD = "Well. "
_WIRES = {"completions": "chat", "messages": "anthropic", "converse-stream": "bedrock"}


def order(verb, size=1):
    return f"@@{verb} {size}@@"


def _calls(tool, count=1, then="@@say 20@@", **arguments):
    written = json.dumps({**arguments, "task" if tool == "helper" else "then": then})
    pieces = [written[at : at + 20] for at in range(0, len(written), 20)]
    return Step(calls=[(f"call_{uuid4().hex}", tool, pieces) for _ in range(count)])


STEPS = {
    "say": lambda n: Step(text=[*(f"w{at} " for at in range(n - 1)), LAST_WORD]),
    "paste": lambda n: Step(text=["word " * n, LAST_WORD]),
    "write": lambda n: _calls("fetch", note="x" * n),
    "fetch": lambda n: _calls("fetch", rows=n),
    "calls": lambda n: _calls("fetch", n),
    "steps": lambda n: _calls("fetch", then=order("steps" if n > 2 else "say", n - 1)),
    "emit": lambda n: _calls("report", events=n),
    "ask": lambda n: _calls("refund", n),
    "ask-for": lambda n: _calls("refund", rows=n),
    "lapse": lambda n: _calls("offer", n),
    "build": lambda n: _calls("build", n),
    "nap": lambda n: _calls("nap", n),
    "stamp": lambda n: _calls("stamp", then=order("think", n)),
    "grant": lambda n: _calls("credit", then=order("spend", n)),
    "spend": lambda n: _calls("credit", n),
    "deep": lambda n: _calls("helper", then=order("deep", n - 1) if n > 1 else order("leaf")),
    "wide": lambda n: _calls("helper", n, then=order("leaf")),
    "leaf": lambda n: _calls("refund", then=order("relay")),
    # A sub-agent's answer is the last order that its parent sees, so the parent answers too.
    "relay": lambda n: Step(text=[order("relay"), LAST_WORD]),
}


async def _events(wire, verb, size):
    if verb == "tick":  # For five seconds, `size` tokens a second, each the time of its writing.
        for _ in range(5 * size):
            await asyncio.sleep(1 / size)
            yield chunk(content=f"<{time.monotonic_ns()}>")
        yield chunk(content=LAST_WORD) + ending("stop")
    elif verb == "think":  # `size` milliseconds before the first word, and as long after it.
        for event in (chunk(content=FIRST_WORD), chunk(content=LAST_WORD) + ending("stop")):
            await asyncio.sleep(size / 1000)
            yield event
    elif verb == "stall":
        yield b"".join(list(WRITERS[wire](STEPS["say"](size)))[:-1])
        await asyncio.sleep(60)
    else:
        for event in WRITERS[wire](STEPS[verb](size)):
            yield event


async def app(scope, receive, send):
    body = await Request(scope, receive).body()
    verb, size = re.findall(rb"@@([a-z-]+) (\d+)@@", body)[-1]
    wire = _WIRES.get(scope["path"].rpartition("/")[2], "responses")
    kind = b"application/vnd.amazon.eventstream" if wire == "bedrock" else b"text/event-stream"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
    async for event in _events(wire, verb.decode(), int(size)):
        await send({"type": "http.response.body", "body": event, "more_body": True})
    await send({"type": "http.response.body"})
