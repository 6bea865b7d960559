"""Hints that are text, and names that only a type checker imports."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Annotated, Literal, Optional

import pytest
from pydantic import BaseModel

import sayso as ai
from sayso.errors import ConfigError
from tests.support.tool_runs import output_of

if TYPE_CHECKING:
    import decimal
    from collections.abc import Sequence as Seq

    from nowhere import Database, Deps, Report

    from sayso import ToolContext


async def test_only_the_hints_that_the_model_fills_are_read():
    class Line(BaseModel):
        sku: str

    def total(db: Database, prices: Seq[decimal.Decimal], line: Line, ctx: ToolContext) -> Report:
        return [db, sum(prices), line.sku, ctx.principal.id]

    tool = ai.tool(functools.partial(total, "db"))
    output = await output_of(tool, prices=["0.1", "0.2"], line={"sku": "K"})
    assert output == ["db", "0.3", "K", "ann"]


def test_a_hint_that_cannot_be_read_is_refused_by_parameter():
    def total(db: Database): ...

    with pytest.raises(ConfigError, match=r"'total'.*'db'.*nowhere"):
        ai.tool(total)


async def test_a_context_is_known_in_every_spelling():
    @ai.tool
    def who(
        a: ai.ToolContext[Deps],
        b: ToolContext[Deps] | None,
        c: Annotated[ai.ToolContext, "note"],
        d: Optional["ai.ToolContext"] = None,  # noqa: UP037, UP045
    ):
        return a is b is c is d

    assert await output_of(who) is True


class Later: ...


Outcome = Later | str


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (Later, True),
        (Optional[Later], True),  # noqa: UP045
        ("Outcome", True),
        ("Report | ai.Later", True),
        (Annotated["Later", 1], True),
        ("NoLater", False),
        (Literal["Later"], False),
        ("Literal['Later']", False),
        (str, False),
    ],
)
def test_returns_later(hint, expected):
    def deploy(): ...

    deploy.__annotations__["return"] = hint
    assert ai.tool(functools.partial(deploy)).returns_later is expected
