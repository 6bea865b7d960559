import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.conversation.draft import Draft
from sayso.errors import ModelError
from sayso.messages import Usage
from sayso.providers.decoding import SseSplitter
from tests.providers import fuzz
from tests.support import needs
from tests.support.model_server import DONE, chunk, sse
from tests.support.provider_wires import WRITERS, Step, cut_at, decode, event, frame, thought_of

AWKWARD = st.text('a \n\r"\\{}é😀\u2028\u2029\x85\x00', max_size=12)
PLACES = st.lists(st.integers(0, 3000), max_size=8)


def halves(text):
    """One delta for each UTF-16 unit, which splits every surrogate pair."""
    data = text.encode("utf-16-le")
    return [data[n : n + 2].decode("utf-16-le", "surrogatepass") for n in range(0, len(data), 2)]


@given(st.lists(st.sampled_from([b"data:", b"data: ", b"x", b":", b"\r", b"\n", b"\n\n"])), PLACES)
def test_the_splitter_agrees_with_a_plain_reading(tokens, places):
    body, expected, data = b"".join(tokens), [], []
    for line in re.split(rb"\r\n|\r|\n", body)[:-1]:
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif not line and data:
            expected.append(b"\n".join(data))
            data = []
    splitter = SseSplitter()
    pieces = cut_at(body, [place % (len(body) + 1) for place in places])
    assert [each for piece in pieces for each in splitter.split(piece)] == expected


@pytest.mark.parametrize("wire", WRITERS)
@settings(max_examples=30)
@given(
    AWKWARD, AWKWARD, st.lists(st.dictionaries(AWKWARD, AWKWARD, max_size=2), max_size=3), PLACES
)
def test_any_step_survives_any_cutting(wire, text, thought, arguments, places):
    written = [halves(json.dumps(each, ensure_ascii=False)) for each in arguments]
    calls = [(f"id{n}", "f", pieces) for n, pieces in enumerate(written)]
    body = b"".join(WRITERS[wire](Step(halves(text), halves(thought), calls=calls)))
    if wire != "bedrock":
        body = body.replace(rb"\u2028", "\u2028".encode()).replace(rb"\u0085", "\x85".encode())
    draft = Draft()
    message = decode(wire, cut_at(body, places), draft)
    assert (message.text, thought_of(message)) == (text, thought)
    assert [call.args for call in message.calls] == arguments
    assert "".join(getattr(each, "content", "") for each in draft.events) == thought + text


@pytest.mark.parametrize("wire", WRITERS)
def test_a_stream_that_ends_anywhere_is_whole_or_cut(wire):
    body = b"".join(WRITERS[wire](fuzz.STEP))
    outcomes = {str(fuzz.outcome(wire, [body[:end]])) for end in range(0, len(body), 3)}
    assert outcomes - {str(fuzz.outcome(wire, [body]))} == {"cut_stream"}


def test_damaged_streams_are_read_or_refused_cleanly():
    pool = fuzz.samples(recorded=False)
    for seed in range(1500):
        fuzz.try_seed(seed, pool)


def piece(index=None, id=None, name=None, arguments=None):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return chunk(tool_calls=[call])


A, B = '{"a":1}', '{"b":2}'
ONE, TWO, TWICE = [("f", A)], [("f", A), ("g", B)], [("f", A), ("f", B)]
DIALECTS = {
    "no index": ([(None, "x", "f", A[:3]), (None, None, None, A[3:]), (None, "y", "g", B)], TWO),
    "no index, mixed": ([(None, "x", "f"), (None, "y", "g", B), (None, "x", None, A)], TWO),
    "index from 1": ([(1, "x", "f", A), (2, "y", "g", B)], TWO),
    "mixed": ([(0, "x", "f"), (1, "y", "g"), (1, "", "", B), (0, "", "", A)], TWO),
    "always index 0": ([(0, "x", "f", A), (0, "y", "f", B)], TWICE),
    "one id for all": ([(0, "x", "f", A[:3]), (1, "x", "f", B), (0, "x", None, A[3:])], TWICE),
    "no ids": ([(0, "", "f", A), (1, "", "f", B)], TWICE),
    "no ids or index": ([(None, None, "f", A), (None, None, "f", B)], TWICE),
    "late id and name": ([(0, None, None, A[:3]), (0, "x", "f", A[3:])], ONE),
    "repeated id and name": ([(0, "x", "f", A[:3]), (0, "x", "f", A[3:]), (0, "x", "f", "")], ONE),
    "a new id each time": ([(0, "x", "f", A[:3]), (0, "y", None, A[3:])], ONE),
    "a new id and the name": ([(0, "x", "f", A[:3]), (0, "y", "f", A[3:])], ONE),
    "whole call repeated": ([(0, "x", "f", A[:3]), (0, None, None, A[3:]), (0, "x", "f", A)], ONE),
    "a new index each time": ([(0, "x", "f", A[:3]), (1, None, None, A[3:])], ONE),
    "empty object first": ([(0, "x", "f", "{}"), (0, None, None, A)], ONE),
    "an empty name": ([(0, "x", "f", ""), (0, None, "", A)], ONE),
    "an empty piece": ([(0, "x", "f", A), (1, "", "", "")], ONE),
    "an object": ([(0, "x", "f", {"a": 1})], ONE),
    "no arguments": ([(0, "x", "f", ""), (1, "y", "g"), (2, "z", "h", "null")], None),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_calls_are_joined_in_every_dialect(dialect):
    pieces, expected = DIALECTS[dialect]
    message = decode("chat", [*(piece(*each) for each in pieces), chunk("stop"), DONE])
    expected = expected or [(name, "{}") for name in "fgh"]
    assert [(c.name, c.args, c.result) for c in message.calls] == [
        (name, json.loads(arguments), None) for name, arguments in expected
    ]
    assert message.finish_reason == "tool-calls"


def test_bad_arguments_become_an_error_that_the_model_can_fix():
    [call] = decode("chat", [piece(0, "x", "f", '{"a": tru}'), chunk("tool_calls")]).calls
    assert call.result.status == "error"


def test_a_stray_surrogate_is_replaced():
    assert decode("chat", [chunk(content="a\ud83d"), chunk("stop", content="b")]).text == "a\ufffdb"


CALL = {"type": "function_call", "call_id": "x", "name": "f", "arguments": A}
ADDED = event("response.output_item.added", output_index=0, item={**CALL, "arguments": ""})
STARTED = event("content_block_start", index=0, content_block={"type": "tool_use", "name": "f"})
BEGUN = frame("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": {"name": "f"}}})


@pytest.mark.parametrize(
    ("wire", "chunks", "code"),
    [
        ("chat", [piece(0, "x", "f", A), chunk("length"), DONE], "cut_call"),
        ("chat", [piece(0, "x", "f", A[:3]), DONE], "cut_stream"),
        ("responses", [ADDED, event("response.incomplete", response={})], "cut_call"),
        ("responses", [ADDED, event("response.completed", response={})], "cut_stream"),
        ("anthropic", [STARTED, event("message_delta", delta={"stop_reason": "x"})], "cut_stream"),
        ("bedrock", [BEGUN, frame("messageStop", {"stopReason": "max_tokens"})], "cut_call"),
        ("bedrock", [BEGUN, frame("messageStop", {"stopReason": "tool_use"})], "cut_stream"),
    ],
)
def test_a_half_received_call_is_never_offered(wire, chunks, code):
    with pytest.raises(ModelError) as caught:
        decode(wire, chunks)
    assert caught.value.code == code


def test_responses_without_deltas_are_read_from_their_items():
    said = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
    items = [event("response.output_item.done", output_index=0, item=said)]
    for first in [], items:
        end = event("response.completed", response={"output": [said, CALL]})
        message = decode("responses", [*first, end])
        assert (message.text, [call.args for call in message.calls]) == ("Hi", [{"a": 1}])


def test_cached_tokens_count_as_input():
    counts = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    end = event("message_delta", delta={"stop_reason": "end_turn"}, usage={"input_tokens": None})
    first = decode("anthropic", [event("message_start", message={"usage": counts}), end])
    counts = {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 300}
    end = frame("messageStop", {"stopReason": "end_turn"})
    second = decode("bedrock", [end, frame("metadata", {"usage": counts})])
    expected = Usage(input_tokens=321, cached_tokens=20, cache_write_tokens=300)
    assert first.usage == second.usage == expected


def test_cache_writes_and_reasoning_are_counted_and_stored_unless_zero():
    def counts(read, written):
        details = {f"{read}_details": {"cache_write_tokens": 3}}
        return {read: 9, written: 5, f"{written}_details": {"reasoning_tokens": 2}, **details}

    chat = [chunk("stop"), sse({"usage": counts("prompt_tokens", "completion_tokens")})]
    end = event("response.completed", response={"usage": counts("input_tokens", "output_tokens")})
    total = decode("chat", chat).usage + decode("responses", [end]).usage
    assert total.model_dump().items() >= {("cache_write_tokens", 6), ("reasoning_tokens", 4)}
    assert Usage().model_dump() == {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0}


def test_responses_without_output_indexes():
    step = Step(thought=["Hm"], text=["One", " moment"], calls=[(n, "f", ["{", "}"]) for n in "ab"])
    stream = re.sub(rb'"output_index": \d, ', b"", b"".join(WRITERS["responses"](step)))
    message = decode("responses", [stream])
    assert (thought_of(message), message.text) == ("Hm", "One moment")
    assert [call.provider_id for call in message.calls] == ["a", "b"]


def test_llama_cpps_responses_stream():
    stream = needs.shared("inputs/models/llamacpp-responses.sse").read_bytes()
    [call] = decode("responses", [stream]).calls
    assert (call.name, call.args) == ("refund_order", {"order_id": "1001", "amount": 42.5})


def citing(wire, url, title):
    cited = {"url": url, "title": title}
    if wire == "chat":
        return chunk(annotations=[{"type": "url_citation", "url_citation": cited}])
    if wire == "responses":
        content = [{"type": "output_text", "annotations": [{"type": "url_citation", **cited}]}]
        item = {"type": "message", "content": content}
        return event("response.output_item.done", output_index=9, item=item)
    if wire == "anthropic":
        delta = {"type": "citations_delta", "citation": cited}
        return event("content_block_delta", index=0, delta=delta)
    citation = {"title": title, "location": {"web": {"url": url}}}
    return frame("contentBlockDelta", {"delta": {"citation": citation}})


@pytest.mark.parametrize("wire", WRITERS)
def test_citations_become_sources_once_each_and_only_web_pages_are_links(wire):
    cited = [("https://a.test/", "A"), ("https://a.test/", "Again"), ("javascript:x", "B")]
    start, *rest = WRITERS[wire](Step(text=["Hi"]))
    message = decode(wire, [start, *(citing(wire, *each) for each in cited), *rest])
    sources = [(part.url, part.title) for part in message.parts if part.type == "source"]
    assert (message.text, sources) == ("Hi", [("https://a.test/", "A"), (None, "B")])


def test_a_list_of_citations_keeps_its_numbers():
    urls = ["https://a.test/", "https://b.test/"]
    listed = sse({"citations": urls, "search_results": [{"url": urls[1], "title": "B"}]})
    message = decode("chat", [listed, listed, chunk("stop", content="So [2]")])
    assert [(part.index, part.title) for part in message.parts[1:]] == [(1, urls[0]), (2, "B")]
