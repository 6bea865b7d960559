"""Whatever a tool's schema, the model is offered one that vendors take."""

import json
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from sayso.messages import user_message
from sayso.models import ModelRequest, ToolSpec
from sayso.providers import get_model
from sayso.providers.tool_schemas import fitted
from tests.support.provider_rules import check_schema, tool_schemas
from tests.support.provider_wires import MODELS

SIMPLEST = {"type", "description", "enum", "anyOf", "items", "properties", "required"}


class Place(BaseModel):
    position: tuple[float, str]
    kind: Literal["shop"]
    within: "Place | None" = None


class Trip(BaseModel):
    stops: list[Place]
    seats: int = Field(gt=0, description="How many.")
    notes: dict[str, Any] | None = None


def holding(**properties):
    return {"type": "object", "properties": properties}


PLACE = {"position": [1.5, "north"], "kind": "shop"}
NUMBER, TEXT = {"type": "number"}, {"type": "string"}
#: Each schema, and arguments that it allows.
CASES = {
    "models": (Trip.model_json_schema(), {"stops": [PLACE], "seats": 1, "notes": {"a": 1}}),
    "recursive": (Place.model_json_schema(), {**PLACE, "within": PLACE}),
    "nothing": ({}, {}),
    "no properties": ({"type": "object", "required": None}, {}),
    "any list": (holding(a={"type": ["array", "null"]}, b=True), {"a": [1], "b": 2}),
    "old tuple": (holding(a={"type": "array", "items": [NUMBER, TEXT]}), {"a": [1, "x"]}),
    "keywords as names": (holding(type=TEXT, items=NUMBER, anyOf=TEXT), {"items": 1}),
    "union": (
        {"oneOf": [{**holding(a=NUMBER), "required": ["a"]}, holding(a=TEXT, b=TEXT)]},
        {"b": "x"},
    ),
    "lost reference": (holding(a={"$ref": "#/$defs/gone"}), {}),
}


def offered(name, schema):
    model = get_model(name, base_url="http://127.0.0.1", api_key="k")
    request = ModelRequest([user_message("Hi")], tools=[ToolSpec("f", "", schema)])
    [sent] = tool_schemas(model.body(request))
    return sent


def keywords(schema):
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    inner += [schema["items"]] if "items" in schema else []
    return set(schema).union(*map(keywords, inner))


@pytest.mark.parametrize("name", [*MODELS.values(), "gateway:google/gemini-3-pro"])
@pytest.mark.parametrize("case", CASES)
def test_a_schema_is_taken_and_still_allows_its_arguments(name, case):
    schema, arguments = CASES[case]
    before = json.dumps(schema)
    sent = offered(name, schema)
    check_schema(sent)
    Draft202012Validator.check_schema(sent)
    assert Draft202012Validator(sent).is_valid(arguments)
    assert arguments.keys() <= sent["properties"].keys()
    assert json.dumps(schema) == before


@pytest.mark.parametrize("name", ["bedrock:us.amazon.nova-pro-v1:0", "gateway:google/gemini-3"])
def test_nova_and_gemini_get_few_keywords_and_the_rest_in_words(name):
    sent = offered(name, Trip.model_json_schema())
    assert sent.keys() == {"type", "properties", "required"}
    assert keywords(sent) <= SIMPLEST
    assert sent["properties"]["seats"]["description"] == 'How many. {"exclusiveMinimum":0}'
    assert sent["properties"]["stops"]["items"]["properties"]["kind"]["enum"] == ["shop"]


def test_a_sound_schema_is_sent_as_it_is_and_fitted_once():
    schema = {**holding(a=NUMBER), "required": ["a"], "additionalProperties": False}
    assert offered(MODELS["chat"], schema) == schema
    assert offered(MODELS["chat"], schema) is offered(MODELS["chat"], dict(schema))


def test_references_that_multiply_stay_small():
    names = "abcdefghij"
    levels = {
        str(n): holding(**{k: {"$ref": f"#/$defs/{n + 1}"} for k in names}) for n in range(30)
    }
    assert len(json.dumps(fitted({**levels["0"], "$defs": levels}, simplest=True))) < 200_000


WORDS = st.sampled_from(
    [*sorted(SIMPLEST), "object", "array", "null", "allOf", "const", "prefixItems", "$ref", "$defs"]
)
JUNK = st.recursive(
    WORDS | st.sampled_from([None, True, 1, "#", "#/properties/items", "#/$defs/type"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@settings(max_examples=200)
@given(st.dictionaries(WORDS, JUNK, max_size=4), st.booleans())
def test_no_schema_stops_a_request_from_being_written(schema, simplest):
    sent = fitted({**holding(a=schema), **schema}, simplest=simplest)
    assert (sent["type"], type(sent["properties"])) == ("object", dict)
