"""Arguments as models really send them."""

import json
import tracemalloc
from collections.abc import Iterable
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, BeforeValidator, Field

import sayso as ai
from sayso.errors import InvalidInputError
from sayso.tools.inputs import MAX_VALUES


class Line(BaseModel):
    sku: str
    count: int = 1
    tags: list[str] = Field(default_factory=list)
    note: str | None = "none"


@ai.tool
def order(
    lines: list[Line] | None = None,
    names: Iterable[str] = (),
    text: str | list[int] = "",
    anything: Any = 1,
    limit: Annotated[int, BeforeValidator(int)] = 10,
    grid: dict[str, list[list[str]]] | None = None,
): ...


@pytest.mark.parametrize(
    ("name", "given", "taken"),
    [
        ("lines", ' [{"sku": "K"}]', [Line(sku="K")]),
        ("lines", ['{"sku": "K", "tags": "[\\"a\\"]"}'], [Line(sku="K", tags=["a"])]),
        ("lines", [{"sku": "[1]", "count": None, "tags": None}], [Line(sku="[1]")]),
        ("lines", [{"sku": "K", "note": None}], [Line(sku="K", note=None)]),
        ("names", '["ann"]', ["ann"]),
        ("text", "[1]", "[1]"),
        ("anything", "[1]", "[1]"),
        ("anything", None, None),
        ("limit", None, 10),
    ],
)
def test_a_slip_is_mended_only_where_the_schema_rules_it_out(name, given, taken):
    assert order.validate({name: given}).values[name] == taken


@pytest.mark.parametrize("lines", ["[{", '{"sku": "K"}', [{"sku": None}]])
def test_what_cannot_be_mended_is_refused_by_name(lines):
    with pytest.raises(InvalidInputError, match="lines"):
        order.validate({"lines": lines})


WRONG = [1] * 2_000_000
BY_SCHEMA = ai.Tool.from_schema("order", "", order.spec.schema, lambda _: None)


@pytest.mark.parametrize("tool", [order, BY_SCHEMA])
@pytest.mark.parametrize(
    "args",
    [
        lambda: {"lines": WRONG},
        lambda: {"lines": [{"sku": "K", "tags": WRONG}]},
        lambda: {"lines": json.dumps(WRONG)},
        lambda: {"grid": {"a": [WRONG[:2000]] * 1000}},
        lambda: {"grid": {"a": [json.dumps(WRONG[:2000])] * 1000}},
    ],
)
def test_millions_of_values_are_refused_before_any_is_validated(tool, args):
    args = args()
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInputError, match="More than 100,000 values"):
            tool.validate(args)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_below_the_limit_the_first_problems_are_named():
    with pytest.raises(InvalidInputError, match=r"lines\.0\.sku") as raised:
        order.validate({"lines": [{}] * (MAX_VALUES - 1)})
    assert len(raised.value.fields) == 20


def test_too_deep_is_refused():
    with pytest.raises(InvalidInputError, match="deep"):
        order.validate({"anything": json.loads("[" * 100 + "]" * 100)})
