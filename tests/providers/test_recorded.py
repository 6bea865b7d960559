"""Streams recorded from real providers, under many cuttings."""

import json
import random

import pytest

from sayso.conversation.draft import Draft
from sayso.errors import ModelError
from sayso.messages import ToolResult, user_message
from sayso.models import ModelRequest
from sayso.providers import get_model
from sayso.providers.failures import Rejection
from tests.support import needs
from tests.support.model_server import ModelServer, Reply
from tests.support.provider_rules import check_types
from tests.support.provider_wires import MODELS, cut_at, decode, thought_of

FOUND = sorted((needs.ROOT.parent / "shared/streams").glob("*/*.json"))
STREAMS = [f"{path.parent.name}/{path.stem}" for path in FOUND] or ["chat/absent"]


def load(name):
    wire = name.partition("/")[0]
    body = needs.shared(f"streams/{name}.{'bin' if wire == 'bedrock' else 'sse'}").read_bytes()
    return wire, body, json.loads(needs.shared(f"streams/{name}.json").read_bytes())


def cuttings(wire, body):
    chance = random.Random(len(body))
    yield [body]
    for size in (1, 7, 1000):
        yield cut_at(body, range(size, len(body), size))
    for _ in range(5):
        yield cut_at(body, chance.sample(range(len(body)), 40))
    if wire != "bedrock":
        for line_end in (b"\r\n", b"\r"):
            other = b"\xef\xbb\xbf" + body.replace(b"\n", line_end)
            yield cut_at(other, range(2, len(other), 13))
        yield [body.rstrip()]


def failure_of(expected):
    is_cut = any(call["arguments"] is None for call in expected["tool_calls"])
    return expected.get("error") or expected.get("refusal") or (is_cut and "output limit")


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_its_expected_values_however_it_is_cut(name):
    wire, body, expected = load(name)
    for chunks in cuttings(wire, body):
        draft = Draft()
        if failure := failure_of(expected):
            with pytest.raises((ModelError, Rejection)) as caught:
                decode(wire, chunks, draft)
            assert failure in getattr(caught.value, "said", str(caught.value))
            kept = draft.remains("m", "interrupted")
            said = (kept.text, thought_of(kept), kept.calls) if kept else ("", "", [])
            assert said == (expected["text"], expected["reasoning"], [])
            continue
        message = decode(wire, chunks, draft)
        assert (message.text, thought_of(message)) == (expected["text"], expected["reasoning"])
        calls = [{"id": c.provider_id, "name": c.name, "arguments": c.args} for c in message.calls]
        assert calls == expected["tool_calls"]
        assert (
            message.usage.model_dump(include={"input_tokens", "output_tokens"}) == expected["usage"]
        )
        usual = "tool-calls" if calls else "stop"
        assert message.finish_reason == ("length" if expected["finish"] == "length" else usual)
        shown = "".join(e.content for e in draft.events if hasattr(e, "content"))
        assert shown == "".join(part.text for part in message.parts if hasattr(part, "text"))


@pytest.mark.parametrize("name", STREAMS)
async def test_a_stream_over_http_fails_clearly_or_goes_back_whole(name):
    wire, body, expected = load(name)
    draft, prompt = Draft(), user_message("Hi")
    with ModelServer(Reply([body])) as server:
        model = server.model(MODELS[wire])
        try:
            await model.generate(ModelRequest([prompt]), draft)
            step = draft.message(model.id)
        except ModelError as error:
            assert failure_of(expected)
            assert error.code in ("quota_spent", "refusal", "cut_call", "bad_model_output")
            return
    done = {"result": ToolResult(status="ok", output="Done")}
    parts = [p.model_copy(update=done) if p.type == "tool-call" else p for p in step.parts]
    stored = step.model_validate_json(
        step.model_copy(update={"parts": (*parts,)}).model_dump_json()
    )
    request = ModelRequest([prompt, stored, user_message("And now?")])

    sent = json.dumps(model.body(request))
    secrets = expected.get("signatures", []) + expected.get("encrypted_reasoning", [])
    places = [sent.index(json.dumps(secret)) for secret in secrets]
    assert places == sorted(places)
    assert all(tool in sent for tool in expected.get("hosted_tools", ()))
    # Chat servers add fields of their own, and the advisor is not in Anthropic's stable types.
    if (wire != "chat" or not expected["reasoning"]) and "advisor" not in name:
        check_types(wire, model.body(request))
    for other in MODELS.keys() - {wire}:
        elsewhere = get_model(MODELS[other], base_url="http://127.0.0.1", api_key="k").body(request)
        check_types(other, elsewhere)
        assert not any(secret in json.dumps(elsewhere) for secret in secrets)
