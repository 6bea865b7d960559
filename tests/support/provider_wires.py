"""One model step written in each vendor's stream format, and read back by Sayso's decoders."""

import json
import struct
from dataclasses import dataclass, field
from itertools import pairwise
from zlib import crc32

from sayso.conversation.draft import Draft
from sayso.providers.anthropic import AnthropicDecoder
from sayso.providers.bedrock_decoder import BedrockDecoder
from sayso.providers.chat_decoder import ChatDecoder
from sayso.providers.responses_decoder import ResponsesDecoder
from tests.support.model_server import chunk, ending


@dataclass
class Step:
    """Text, thought and each call's arguments are lists of deltas."""

    text: list = field(default_factory=list)
    thought: list = field(default_factory=list)
    signature: str = "c2lnbmVk"
    #: (id, name, deltas)
    calls: list = field(default_factory=list)


def event(kind, **fields):
    data = json.dumps({"type": kind, **fields}).encode()
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), data)


def frame(kind, payload, message_type="event"):
    named = {":message-type": message_type, f":{message_type}-type": kind}
    named[":content-type"] = "application/json"
    headers = b"".join(
        struct.pack(f"!B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in named.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack("!I", crc32(prelude)) + headers + body
    return message + struct.pack("!I", crc32(message))


def chat(step):
    yield chunk(role="assistant", content="")
    detail = {"type": "reasoning.text", "index": 0}
    for piece in step.thought:
        yield chunk(reasoning=piece, reasoning_details=[{**detail, "text": piece}])
    if step.thought:
        yield chunk(reasoning_details=[{**detail, "signature": step.signature}])
    for piece in step.text:
        yield chunk(content=piece)
    for index, (call_id, name, pieces) in enumerate(step.calls):
        start = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk(tool_calls=[{"index": index, **start}])
        for piece in pieces:
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield ending("tool_calls" if step.calls else "stop")


def responses(step):
    items = []
    if step.thought:
        summary = [{"type": "summary_text", "text": "".join(step.thought)}]
        whole = {"summary": summary, "encrypted_content": step.signature}
        start = {"type": "reasoning", "id": f"rs_{step.signature[:20]}", "summary": []}
        items.append((start, whole, "reasoning_summary_text", step.thought))
    if step.text:
        content = [{"type": "output_text", "text": "".join(step.text), "annotations": []}]
        start = {"type": "message", "id": f"msg_{step.signature[:20]}", "role": "assistant"}
        items.append(({**start, "content": []}, {"content": content}, "output_text", step.text))
    for call_id, name, pieces in step.calls:
        start = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name}
        whole = {"arguments": "".join(pieces)}
        items.append(({**start, "arguments": ""}, whole, "function_call_arguments", pieces))
    yield event("response.created", response={"id": "resp_1", "output": []})
    for index, (start, whole, kind, pieces) in enumerate(items):
        yield event("response.output_item.added", output_index=index, item=start)
        at = {"output_index": index, "item_id": start["id"], "content_index": 0}
        for number, piece in enumerate(pieces):
            yield event(f"response.{kind}.delta", **at, sequence_number=number, delta=piece)
        yield event("response.output_item.done", output_index=index, item=start | whole)
    done = {"id": "resp_1", "status": "completed", "output": [s | w for s, w, _, _ in items]}
    usage = {"input_tokens": 9, "output_tokens": 5}
    yield event("response.completed", response={**done, "usage": usage})


def anthropic(step):
    blocks = []
    if step.thought:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in step.thought]
        deltas.append({"type": "signature_delta", "signature": step.signature})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if step.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in step.text]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, pieces in step.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    usage = {"input_tokens": 9, "output_tokens": 1}
    yield event("message_start", message={"role": "assistant", "content": [], "usage": usage})
    for index, (start, deltas) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    reason = "tool_use" if step.calls else "end_turn"
    yield event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 5})
    yield event("message_stop")


def bedrock(step):
    blocks = []
    if step.thought:
        thoughts = [*({"text": piece} for piece in step.thought), {"signature": step.signature}]
        blocks.append((None, [{"reasoningContent": each} for each in thoughts]))
    if step.text:
        blocks.append((None, [{"text": piece} for piece in step.text]))
    for call_id, name, pieces in step.calls:
        start = {"toolUse": {"toolUseId": call_id, "name": name}}
        blocks.append((start, [{"toolUse": {"input": piece}} for piece in pieces]))
    yield frame("messageStart", {"role": "assistant"})
    for index, (start, deltas) in enumerate(blocks):
        if start:
            yield frame("contentBlockStart", {"contentBlockIndex": index, "start": start})
        for delta in deltas:
            yield frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})
        yield frame("contentBlockStop", {"contentBlockIndex": index})
    yield frame("messageStop", {"stopReason": "tool_use" if step.calls else "end_turn"})
    yield frame("metadata", {"usage": {"inputTokens": 9, "outputTokens": 5, "totalTokens": 14}})


WRITERS = {"chat": chat, "responses": responses, "anthropic": anthropic, "bedrock": bedrock}
DECODERS = {
    "chat": ChatDecoder,
    "responses": ResponsesDecoder,
    "anthropic": AnthropicDecoder,
    "bedrock": BedrockDecoder,
}
MODELS = {
    "chat": "openai-compatible:m",
    "responses": "openai:gpt-5",
    "anthropic": "anthropic:claude-haiku-4-5",
    "bedrock": "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0",
}


def decode(wire, chunks, draft=None):
    draft = draft or Draft()
    decoder = DECODERS[wire](draft)
    for each in chunks:
        decoder.feed(each)
    decoder.close()
    return draft.message(MODELS[wire])


def cut_at(data, places):
    edges = [0, *sorted(places), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def thought_of(message):
    return "".join(part.text for part in message.parts if part.type == "reasoning")
