import random
import tracemalloc
from datetime import date, datetime, time, timedelta
from typing import Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from sayso.errors import ConfigError, InvalidInputError
from sayso.schemas import check_schema, check_usable
from tests.support.loopback import Service

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
PAIR = {"items": [TEXT, {"type": "number"}], "additionalItems": False}


def problems(value, schema):
    try:
        check_schema("Invalid", value, schema)
    except InvalidInputError as error:
        return error.fields
    return {}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "said"),
    [
        ({"$schema": DRAFT_7, **PAIR}, ["a", 1], ["a", "b"], {"1": "Must be a number"}),
        (PAIR, ["a", 1], ["a", 1, 2], {"2": "Is not allowed"}),
        ({"$schema": "urn:own", "prefixItems": [TEXT]}, ["a", 1], [1], {"0": "Must be text"}),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1, "Must be more than 1"),
        ({"minimum": 0}, 0, -1, "Must be at least 0"),
        ({"multipleOf": 0.01}, 19.99, 19.995, "Must be a multiple of 0.01"),
        ({"minLength": 1}, "a", "", "Must have at least 1 character"),
        ({"uniqueItems": True}, [1, True], [1, 1], "Must not have the same item twice"),
        ({"pattern": r"^(?<name>\p{L}+)$"}, "Zoë", "Zoë\n", "Is not in the expected form"),
        ({"pattern": r"^\d$"}, "1", "\u0661", "Is not in the expected form"),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a b", "Is not in the expected form"),
        ({"pattern": r"^(a+)+\1$"}, "aa", "a" * 50 + "b", "Is not in the expected form"),
        ({"format": "email"}, "josé@example.com", "josé", "Must be an email address"),
        ({"format": "uri"}, "https://münchen.example", "münchen", "Must be a full URL"),
        ({"enum": ["a", "b", None]}, None, "c", 'Must be "a", "b" or null'),
        ({"anyOf": [TEXT, {"type": "null"}]}, None, 1, "Must be text or null"),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, 1, 3, "Must be 1 or 2"),
        ({"if": TEXT, "else": {"maximum": 3}}, "a", 4, "Must be at most 3"),
        ({"not": TEXT}, 1, "a", "Is not allowed"),
        ({"allOf": [{"$ref": "#"}], "not": TEXT}, 1, "a", "Is not allowed"),
        (TEXT, "a", {1}, "Has something in it that JSON can't hold"),
        (
            {"patternProperties": {r"^\p{Lu}": TEXT}, "additionalProperties": False},
            {"É": "a"},
            {"É": 1, "e": "a"},
            {"É": "Must be text", "e": "Is not allowed"},
        ),
    ],
)
def test_what_fits_and_what_is_said_of_the_rest(schema, good, bad, said):
    assert problems(good, schema) == {}
    assert problems(bad, schema) == (said if isinstance(said, dict) else {"": said})


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    name: str


class Visit(BaseModel):
    pets: list[Cat | Dog] | None
    day: date
    at: datetime
    opens: time
    lasts: timedelta


def test_a_models_problems_are_named_by_field():
    good = {"day": "2030-02-28", "at": "2030-02-28T09:30", "opens": "09:30", "lasts": "PT1.5S"}
    assert problems({**good, "pets": None}, Visit.model_json_schema()) == {}
    bad = {"day": "2030-02-30", "at": "2030-02-28", "opens": "25:00", "lasts": "long"}
    pets = [{"kind": "cat", "lives": 10}, {"kind": "dog"}, {"kind": "eel"}, 4]
    assert problems({**bad, "pets": pets}, Visit.model_json_schema()) == {
        "pets.0.lives": "Must be at most 9",
        "pets.1.name": "Field required",
        "pets.2.kind": 'Must be "cat" or "dog"',
        "pets.3": "Must be an object",
        "day": "Must be a date, such as 2030-12-31",
        "at": "Must be a date and time, such as 2030-12-31T09:30:00Z",
        "opens": "Must be a time, such as 09:30:00",
        "lasts": "Must be a duration, such as PT1H30M",
    }


@pytest.mark.parametrize("inner", [TEXTS, {"anyOf": [{"type": "null"}, TEXTS]}, {"oneOf": [TEXTS]}])
def test_a_long_list_of_wrong_items_costs_no_more_than_its_first_problems(inner):
    schema, value = {"additionalProperties": {"items": inner}}, {"a": [["ok"] * 99 + [1] * 10**6]}
    problems(1, TEXT)  # Imports.
    tracemalloc.start()
    found, (_, peak) = problems(value, schema), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(found) == [f"a.0.{index}" for index in range(99, 119)]
    assert peak < 1_000_000


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with Service() as service:
        for url in (service.url, (tmp_path / "any.json").as_uri()):
            for schema in ({"$ref": url}, {"$schema": url, "type": "money"}):
                with pytest.raises(ConfigError):
                    check_schema("Invalid", 1, schema)
    assert service.requests == []


@pytest.mark.parametrize("schema", [{"type": "money"}, {"pattern": "("}, {"$ref": "#/$defs/gone"}])
def test_a_broken_schema_is_the_deployers_fault(schema):
    with pytest.raises(ConfigError, match="not valid"):
        check_usable(schema)


def any_schema(rng, depth=3):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([True, False, {}, TEXT, {"$ref": "#/$defs/text"}, {"const": None}])

    def inner():
        return any_schema(rng, depth - 1)

    one = ["items", "additionalItems", "additionalProperties", "contains", "not", "if", "else"]
    makers = {
        **dict.fromkeys([*one, "propertyNames", "unevaluatedProperties"], inner),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lambda: [inner(), inner()]),
        **dict.fromkeys(["properties", "patternProperties"], lambda: {"a/~": inner()}),
        **dict.fromkeys(["minimum", "minItems", "maxLength"], lambda: rng.randrange(3)),
        "type": lambda: rng.choice(["object", "array", ["integer", "null"]]),
        "required": lambda: ["a/~"],
        "enum": lambda: [1, "a", [1]],
    }
    return {keyword: makers[keyword]() for keyword in rng.sample(list(makers), 3)}


def test_every_value_that_is_refused_gets_a_reason():
    rng, refused = random.Random(1), 0
    values = [None, 1, "abc", [], [1, "a", [2]], {}, {"a/~": [1], "b": "c"}, [{"a/~": None}]]
    for _ in range(300):
        schema = {"allOf": [any_schema(rng)], "$defs": {"text": TEXT}}
        for value in values:
            said = problems(value, schema)
            assert bool(said) != jsonschema_rs.is_valid(schema, value, offline=True)
            assert "JSON" not in str(said)
            refused += bool(said)
    assert refused > 500
