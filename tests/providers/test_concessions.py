"""A setting or tool that a model refuses costs one request, and not every turn."""

import pytest

from sayso.errors import RequestRefusedError
from sayso.models import ModelSettings, ToolSpec
from tests.providers.asking import ask, failure
from tests.support.model_server import ModelServer, Reply, fails
from tests.support.provider_wires import MODELS, WRITERS, Step

CODE = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^(?!x)"}}}
TOOLS = [
    ToolSpec("lookup", "", {"type": "object", "properties": {"n": {"multipleOf": 2}}}),
    ToolSpec("find_image", "", CODE),
]
ANSWER = {"type": "object", "properties": {"verdict": {"type": "string"}}}


def refusing(wire, refusals):
    """A server that refuses a request which holds any of these bytes, in the words given."""

    def answer(request):
        words = next((words for held, words in refusals.items() if held in request.body), None)
        return fails(400, words) if words else Reply(list(WRITERS[wire](Step(text=["Fine"]))))

    return ModelServer(answer)


async def twice(wire, refusals, name=None, **request):
    """How many requests were refused in two steps, and the last request."""
    with refusing(wire, refusals) as server:
        model = server.model(name or MODELS[wire])
        assert [(await ask(model, **request)).text for _ in range(2)] == ["Fine"] * 2
    return len(server.requests) - 2, server.requests[-1]


@pytest.mark.parametrize("wire", MODELS)
async def test_temperature_and_a_forced_call(wire, caplog):
    refusals = {
        b'"temperature"': "`temperature` is deprecated for this model.",
        b'hoice":': 'tool_choice: type "tool" and "any" are not supported for this model.',
    }
    settings = ModelSettings(temperature=0, tool_choice="lookup")
    refused, last = await twice(wire, refusals, settings=settings, tools=TOOLS)
    assert refused == 2
    assert b"You must call the tool lookup" in last.body
    [warning] = caplog.messages
    assert "temperature=0.0 is left out" in warning


async def test_an_effort_becomes_the_next_that_is_taken():
    words = "Unsupported value for 'reasoning.effort' with this model."
    settings = ModelSettings(reasoning_effort="none")
    _, last = await twice("responses", {b'"none"': words, b'"minimal"': words}, settings=settings)
    assert last.json["reasoning"] == {"effort": "low"}
    _, last = await twice("responses", {b'"effort"': words}, settings=settings)
    assert "reasoning" not in last.json


async def test_a_temperature_that_is_refused_with_reasoning_is_kept_without():
    with refusing("responses", {b'0.5,"reasoning"': "'temperature' is not supported."}) as server:
        model = server.model(MODELS["responses"])
        for effort in ("high", None):
            await ask(model, settings=ModelSettings(temperature=0.5, reasoning_effort=effort))
    assert [request.json.get("temperature") for request in server.requests] == [0.5, None, 0.5]


@pytest.mark.parametrize("wire", MODELS)
async def test_an_output_schema_moves_into_the_instructions(wire):
    words = "output_config.format: Extra inputs are not permitted"
    refused, last = await twice(wire, {b"json_schema": words}, output_schema=ANSWER)
    assert (refused, b"verdict" in last.body) == (1, True)


@pytest.mark.parametrize(
    "words",
    [
        "The maximum tokens you requested exceeds the model limit of 10000.",
        "max_tokens: 32000 > 10000, which is the maximum allowed number of output tokens",
        "This model supports at most 10000 completion tokens, whereas you provided 32000.",
    ],
)
async def test_an_output_limit_is_lowered_to_the_models_own(words):
    profile = "bedrock:arn:aws:bedrock:us-east-1:1:application-inference-profile/x"
    refused, last = await twice("bedrock", {b"32000": words}, profile)
    assert (refused, last.json["inferenceConfig"]) == (1, {"maxTokens": 10000})


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'find_image': '^(?!x)' is not a 'regex'.",
        "tools.1.custom.input_schema: JSON schema is invalid.",
        "Unknown name at 'tools[0].function_declarations[1].parameters': Cannot find field.",
    ],
)
async def test_a_refused_tool_is_simplified_and_then_left_out(words, caplog):
    refused, last = await twice("chat", {b'"pattern":': words}, tools=TOOLS)
    assert (refused, len(last.json["tools"])) == (1, 2)
    refused, last = await twice("chat", {b"find_image": words}, tools=TOOLS)
    [kept] = last.json["tools"]
    assert (refused, kept["function"]["parameters"]) == (2, TOOLS[0].schema)
    assert "find_image is not offered" in caplog.text


async def test_no_tool_is_left_out_unless_it_is_named():
    words = "JSON schema conversion failed"
    assert (await twice("chat", {b'"pattern":': words}, tools=TOOLS))[0] == 1
    with refusing("chat", {b"find_image": words}) as server:
        assert type(await failure(server.model(), tools=TOOLS)) is RequestRefusedError


@pytest.mark.parametrize("words", ["Bad: temperature, tool_choice, tools.0", "model limit of 9"])
async def test_nothing_is_given_up_for_a_refusal_that_it_did_not_mend(words):
    request = {"settings": ModelSettings(temperature=1, tool_choice="required"), "tools": TOOLS}
    with refusing("chat", {b"rude": words}) as server:
        model = server.model()
        await ask(model, **request)
        assert type(await failure(model, "rude", **request)) is RequestRefusedError
        await ask(model, **request)
    assert server.requests[-1].body == server.requests[0].body
