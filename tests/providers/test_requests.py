import json
import re
from itertools import product
from typing import Any

import pytest
from pydantic import BaseModel, Field

from sayso.conversation.draft import Draft
from sayso.errors import AttachmentRejectedError, ModelError
from sayso.messages import (
    DataPart,
    FilePart,
    Message,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResult,
    assistant_message,
    system_message,
    user_message,
)
from sayso.models import ModelRequest, ModelSettings, ToolSpec
from sayso.providers import get_model
from tests.support.model_server import ModelServer, Reply, chunk, fails
from tests.support.provider_rules import READERS, Refused, check_order, check_pairing, check_types
from tests.support.provider_wires import MODELS, WRITERS, Step, decode, frame

TOOLS = [ToolSpec("refund", "", {"type": "object", "properties": {}})]
HI = user_message("Hi")
PNG = FilePart(url="data:image/png;base64,UE5H", media_type="IMAGE/PNG")
PDF = FilePart(url="data:;base64,UERG", media_type="application/pdf", filename="reçu  (1).pdf")
every_wire = pytest.mark.parametrize("wire", MODELS)


def build(name, messages=(HI,), tools=(), schema=None, instructions=None, **settings):
    model = get_model(MODELS.get(name, name), base_url="http://127.0.0.1", api_key="k")
    return model.body(
        ModelRequest(messages, instructions, tools, ModelSettings(**settings), schema)
    )


def checked(wire, *arguments, **options):
    body = build(wire, *arguments, **options)
    check_types(wire, body)
    check_pairing(READERS[wire](body))
    check_order(wire, body)
    return body


def step(*parts, model="other:m"):
    return Message(role="assistant", parts=parts, model=model)


def call(id="call_1", name="refund", status="ok", output="", **fields):
    result = ToolResult(status=status, output=output)
    return ToolCallPart(id=id, name=name, args={}, result=result, **fields)


def settled(message):
    done = {"result": ToolResult(status="ok")}
    parts = [p.model_copy(update=done) if p.type == "tool-call" else p for p in message.parts]
    return message.model_copy(update={"parts": tuple(parts)})


def test_the_strict_checks_refuse_what_vendors_refuse():
    body = build("anthropic", [HI, step(call())])
    with pytest.raises(Refused, match="has or lacks"):
        check_types("anthropic", {**body, "max_token": 1})
    body["messages"][2]["content"][0]["tool_use_id"] = "other"
    with pytest.raises(Refused, match="has no call"):
        check_pairing(READERS["anthropic"](body))


@every_wire
@pytest.mark.parametrize("tools", [TOOLS, ()])
def test_an_untidy_history_makes_a_valid_request(wire, tools):
    foreign = {"signature": "private"}
    history = [
        assistant_message("Welcome"),
        system_message("Be brief"),
        HI,
        user_message(" "),
        step(ReasoningPart(text="private"), model=MODELS[wire]),
        step(TextPart(text="\n"), DataPart(name="d", data="private")),
        user_message("Again"),
        step(
            ReasoningPart(text="private", state=foreign),
            call("a/b " * 30, "made up.name", "error", state=foreign, provider_id="private"),
            FilePart(url="https://a.test/private", media_type="image/png"),
            call(status="denied", output="No"),
        ),
        Message(role="note", parts=(TextPart(text="A note"),)),
        assistant_message("Cut sho"),
    ]
    sent = json.dumps(checked(wire, history, tools, instructions="Help"))
    assert "private" not in sent
    assert all(text in sent for text in ("Help", "Be brief", "Welcome", "Again", "A note"))


@every_wire
def test_every_short_history_has_its_turns_in_order_and_keeps_its_words(wire):
    kinds = (
        lambda words: user_message(words),
        lambda words: Message(role="note", parts=(TextPart(text=words),)),
        lambda words: system_message(words),
        lambda words: assistant_message(words),
        lambda words: step(call(id=words, output=words)),
        lambda words: step(TextPart(text="a"), call(id=words[::-1]), TextPart(text=words)),
        lambda words: step(ReasoningPart(text="Hm"), TextPart(text=" "), model=MODELS[wire]),
    )
    model = get_model(MODELS[wire], base_url="http://127.0.0.1", api_key="k")
    for chosen in product(kinds, repeat=3):
        body = model.body(ModelRequest([kind(f"said{n}") for n, kind in enumerate(chosen)]))
        check_order(wire, body)
        check_pairing(READERS[wire](body))
        lost = [n for n, kind in enumerate(chosen) if f"said{n}" not in str(body)]
        assert lost == [n for n, kind in enumerate(chosen) if kind is kinds[-1]]


@pytest.mark.parametrize("roles", ["user user", "assistant user", "user system", "user assistant"])
def test_the_strict_order_refuses_what_templates_refuse(roles):
    with pytest.raises(Refused, match="must alternate"):
        check_order("chat", {"messages": [{"role": role} for role in roles.split()]})


@every_wire
@pytest.mark.parametrize("choice", ["auto", "none", "required", "refund"])
@pytest.mark.parametrize("effort", [None, "none", "minimal", "high"])
def test_common_settings_are_valid_together(wire, choice, effort):
    options = {"temperature": 0.25, "max_output_tokens": 3001, "reasoning_effort": effort}
    sent = json.dumps(checked(wire, tools=TOOLS, tool_choice=choice, **options))
    assert "3001" in sent
    assert ("0.25" in sent) != ("budget_tokens" in sent)
    assert (sent.count('"refund"') == 2) == (choice == "refund")


@every_wire
def test_images_and_pdfs_go_in(wire):
    sent = json.dumps(checked(wire, [user_message(PNG, PDF, PDF)]))
    assert (sent.count("UE5H"), sent.count("UERG")) == (1, 2)


@every_wire
@pytest.mark.parametrize("kind", ["image/png", "application/pdf", "text/plain", "video/mp4"])
def test_a_link_is_passed_on_or_refused(wire, kind):
    prompt = user_message(FilePart(url="https://a.test/f", media_type=kind))
    refusing = {"image/png": ["bedrock"], "application/pdf": ["bedrock", "chat"]}.get(kind, MODELS)
    if wire in refusing:
        with pytest.raises(AttachmentRejectedError):
            build(wire, [prompt])
    else:
        assert '"https://a.test/f"' in json.dumps(checked(wire, [prompt]))


class Line(BaseModel):
    minimum: int = Field(ge=1)


class Receipt(BaseModel):
    lines: list[Line]
    note: str | None = None


class Tree(BaseModel):
    children: list["Tree"]


class Loose(BaseModel):
    totals: dict[str, Any]


@every_wire
@pytest.mark.parametrize("output", [Receipt, Tree, Loose])
def test_an_output_schema_reaches_the_model(wire, output):
    sent = json.dumps(checked(wire, schema=output.model_json_schema()))
    assert next(iter(output.model_fields)) in sent
    assert ("json_schema" in sent) == (output is Receipt or wire in ("chat", "responses"))


def test_claude_gets_a_schema_in_the_keywords_that_it_enforces():
    body = build("anthropic", schema=Receipt.model_json_schema())
    line = body["output_config"]["format"]["schema"]["properties"]["lines"]["items"]
    assert line["additionalProperties"] is False
    number = {"type": "integer", "title": "Minimum", "description": '{"minimum":1}'}
    assert line["properties"] == {"minimum": number}


def test_extra_merges_joins_and_removes():
    extra = {"reasoning": {"summary": "auto"}, "tools": [{"type": "web_search"}], "include": None}
    body = checked("responses", tools=TOOLS, reasoning_effort="low", extra=extra)
    assert body["reasoning"] == {"effort": "low", "summary": "auto"}
    assert [tool["type"] for tool in body["tools"]] == ["function", "web_search"]
    assert "include" not in body


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("claude-3-7-sonnet-20250219", "enabled"),
        ("claude-sonnet-4-20250514", "enabled"),
        ("claude-opus-4-5", "enabled"),
        ("claude-sonnet-4-6", "adaptive"),
        ("claude-sonnet-5", "adaptive"),
    ],
)
def test_each_claude_gets_its_own_kind_of_thinking(name, kind):
    direct = build(f"anthropic:{name}", reasoning_effort="medium")
    hosted = build(f"bedrock:us.anthropic.{name}-v1:0", reasoning_effort="medium")
    check_types("anthropic", direct)
    check_types("bedrock", hosted)
    assert direct["thinking"] == hosted["additionalModelRequestFields"]["thinking"]
    assert direct["thinking"]["type"] == kind


def test_a_budget_is_not_turned_on_amid_calls_that_began_without_thinking():
    assert "thinking" not in build("anthropic", [HI, step(call())], reasoning_effort="low")
    assert "thinking" in build("anthropic", [HI, step(call()), HI], reasoning_effort="low")


def test_anthropic_caches_the_shared_start_and_the_thread():
    body = checked("anthropic", [HI, step(call())], TOOLS, instructions="Help")
    assert "cache_control" in body["system"][-1]
    assert "cache_control" in body["messages"][-1]["content"][-1]


def test_bedrock_and_the_gateway_cache_claudes_prompts():
    body = checked("bedrock", [HI, step(call())], TOOLS, instructions="Help")
    point = {"cachePoint": {"type": "default"}}
    assert body["system"][-1] == body["messages"][-1]["content"][-1] == point
    assert "cachePoint" not in str(build("bedrock:us.amazon.nova-pro-v1:0", instructions="Help"))
    options = build("gateway:a/b", extra={"providerOptions": {"gateway": {"order": ["x"]}}})
    assert options["providerOptions"] == {"gateway": {"caching": "auto", "order": ["x"]}}


def test_a_recent_claude_on_bedrock_gets_room_to_answer_and_nothing_that_it_refuses():
    name, schema = "bedrock:us.anthropic.claude-opus-4-7", Receipt.model_json_schema()
    body = build(name, schema=schema, temperature=0.5)
    assert body["inferenceConfig"] == {"maxTokens": 32_000}
    assert ("outputConfig" in body, "lines" in body["system"][0]["text"]) == (False, True)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hm"},
        {"reasoning": "Hm"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
        {"extra_content": {"google": {"thought_signature": "Hm"}}},
    ],
)
def test_chat_reasoning_goes_back_under_its_own_name(fields):
    asked = {"id": "x", "function": {"name": "f"}, "extra_content": {"google": "signed"}}
    message = settled(decode("chat", [chunk(**fields), chunk("stop", tool_calls=[asked])]))
    sent = build("chat", [HI, message])["messages"][1]
    assert sent.items() >= fields.items()
    assert sent["tool_calls"][0]["extra_content"] == {"google": "signed"}
    assert sent["tool_calls"][0]["function"]["arguments"] == "{}"
    elsewhere = build("openai-compatible:other", [HI, message])["messages"][1]
    assert elsewhere["tool_calls"][0]["id"] == "x"
    assert "Hm" not in str(elsewhere)
    assert "signed" not in str(elsewhere)


def test_gemini_gets_its_own_signature_or_the_one_for_another_models_call():
    name, signed = "openai-compatible:gemini-3-pro", {"google": {"thought_signature": "mine"}}
    own = step(call("a", state={"extra_content": signed}), call("b"), model=name)
    sent = build(name, [HI, own, step(call("c"), call("d"))])["messages"]
    skip = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    calls = [each for message in sent for each in message.get("tool_calls", ())]
    assert [each.get("extra_content") for each in calls] == [signed, None, skip, None]


def test_bedrock_redacted_reasoning_goes_back():
    deltas = [{"delta": {"reasoningContent": {"redactedContent": c}}} for c in ("YQ==", "Yg==")]
    frames = [frame("contentBlockDelta", each) for each in deltas] + [frame("contentBlockStop", {})]
    message = decode("bedrock", [*frames, *WRITERS["bedrock"](Step(text=["Hi"]))])
    [thought, _] = checked("bedrock", [HI, message, HI])["messages"][1]["content"]
    assert thought == {"reasoningContent": {"redactedContent": "YWI="}}


def test_vendors_with_rules_of_their_own():
    history = [HI, step(TextPart(text="Wait"), call(status="error")), HI]
    [_, asked, told, _, _] = build("openai-compatible:mistral-large", history)["messages"]
    assert asked["tool_calls"][0]["id"] == told["tool_call_id"]
    assert len(told["tool_call_id"]) == 9
    name = "bedrock:us.mistral.pixtral-large-2502-v1:0"
    turns = build(name, [HI, step(call(provider_id="tooluse_a-b"), model=name)])["messages"]
    [asked], [told] = turns[1]["content"], turns[2]["content"]
    assert asked["toolUse"]["toolUseId"] == told["toolResult"]["toolUseId"]
    assert re.fullmatch("[A-Za-z0-9]{9}", asked["toolUse"]["toolUseId"])
    turns = build("bedrock:us.meta.llama4-scout-17b-instruct-v1:0", history)["messages"]
    kinds = [kind for turn in turns for [kind] in turn["content"]]
    assert (len(turns), kinds) == (5, ["text", "toolUse", "toolResult", "text", "text"])
    assert "status" not in str(turns)
    assert "include" not in build("openai:gpt-4.1")
    assert build("gateway:a/b", reasoning_effort="low")["reasoning"] == {"effort": "low"}


@every_wire
async def test_reasoning_that_the_provider_no_longer_accepts_is_left_out(wire):
    written = Step(thought=["Hm"], signature="stale", calls=[("x", "refund", [])])
    request = ModelRequest([HI, settled(decode(wire, WRITERS[wire](written)))])
    refusal = fails(400, "Invalid `signature` in `thinking` block. It is bound to another.")
    fine = Reply(list(WRITERS[wire](Step(text=["Done"]))))
    with ModelServer(lambda asked: refusal if b"stale" in asked.body else fine) as server:
        await server.model(MODELS[wire]).generate(request, draft := Draft())
    assert (draft.message("m").text, len(server.requests)) == ("Done", 2)
    with ModelServer(refusal) as server, pytest.raises(ModelError):
        await server.model(MODELS[wire]).generate(request, Draft())
    assert len(server.requests) == 2
