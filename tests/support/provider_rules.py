"""What vendors require of a request. Each check raises Refused with the rule that was broken."""

import json
import re
import types
from collections import abc
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any, Literal, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

TYPES = {
    "chat": "openai.types.chat.completion_create_params:CompletionCreateParamsStreaming",
    "responses": "openai.types.responses.response_create_params:ResponseCreateParamsStreaming",
    "anthropic": "anthropic.types.message_create_params:MessageCreateParamsStreaming",
}


class Refused(Exception):
    pass


def need(condition, rule):
    if not condition:
        raise Refused(rule)


@cache
def _fields(kind):
    marked = get_type_hints(kind, include_extras=True)
    required = {name for name, hint in marked.items() if "Required" in str(get_origin(hint))}
    return get_type_hints(kind), required


def misfit(value, kind, at="body"):
    """Why `value` is not of an SDK's type, if it isn't. Unlike pydantic, it minds unknown keys."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (object, Any):
        return None
    if origin in (Union, types.UnionType):
        problems = [misfit(value, each, at) for each in arguments]
        return max(problems, key=lambda p: len(p.split()[0])) if all(problems) else None
    if origin is Literal:
        return None if value in arguments else f"{at} is not one of {arguments}"
    if is_typeddict(kind) and isinstance(value, dict):
        fields, required = _fields(kind)
        if odd := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{at} has or lacks {odd}"
        inner = (misfit(each, fields[name], f"{at}.{name}") for name, each in value.items())
    elif origin is dict and isinstance(value, dict):
        inner = (misfit(each, arguments[1], f"{at}.{name}") for name, each in value.items())
    elif origin not in (None, dict) and isinstance(value, list):
        inner = (misfit(each, arguments[0], f"{at}[{n}]") for n, each in enumerate(value))
    else:
        fits = type(value) is kind or (kind is float and type(value) is int)
        return None if fits else f"{at} is not a {kind}"
    return next(filter(None, inner), None)


@cache
def _converse_stream():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")


def check_types(format_, body):
    if format_ == "bedrock":
        from botocore.validate import ParamValidator

        report = ParamValidator().validate({**body, "modelId": "m"}, _converse_stream().input_shape)
        return need(not report.has_errors(), report.generate_report())
    if format_ == "chat":
        # Gateways add these to OpenAI's types.
        added = ("reasoning", "reasoning_details", "providerOptions")
        known = [{k: v for k, v in each.items() if k not in added} for each in body["messages"]]
        body = {k: v for k, v in body.items() if k not in added} | {"messages": known}
    if format_ == "anthropic":
        # The API takes it for older models, but the SDK no longer lists it.
        body = {name: value for name, value in body.items() if name != "temperature"}
    module, name = TYPES[format_].split(":")
    problem = misfit(body, getattr(import_module(module), name))
    return need(not problem, problem)


def _texts(content):
    return [content] if isinstance(content, str) else [p["text"] for p in content if "text" in p]


def read_chat(body):
    """Every format is read into (role, kind, first, second), in order."""
    for message in body["messages"]:
        role = message["role"]
        if role == "tool":
            yield "user", "result", message["tool_call_id"], message["content"]
            continue
        need(message.get("content") or message.get("tool_calls"), "a message is empty")
        for detail in message.get("reasoning_details", ()):
            need(message["reasoning"] == detail["text"], "reasoning differs from its details")
            yield role, "thought", detail["signature"], detail["text"]
        yield from ((role, "text", text, None) for text in _texts(message["content"] or []))
        for call in message.get("tool_calls", ()):
            need(isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments")
            yield role, "call", call["id"], call["function"]["name"]


def read_responses(body):
    need(body["store"] is False, "the response would be stored")
    tied = False
    for item, after in zip(body["input"], [*body["input"][1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            need(after.get("id"), "a reasoning item came without its required following item")
            tied = True
            yield "assistant", "thought", item["encrypted_content"], item["summary"][0]["text"]
            continue
        need(tied or "id" not in item, "an item came without its required reasoning item")
        if kind == "function_call":
            yield "assistant", "call", item["call_id"], item["name"]
        elif kind == "function_call_output":
            tied = False
            yield "user", "result", item["call_id"], item["output"]
        else:
            yield from ((item["role"], "text", text, None) for text in _texts(item["content"]))


def _blocks(body):
    roles = [turn["role"] for turn in body["messages"]]
    need(roles == [*["user", "assistant"] * (len(roles) // 2), "user"], "turns must alternate")
    need(all(turn["content"] for turn in body["messages"]), "a turn is empty")
    return [(turn["role"], block) for turn in body["messages"] for block in turn["content"]]


def _check_thinking(thinking, limit, is_forced, temperature):
    if thinking and thinking["type"] == "enabled":
        need(1024 <= thinking["budget_tokens"] < limit, "the budget must fit max_tokens")
        need(not is_forced and temperature is None, "thinking excludes these settings")


def read_anthropic(body):
    need(json.dumps(body).count('"cache_control"') <= 4, "too many cache marks")
    is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    _check_thinking(body.get("thinking"), body["max_tokens"], is_forced, body.get("temperature"))
    for role, block in _blocks(body):
        if block["type"] == "thinking":
            yield role, "thought", block["signature"], block["thinking"]
        elif block["type"] == "tool_use":
            need(body.get("tools"), "a history with calls needs tools")
            yield role, "call", block["id"], block["name"]
        elif block["type"] == "tool_result":
            yield role, "result", block["tool_use_id"], block["content"]
        elif block["type"] == "text":
            yield role, "text", block["text"], None


def read_bedrock(body):
    limits, tools = body.get("inferenceConfig", {}), body.get("toolConfig", {})
    thinking = body.get("additionalModelRequestFields", {}).get("thinking")
    is_forced = "toolChoice" in tools
    _check_thinking(thinking, limits.get("maxTokens", 0), is_forced, limits.get("temperature"))
    names = [block["document"]["name"] for _, block in _blocks(body) if "document" in block]
    need(len(set(names)) == len(names), "document names repeat")
    need(all(re.fullmatch(r"([\w()-] ?)+", n, re.A) for n in names), "a document's name is bad")
    for turn in body["messages"]:
        kinds = {kind for block in turn["content"] for kind in block}
        need("document" not in kinds or "text" in kinds, "a document needs text beside it")
    for role, block in _blocks(body):
        if thought := block.get("reasoningContent", {}).get("reasoningText"):
            yield role, "thought", thought.get("signature"), thought["text"]
        elif use := block.get("toolUse"):
            need(tools, "toolConfig must be defined when using toolUse")
            yield role, "call", use["toolUseId"], use["name"]
        elif result := block.get("toolResult"):
            yield role, "result", result["toolUseId"], "".join(_texts(result["content"]))
        elif "text" in block:
            yield role, "text", block["text"], None


READERS: dict[str, abc.Callable] = {
    "chat": read_chat,
    "responses": read_responses,
    "anthropic": read_anthropic,
    "bedrock": read_bedrock,
}


def check_pairing(entries):
    waiting, seen, answering = set(), set(), False
    for role, kind, first, second in entries:
        if kind == "result":
            need(first in waiting, f"result {first} has no call")
            need(second.strip(), "a result is empty")
            waiting.remove(first)
        else:
            need(not waiting or (role == "assistant" and not answering), "a call has no result")
        if kind == "call":
            need(first not in seen, f"call id {first} repeats")
            need(re.fullmatch(r"[\w-]{1,40}", first, re.A), f"call id {first} is bad")
            need(re.fullmatch(r"[\w-]{1,64}", second, re.A), f"tool name {second} is bad")
            waiting.add(first)
            seen.add(first)
        need(kind != "text" or first.strip(), "text is blank")
        answering = kind == "result"
    need(not waiting, "a call has no result")


def _speakers(format_, body):
    """Who has each turn: system, user, tool, assistant, or caller for an assistant that calls."""
    if format_ == "chat":
        return ["caller" if m.get("tool_calls") else m["role"] for m in body["messages"]]
    if format_ == "responses":
        return _speakers_of_items(body["input"])
    named = {"tool_use": "caller", "toolUse": "caller", "tool_result": "tool", "toolResult": "tool"}
    speakers = []
    for turn in body["messages"]:
        kinds = [named.get(block.get("type", next(iter(block)))) for block in turn["content"]]
        speakers.append(
            "caller" if "caller" in kinds else "tool" if "tool" in kinds else turn["role"]
        )
        if "tool" in kinds and any("text" in block for block in turn["content"]):
            speakers.append("user")
    return speakers


def _speakers_of_items(items):
    speakers = []
    for item in items:
        if item.get("type") == "function_call":
            if speakers[-1:] in (["assistant"], ["caller"]):
                speakers.pop()
            speakers.append("caller")
        elif item.get("type") == "function_call_output":
            speakers.append("tool")
        elif "role" in item:
            speakers.append(item["role"])
    return speakers


def check_order(format_, body):
    """Mistral's rules and those of Gemma's template, together."""
    may_follow = {
        "start": ("system", "user"),
        "system": ("user",),
        "user": ("assistant", "caller", "end"),
        "assistant": ("user",),
        "caller": ("tool",),
        "tool": ("tool", "assistant", "caller", "end"),
    }
    for before, after in pairwise(["start", *_speakers(format_, body), "end"]):
        need(after in may_follow[before], f"roles must alternate: {after} came after {before}")


def tool_schemas(body):
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools", ())
    for tool in (each.get("function") or each.get("toolSpec") or each for each in tools):
        schema = tool.get("parameters") or tool.get("input_schema")
        yield schema or tool.get("inputSchema", {}).get("json")


def check_schema(schema):
    """OpenAI's rules and Anthropic's, together."""
    need(
        schema.get("type") == "object" and "properties" in schema,
        "object schema missing properties",
    )
    need(
        not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "a union at a schema's top"
    )
    inside = [schema]
    while inside:
        each = inside.pop()
        if isinstance(each, dict) and each.get("type") == "array":
            need(isinstance(each.get("items"), dict), "array schema missing items")
        inside += each.values() if isinstance(each, dict) else each if type(each) is list else ()


def size_of(body):
    """What counts against a context: every string of the history and the instructions."""
    counted = ("text", "content", "output", "arguments", "instructions", "thinking")

    def size(value, name):
        if isinstance(value, dict) and name == "input":
            return len(json.dumps(value))
        if isinstance(value, dict):
            return sum(size(each, key) for key, each in value.items())
        if isinstance(value, list):
            return sum(size(each, "") for each in value)
        return len(value) if isinstance(value, str) and name in counted else 0

    return sum(
        size(body.get(name), name) for name in ("instructions", "system", "messages", "input")
    )


def check_aws_signature(request):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    sent = request.headers["authorization"]
    scope = r"Credential=testing/\d{8}/us-east-1/bedrock/aws4_request"
    found = re.fullmatch(rf"AWS4-HMAC-SHA256 {scope}, SignedHeaders=(\S+), Signature=(\w+)", sent)
    need(found, "the request is not signed for Bedrock")
    headers = {name: request.headers[name] for name in found[1].split(";")}
    again = AWSRequest("POST", f"http://{headers['host']}{request.path}", headers, request.body)
    again.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("testing", "testing"), "bedrock", "us-east-1")
    expected = signer.signature(
        signer.string_to_sign(again, signer.canonical_request(again)), again
    )
    need(found[2] == expected, "the AWS signature does not match")
