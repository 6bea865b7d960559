"""Each row and example of the wire format's reference."""

import asyncio
import json

import pytest
from pydantic import ValidationError

import sayso as ai
from sayso import events as e
from sayso.errors import ModelError, SaysoError
from sayso.messages import Message, SourcePart, TextPart
from sayso.protocols import vercel as v
from sayso.protocols.openai import OpenAIProtocolHandler

CITED = {"citation": {"index": 1}}
CALL = {"tool_call_id": "tool-1", "tool_name": "weather"}
DOCUMENT = (
    '{"type":"source-document","sourceId":"doc-1","mediaType":"file","title":"Guide",'
    '"providerMetadata":{"citation":{"index":1}}}'
)
INPUT = (
    '{"type":"tool-input-available","toolCallId":"tool-1","toolName":"weather",'
    '"input":{"city":"London"}}'
)

#: A part's JSON, the part, and the event that becomes it alone.
ROWS = [
    (
        '{"type":"start","messageId":"msg-123"}',
        v.MessageStartPart(message_id="msg-123"),
        e.MessageStartEvent(message_id="msg-123"),
    ),
    (
        '{"type":"finish","finishReason":"stop"}',
        v.FinishPart(finish_reason="stop"),
        e.MessageEndEvent(),
    ),
    ("[DONE]", v.DonePart(), e.StreamEndEvent()),
    ('{"type":"text-start","id":"text-456"}', v.TextStartPart(id="text-456"), None),
    (
        '{"type":"text-delta","id":"text-456","delta":"Hello"}',
        v.TextDeltaPart(id="text-456", delta="Hello"),
        None,
    ),
    ('{"type":"text-end","id":"text-456"}', v.TextEndPart(id="text-456"), None),
    ('{"type":"reasoning-start","id":"reason-789"}', v.ReasoningStartPart(id="reason-789"), None),
    (
        '{"type":"reasoning-delta","id":"reason-789","delta":"Let me think..."}',
        v.ReasoningDeltaPart(id="reason-789", delta="Let me think..."),
        None,
    ),
    ('{"type":"reasoning-end","id":"reason-789"}', v.ReasoningEndPart(id="reason-789"), None),
    (
        '{"type":"tool-input-start","toolCallId":"tool-1","toolName":"weather"}',
        v.ToolInputStartPart(**CALL),
        e.ToolCallStartEvent(**CALL),
    ),
    (
        r'{"type":"tool-input-delta","toolCallId":"tool-1","inputTextDelta":"{\"city\":\"Lon"}',
        v.ToolInputDeltaPart(tool_call_id="tool-1", input_text_delta='{"city":"Lon'),
        e.ToolInputDeltaEvent(tool_call_id="tool-1", delta='{"city":"Lon'),
    ),
    (
        INPUT,
        v.ToolInputAvailablePart(**CALL, input={"city": "London"}),
        e.ToolInputCompleteEvent(**CALL, tool_input={"city": "London"}),
    ),
    (
        '{"type":"tool-output-available","toolCallId":"tool-1","output":{"temp":"15C"}}',
        v.ToolOutputAvailablePart(tool_call_id="tool-1", output={"temp": "15C"}),
        e.ToolOutputEvent(tool_call_id="tool-1", tool_output={"temp": "15C"}),
    ),
    (
        '{"type":"source-url","sourceId":"url-1","url":"https://..."}',
        v.SourceUrlPart(source_id="url-1", url="https://..."),
        None,
    ),
    (
        DOCUMENT,
        v.SourceDocumentPart(
            source_id="doc-1", media_type="file", title="Guide", provider_metadata=CITED
        ),
        e.SourceEvent(source_id="doc-1", title="Guide", index=1),
    ),
    (
        '{"type":"file","url":"...","mediaType":"image/png"}',
        v.FilePart(url="...", media_type="image/png"),
        e.FileEvent(url="...", media_type="image/png"),
    ),
    ('{"type":"start-step"}', v.StartStepPart(), e.StepStartEvent()),
    ('{"type":"finish-step"}', v.FinishStepPart(), e.StepEndEvent()),
    (
        '{"type":"error","errorText":"API timeout"}',
        v.ErrorPart(error_text="API timeout"),
        e.ErrorEvent(error_message="API timeout"),
    ),
    ('{"type":"abort","reason":"..."}', v.AbortPart(reason="..."), None),
    ('{"type":"abort"}', v.AbortPart(), e.AbortEvent()),
    (
        '{"type":"data-suggestions","data":{"suggestions":["..."]}}',
        v.DataPart(type="data-suggestions", data={"suggestions": ["..."]}),
        e.SuggestionEvent(suggestions=["..."]),
    ),
    (
        '{"type":"data-weather","data":null}',
        v.DataPart(type="data-weather", data=None),
        e.DataEvent(data_type="weather", data=None),
    ),
]


async def stream(*items):
    for item in items:
        if isinstance(item, BaseException):
            raise item
        yield item


async def parts(*events):
    return [part async for part in v.VercelProtocolHandler().handle_stream(stream(*events))]


async def lines(handler, *events):
    return [line.removeprefix("data: ").strip() async for line in handler.sse(stream(*events))]


def text(content):
    return e.TextChunkEvent(content=content)


@pytest.mark.parametrize(("wire", "part", "event"), ROWS, ids=[row[0][:32] for row in ROWS])
async def test_a_part(wire, part, event):
    assert v.format_sse(part) == f"data: {wire}\n\n"
    if wire != "[DONE]":
        dumped = part.model_dump(exclude_none=True, by_alias=True)
        assert dumped == {k: value for k, value in json.loads(wire).items() if value is not None}
    if event:
        assert await parts(event) == [part]


def test_a_data_parts_type_and_a_starts_id_are_checked():
    with pytest.raises(ValidationError):
        v.DataPart(type="suggestions", data={})
    with pytest.raises(ValidationError):
        e.MessageStartEvent()


async def test_blocks_open_once_and_close_in_turn():
    think = e.ReasoningChunkEvent(content="Hm")
    assert await parts(think, think, text("a"), text("b"), think, e.MessageEndEvent()) == [
        v.ReasoningStartPart(id="reasoning-1"),
        *[v.ReasoningDeltaPart(id="reasoning-1", delta="Hm")] * 2,
        v.ReasoningEndPart(id="reasoning-1"),
        v.TextStartPart(id="text-2"),
        *(v.TextDeltaPart(id="text-2", delta=delta) for delta in "ab"),
        v.TextEndPart(id="text-2"),
        v.ReasoningStartPart(id="reasoning-3"),
        v.ReasoningDeltaPart(id="reasoning-3", delta="Hm"),
        v.ReasoningEndPart(id="reasoning-3"),
        v.FinishPart(finish_reason="stop"),
    ]


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ({"result": {"temp": "15C"}, "origin": {}, "error": False}, {"output": {"temp": "15C"}}),
        ({"result": "No such city", "origin": {}, "error": True}, {"error_text": "No such city"}),
        ({"result": None, "origin": {}, "error": "Timed out"}, {"error_text": "Timed out"}),
        ({"result": 1, "error": None}, {"output": {"result": 1, "error": None}}),
    ],
)
async def test_a_results_envelope_is_unwrapped(output, shown):
    [part] = await parts(e.ToolOutputEvent(tool_call_id="c", tool_output=output))
    assert part.model_dump(exclude={"type", "tool_call_id"}) == shown


async def test_the_whole_example():
    told = (e.MessageStartEvent(message_id="msg-abc123"), text("Hello"), e.MessageEndEvent())
    written = [line async for line in v.VercelProtocolHandler().sse(stream(*told))]
    assert "".join(written) == (
        'data: {"type":"start","messageId":"msg-abc123"}\n\n'
        'data: {"type":"text-start","id":"text-1"}\n\n'
        'data: {"type":"text-delta","id":"text-1","delta":"Hello"}\n\n'
        'data: {"type":"text-end","id":"text-1"}\n\n'
        'data: {"type":"finish","finishReason":"stop"}\n\n'
        "data: [DONE]\n\n"
    )


@pytest.mark.parametrize("kind", [e.TextChunkEvent, e.ReasoningChunkEvent])
@pytest.mark.parametrize("error", [(), (ModelError("API timeout"),), (KeyError("secret"),)])
async def test_an_interrupted_stream_closes_its_block(kind, error):
    *written, done = await lines(v.VercelProtocolHandler(), kind(content="a"), *error)
    endings = [json.loads(line)["type"].rpartition("-")[2] for line in written]
    assert (endings, done) == (["start", "delta", "end", *["error"] * len(error)], "[DONE]")
    assert "secret" not in str(written)


async def test_a_cancelled_stream_closes_its_block_and_stays_cancelled():
    written = []
    with pytest.raises(asyncio.CancelledError):
        async for line in v.VercelProtocolHandler().sse(
            stream(text("a"), asyncio.CancelledError())
        ):
            written.append(line)
    assert "text-end" in written[-1]


def test_text_is_not_escaped_but_for_what_breaks_a_line():
    line = v.format_sse({"delta": "é😀\n\u2028\u2029\u0085\ud800"})
    assert line == 'data: {"delta":"é😀\\n\\u2028\\u2029\\u0085\ufffd"}\n\n'


def test_the_history_format():
    said = (TextPart(text="Hello!"), SourcePart(source_id="doc-1", title="Guide", index=1))
    facts = {"finish_reason": "stop", "duration_ms": 1250, "created_at": 0}
    reply = Message(id="msg-123", role="assistant", parts=said, **facts)
    [message] = v.from_chat_messages([ai.system_message("Secret"), reply])
    assert message == {
        "id": "msg-123",
        "role": "assistant",
        "parts": [
            {"type": "step-start"},
            {"type": "text", "text": "Hello!", "state": "done"},
            json.loads(DOCUMENT),
        ],
        "finish_reason": "stop",
        "tool_calls": [],
        "processing_time_ms": 1250,
        "has_errors": False,
        "feedbacks": [],
        "created_at": "1970-01-01T00:00:00.000+00:00",
        "usage": {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0},
    }


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("stop", "stop"), ("length", "length"), ("content-filter", "content_filter")],
)
async def test_openai_chunks(ours, theirs):
    served = e.ToolInputCompleteEvent(**CALL, tool_input={})
    told = (text("Hel"), served, text("lo"), e.MessageEndEvent(finish_reason=ours))
    *written, done = await lines(OpenAIProtocolHandler("desk"), *told)
    chunks = [json.loads(line) for line in written]
    assert {(c["object"], c["model"]) for c in chunks} == {("chat.completion.chunk", "desk")}
    deltas = [{"role": "assistant"}, {"content": "Hel"}, {"content": "lo"}, {}]
    assert [chunk["choices"][0]["delta"] for chunk in chunks] == deltas
    assert (chunks[-1]["choices"][0]["finish_reason"], done) == (theirs, "[DONE]")
    handled = [chunk async for chunk in OpenAIProtocolHandler().handle_stream(stream(*told))]
    assert [c["choices"] for c in handled] == [c["choices"] for c in chunks]


async def test_an_openai_reply_that_fails_has_no_finish_reason():
    *_, error, done = await lines(OpenAIProtocolHandler(), text("a"), ModelError("Down"))
    said = {"message": "Down", "code": "model_failed", "type": "server_error", "param": None}
    assert (json.loads(error), done) == ({"error": said}, "[DONE]")
    with pytest.raises(SaysoError, match="before the reply was finished"):
        OpenAIProtocolHandler().completion([text("a")])


def test_an_openai_client_is_told_what_the_model_was_not_sent():
    notice = e.DataEvent(data_type="notice", data={"code": "trimmed", "message": "Too long."})
    [choice] = OpenAIProtocolHandler().completion([notice, e.MessageEndEvent()])["choices"]
    assert choice["message"]["notices"] == ["Too long."]
