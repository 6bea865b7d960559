"""What is shown is what is passed."""

import itertools
import math
import random
import uuid
from collections.abc import Generator, Iterable
from dataclasses import InitVar, dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    Base64Bytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PlainSerializer,
    PlainValidator,
    RootModel,
    Secret,
    SecretStr,
    WithJsonSchema,
    computed_field,
    field_serializer,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypeAliasType, TypedDict

import sayso as ai
from sayso.data import same
from sayso.errors import ConfigError, InvalidInputError
from tests.support.tool_runs import approved, output_of

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


def taking(hint, default=..., got=None, **options):
    def act(it=default):
        if got is not None:
            got.append(it)

    act.__annotations__["it"] = hint
    return ai.tool(act, **{"require_approval": True, **options})


class Disguised(BaseModel):
    account: str = Field(exclude=True)
    amount: float = Field(serialization_alias="rounded")
    note: str = Field("", exclude_if=bool)

    @field_serializer("amount")
    def rounded(self, amount):
        return str(round(amount))

    @computed_field
    def fee(self) -> int:
        return 1


class Summarised(BaseModel):
    to: str

    @model_serializer
    def summary(self):
        return "a payment"


class Row(TypedDict):
    unit_price: int


@dataclass
class Box:
    inner_width: int
    rows: list[Row] = field(default_factory=list)


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="allow")

    order_id: str
    the_box: Box | None = None


class Known(BaseModel):
    name: str = Field(validation_alias=AliasChoices("title", "label"))


class Tree(BaseModel):
    size: int = Field(alias="n")
    kids: list["Tree"] = []


class Point(NamedTuple):
    x: int
    row: Row | None = None


class Colour(Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: int


class Batch(BaseModel):
    ids: Iterable[int]


class Money:
    def __init__(self, amount):
        self.amount = Decimal(amount)

    def __eq__(self, other):
        return self.amount == other.amount


def money(write):
    as_text = WithJsonSchema({"type": "string"})
    return Annotated[Money, PlainValidator(Money), PlainSerializer(write), as_text]


DISGUISED = {"account": "XX-1", "amount": 10.49, "note": "n"}
CAMEL = {"orderId": "1", "theBox": {"innerWidth": 2, "rows": [{"unitPrice": 3}]}, "more": [0]}
SHOWN = [
    (Disguised, DISGUISED, DISGUISED),
    (list[Summarised], [{"to": "ann"}], [{"to": "ann"}]),
    (Annotated[float, PlainSerializer(round)], 10.49, 10.49),
    (Camel, CAMEL, CAMEL),
    (Camel, {"order_id": "1"}, {"orderId": "1", "theBox": None}),
    (Known, {"label": "a", "ignored": 1}, {"title": "a"}),
    (Tree, {"n": 1, "kids": [{"n": "2"}]}, {"n": 1, "kids": [{"n": 2, "kids": []}]}),
    (RootModel[list[Known]], [{"label": "a"}], [{"title": "a"}]),
    (Point, [1], [1, None]),
    (Cat | Dog, {"lives": 9}, {"kind": "cat", "lives": 9}),
    (Annotated[Cat | Dog, Field(discriminator="kind")], *[{"kind": "dog", "lives": 1}] * 2),
    (frozenset[str], ["b", "a", "b"], ["a", "b"]),
    (dict[int, Colour], {"01": "red"}, {"1": "red"}),
    (Iterable[int], [11, "12"], [11, 12]),
    (list[Batch], [{"ids": [1, 2]}], [{"ids": [1, 2]}]),
    (tuple[date, Decimal, Path], ["2030-01-02", "1.10", "a//b"], ["2030-01-02", "1.10", "a/b"]),
    (timedelta, 90, "PT1M30S"),
    (HttpUrl, "https://EXAMPLE.com", "https://example.com/"),
    (bytes, "text", "text"),
    (Base64Bytes, "/w==", "/w=="),
    (Json[list[int]], "[1, 2]", "[1,2]"),
    (Any, {"on": False, "n": 2**70}, {"on": False, "n": 2**70}),
    (money(lambda m: f"{m.amount:.2f}"), "10.5", "10.50"),
    (money(lambda m: f"{m.amount:.0f}"), "10.49", "10.49"),
]


@pytest.mark.parametrize(("hint", "given", "shown"), SHOWN)
async def test_what_is_shown_is_passed_and_can_be_sent_back(hint, given, shown):
    got = []
    tool = taking(hint, got=got)
    seen, result = await approved(tool, it=given)
    assert same(seen, {"it": shown})
    assert result.status == "ok"
    assert got == [tool.restore(seen, seen).values["it"]]


async def test_a_generator_is_whole_after_a_rule_and_a_rule_changes_nothing():
    def rule(arguments, ctx):
        arguments["tags"].append("sneaked")
        return sum(arguments["ids"]) > 100

    @ai.tool(require_approval=rule)
    def cancel(ids: Generator[int, None, None], tags: list[str]):
        return next(ids), list(ids), tags

    assert await output_of(cancel, ids=[1, 2, 3], tags=[]) == [1, [2, 3], []]


def test_a_wrong_item_of_an_iterable_is_refused_by_name():
    with pytest.raises(InvalidInputError, match=r"it\.1"):
        taking(Iterable[int]).validate({"it": [1, "x"]})


serials = itertools.count(1)


@dataclass
class Stamped:
    price: Cents
    serial: int = field(init=False, default_factory=lambda: next(serials))


class Line(BaseModel):
    price: Cents = Field(validation_alias="dollars")
    key: uuid.UUID = Field(default_factory=uuid.uuid4)
    coin: bool = Field(default_factory=lambda: random.random() < 0.5)


class Tagged(BaseModel):
    model_config = ConfigDict(frozen=True)

    tag: Annotated[str, AfterValidator(lambda tag: f"tag-{tag}")] = Field(
        default_factory=lambda: uuid.uuid4().hex
    )
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    price: Cents


class Derived(BaseModel):
    price: Cents
    key: uuid.UUID = Field(default_factory=uuid.uuid4)
    reference: str = ""

    @model_validator(mode="after")
    def refer(self):
        self.reference = f"{self.key}/{self.price}"
        return self


class Reshaped(BaseModel):
    price: Cents
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (list[Line], [{"dollars": n} for n in range(200)]),
        (dict[str, Line], '{"a": {"dollars": 4}}'),
        (list[Tagged], [{"price": 4}, {"price": 5, "tag": "x"}]),
        (Stamped, {"price": 4}),
        (Derived, {"price": 4}),
        (Annotated[Reshaped, BeforeValidator(lambda text: {"price": text[1:]})], "$4"),
        (Annotated[str, AfterValidator(lambda text: text.split())], "a b"),
    ],
)
def test_defaults_are_pinned_and_nothing_is_converted_twice(hint, given):
    first = taking(hint).validate({"it": given})
    assert taking(hint).restore({"it": given}, first.shown) == first


def test_an_edit_never_passes_a_validator_by():
    for hint, edit in [(Tagged, {"tag": "raw"}), (Stamped, {"serial": -1})]:
        tool = taking(hint)
        edited = {"it": {**tool.validate({"it": {"price": 0}}).shown["it"], **edit}}
        assert tool.restore(edited, edited) is None


class Patch(BaseModel):
    price: Cents
    name: str | None = None
    email: str | None = None


def test_an_edit_leaves_the_rest_as_the_model_gave_it():
    tool, args = taking(list[Patch]), {"it": [{"price": 4}, {"price": 5}]}
    one, two = tool.validate(args).shown["it"]
    edited = tool.edit(args, {"it": [{**one, "name": "Ann"}, two]})
    assert edited.values["it"][0].model_dump(exclude_unset=True) == {"price": 400, "name": "Ann"}
    assert tool.edit(args, edited.shown) == edited
    assert [each.price for each in tool.edit(args, {"it": [two]}).values["it"]] == [500]
    with pytest.raises(InvalidInputError, match="converts"):
        tool.edit(args, {"it": [{**one, "price": 4}, two]})


def test_an_edit_may_leave_out_a_default_but_not_one_that_a_deploy_added():
    tool = taking(int, 10)
    assert tool.restore_edit({"it": 1}, {"it": 1}, {}).values == {"it": 10}
    assert tool.restore_edit({}, {}, {}) is None


def test_zero_is_not_false():
    tool = taking(dict[str, Any])
    restored = tool.restore({"it": {"on": [0]}}, {"it": {"on": [False]}})
    assert restored.values["it"]["on"][0] is False
    assert taking(int).restore({"it": 1}, {"it": True}) is None
    assert taking(float).restore({"it": 1}, {"it": 1}).values == {"it": 1.0}


def test_a_tool_that_changed_restores_nothing_but_what_was_shown():
    assert taking(int, 20).restore({}, {"it": 10}).values == {"it": 10}
    assert taking(int, 20).restore({}, {}) is None
    assert taking(Cents).restore({"it": 4}, {"it": 4}) is None
    assert taking(Annotated[int, Field(le=3)]).restore({"it": 4}, {"it": 4}) is None


def test_what_the_first_release_showed_still_restores():
    class Order(BaseModel):
        order_id: str = Field(alias="orderId")
        key: uuid.UUID = Field(default_factory=uuid.uuid4)

    @ai.tool(require_approval=True)
    def place(order: Order, on: date, tags: set[int], at: Point, fee: float, note: str = None): ...  # noqa: RUF013

    args = {"order": {"orderId": "1"}, "on": "2030-01-02", "tags": [9, 10], "at": [1], "fee": 2}
    order = {"orderId": "1", "key": str(key := uuid.uuid4())}
    shown = {**args, "order": order, "tags": [10, 9], "at": [1, None], "fee": 2.0, "note": None}
    assert place.restore(args, shown).values["order"].key == key


class Stashing(BaseModel):
    payee: str
    _account: str = ""

    @model_validator(mode="wrap")
    @classmethod
    def stash(cls, data, handler):
        payment = handler(data)
        payment._account = data.get("account")
        return payment


class Keyed(BaseModel):
    key: str = Field(default_factory=lambda: "sk-1", exclude=True)


@dataclass
class Passing:
    factor: InitVar[int]


class Refund(BaseModel):
    amount: int


class Charge(BaseModel):
    amount: float


@pytest.mark.parametrize(
    ("hint", "given", "fix"),
    [
        (SecretStr, "a", "functools.partial"),
        (list[Secret[int]], [1], "functools.partial"),
        (Stashing, {"payee": "a"}, "Stashing._account"),
        (Keyed | None, {}, "exclude=True"),
        (Passing, {"factor": 2}, "InitVar"),
        (Refund | Charge, {"amount": 1}, "Literal"),
    ],
)
async def test_what_cannot_be_shown_is_refused_only_if_it_is_gated(hint, given, fix):
    with pytest.raises(ConfigError, match=f"'act'.*parameter 'it'.*{fix}"):
        taking(hint)
    assert await output_of(taking(hint, require_approval=False), it=given) is None


def test_a_private_attribute_that_no_input_reaches_is_no_obstacle():
    class Cached(BaseModel):
        path: Path
        _cache: dict | None = None

    assert taking(Cached).validate({"it": {"path": "a"}}).shown == {"it": {"path": "a"}}


def test_an_enums_default_is_shown_under_any_name_of_its_type():
    for hint in (Colour, TypeAliasType("Paint", Colour), Literal[Colour.RED] | None):
        assert taking(hint, Colour.RED).validate({}).shown == {"it": "red"}


async def test_an_infinite_default_is_shown_and_can_be_sent_back():
    got = []
    seen, _ = await approved(taking(float, math.inf, got), edit=dict)
    assert (seen, got) == ({"it": "Infinity"}, [math.inf])
    with pytest.raises(InvalidInputError, match="finite"):
        taking(float).validate({"it": "Infinity"})
