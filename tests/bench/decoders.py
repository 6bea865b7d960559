"""Each decoder's CPU beside its vendor's SDK, on the same bytes.

    python -m tests.bench.decoders

Bytes arrive an event at a time, as they do from a model. An SDK is timed on its plain event
iterator, which builds no message. Sayso is timed on its events and the finished message.
"""

import gc
import json
import statistics
import sys
import time

import anthropic
import boto3
import httpx2
import openai
from botocore.awsrequest import AWSResponse

from sayso.conversation.draft import Draft
from tests.support.provider_wires import DECODERS, WRITERS, Step

ASKED = {"model": "m", "stream": True}
NOWHERE = "http://127.0.0.1"


def sdk_reader(wire):
    """A function that has the vendor's SDK read a response. No socket is opened."""
    body = []
    if wire == "bedrock":
        raw = type("Raw", (), {"stream": lambda self: iter(body)})()
        keys = {"aws_access_key_id": "k", "aws_secret_access_key": "k"}
        client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=NOWHERE, **keys)
        client.meta.events.register("before-send", lambda **_: AWSResponse(NOWHERE, 200, {}, raw))
    else:
        answer = httpx2.MockTransport(lambda _: httpx2.Response(200, content=iter(body)))
        vendor = anthropic.Anthropic if wire == "anthropic" else openai.OpenAI
        client = vendor(api_key="k", base_url=NOWHERE, http_client=httpx2.Client(transport=answer))
    open_stream = {
        "chat": lambda: client.chat.completions.create(messages=[], **ASKED),
        "responses": lambda: client.responses.create(input="", **ASKED),
        "anthropic": lambda: client.messages.create(messages=[], max_tokens=1, **ASKED),
        "bedrock": lambda: client.converse_stream(modelId="m")["stream"],
    }[wire]

    def read(chunks):
        body[:] = chunks
        assert sum(1 for _ in open_stream()) >= len(chunks)

    return read


def compare(*entries, events):
    """Each (read, chunks) pair's microseconds an event, as a median of alternating rounds.

    A short stream is read again until it has had as many events as a long one, so that both meet
    the same noise.
    """
    # The SDKs and the samples are not in a real process, so the collector shouldn't visit them.
    gc.collect()
    gc.freeze()
    times = [[] for _ in entries]
    for _ in range(5):
        for (read, chunks), taken in zip(entries, times, strict=True):
            repeats = max(1, round(events / len(chunks)))
            began = time.process_time()
            for _ in range(repeats):
                read(chunks)
            taken.append((time.process_time() - began) / (repeats * len(chunks)) * 1e6)
    return [statistics.median(taken) for taken in times]


def words(wire, count):
    return list(WRITERS[wire](Step(text=[f" w{n}" for n in range(count)])))


def arguments(wire, size):
    written = json.dumps({"text": "x" * size})
    pieces = [written[n : n + 10] for n in range(0, len(written), 10)]
    return list(WRITERS[wire](Step(calls=[("a", "f", pieces)])))


def measure(wire):
    def ours(chunks):
        draft, told = Draft(), 0
        decoder = DECODERS[wire](draft)
        for chunk in chunks:
            decoder.feed(chunk)
            told += len(draft.events[told:])
        decoder.close()
        draft.message("m")

    sample = words(wire, 1000)
    mine, theirs = compare((ours, sample), (sdk_reader(wire), sample), events=10_000)
    lengths = compare((ours, sample), (ours, words(wire, 100_000)), events=100_000)
    sizes = compare(*((ours, arguments(wire, n)) for n in (10_000, 1_000_000)), events=100_000)
    return mine, theirs, mine / theirs, lengths[1] / lengths[0], sizes[1] / sizes[0]


if __name__ == "__main__":
    titles = ("µs a token", "SDK's µs", "of the SDK", "100k ÷ 1k", "1 MB ÷ 10 KB")
    print(f"{'':10}" + "".join(f"{title:>14}" for title in titles))
    missed = False
    for wire in WRITERS:
        figures = measure(wire)
        print(f"{wire:10}" + "".join(f"{figure:14.2f}" for figure in figures), flush=True)
        missed |= figures[2] > (1 if wire == "bedrock" else 0.5) or max(figures[3:]) > 1.5
    sys.exit(missed)
