"""All that can be kept of a result is kept."""

import itertools
import math
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import attrs
import pytest
from pydantic import BaseModel, Field, PlainSerializer, SecretStr
from pydantic.dataclasses import dataclass as pydantic_dataclass

import sayso as ai
from sayso.data import plain, same
from sayso.tools.results import as_json
from tests.support.tool_runs import output_of, result_of

MASK = "**********"


class Pair(NamedTuple):
    x: int
    y: float


@dataclass
class Login:
    name: str
    password: SecretStr


@pydantic_dataclass
class Blob:
    data: bytes
    size: int


@attrs.define
class Client:
    host: str
    key: str = attrs.field(repr=False)


class Scan(BaseModel):
    file_name: str = Field(serialization_alias="fileName")
    data: bytes
    score: float
    extra: Any
    key: str = Field("sk-1", exclude=True)


class Card(BaseModel):
    number: Annotated[str, PlainSerializer(lambda n: n[-4:], when_used="json")]
    chip: bytes


class Wallet(BaseModel):
    owner: str
    card: Card


class Connection:
    def __init__(self):
        self.password = "hunter2"

    def __repr__(self):
        return self.password


class Sku:
    def __str__(self):
        return "K-7"


class Broken:
    def __str__(self):
        raise RuntimeError("hunter2")


class Size(Enum):
    BIG = (1, math.nan)


def failing():
    yield 1
    raise KeyError("hunter2")


def circle():
    inner = [1]
    inner.append(inner)
    return inner


SHARED = [1]
BINARY = {"base64": "/w=="}


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ([math.nan, math.inf, -math.inf], [None, "Infinity", "-Infinity"]),
        ((b"text", b"\xff", memoryview(b"\xff")), ["text", BINARY, BINARY]),
        ("a\ud800", "a\ufffd"),
        ({"b", "a"}, ["a", "b"]),
        (
            {1: "a", "1": "b", (1, 2): "c", date(2030, 1, 2): Decimal("1.10")},
            {"1": "a", "1 (2)": "b", "[1,2]": "c", "2030-01-02": "1.10"},
        ),
        (Pair(1, math.nan), {"x": 1, "y": None}),
        (Size.BIG, [1, None]),
        (SimpleNamespace(a={"b": 1}.keys()), {"a": ["b"]}),
        (Login("ann", SecretStr("hunter2")), {"name": "ann", "password": MASK}),
        (Blob(b"\xff", 1), {"data": BINARY, "size": 1}),
        (Client("db", "hunter2"), {"host": "db"}),
        (
            Scan(file_name="a", data=b"\xff", score=math.inf, extra=Sku()),
            {"fileName": "a", "data": BINARY, "score": "Infinity", "extra": "K-7"},
        ),
        (
            Wallet(owner="ann", card=Card(number="41111234", chip=b"\xff")),
            {"owner": "ann", "card": "[This field could not be read.]"},
        ),
        ([Connection(), Sku(), KeyError("hunter2")], ["<Connection>", "K-7", "<KeyError>"]),
        (Broken(), "[A value of type Broken could not be read: RuntimeError]"),
        (failing(), [1, "[The rest could not be read: KeyError]"]),
        (circle(), [1, "[A circular reference.]"]),
        ([SHARED, SHARED], [[1], [1]]),
        ([1 << 20_000], ["0x1" + "0" * 5000]),
        ([Login, len], ["<type>", "<builtin_function_or_method>"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_odd_value_is_kept_and_so_are_its_neighbours(value, kept):
    assert same(as_json({"a": True, "it": value, "z": 2}), {"a": True, "it": kept, "z": 2})


def test_what_is_too_deep_is_cut_where_it_must_be():
    value = [1]
    for _ in range(5000):
        value = [0, value]
    assert "nested more than 64" in str(plain(as_json(value)))


async def test_a_result_without_end_is_too_large():
    result = await result_of(ai.tool(lambda: itertools.repeat("x" * 1000), name="endless"))
    assert result.status == "error"
    assert "did run" in result.output


async def test_an_async_generator_in_a_result_is_read():
    async def pages():
        yield {"n": math.nan}
        raise ai.ToolError("Page 2 is gone.")

    @ai.tool
    async def read():
        return {"pages": pages()}

    note = "[The rest could not be read: Page 2 is gone.]"
    assert await output_of(read) == {"pages": [{"n": None}, note]}


async def test_an_unknown_outcome_inside_a_generator_is_one():
    def paying():
        yield "sent"
        raise ai.OutcomeUnknownError("the bank timed out")

    assert (await result_of(ai.tool(lambda: [paying()], name="pay"))).status == "unknown"


@pytest.mark.parametrize("row_factory", [None, sqlite3.Row])
async def test_a_cursor_is_read_in_the_thread_that_made_it(row_factory):
    @ai.tool
    def query():
        db = sqlite3.connect(":memory:")
        db.row_factory = row_factory
        return db.execute("select 1 as id, 2 as id, 'x' as password_hash, 3 as input_tokens")

    row = {"id": 1, "id (2)": 2, "password_hash": MASK, "input_tokens": 3}
    assert await output_of(query) == [row]


async def test_a_result_that_can_be_awaited_is_still_a_result():
    class Record(dict):
        def __await__(self):
            return self
            yield

    async def fetch():
        return Record(id=1)

    assert await output_of(ai.tool(fetch)) == {"id": 1}


def test_a_later_is_left_alone():
    later = ai.Later()
    assert as_json(later) is later


def test_no_library_is_imported():
    code = (
        "import sys, sayso.adapters, sayso.tools.results as r; r.as_json([object(), {1}]); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = "numpy pandas polars sqlalchemy django langchain_core pydantic_ai agents"
    assert not set(loaded) & set(libraries.split())
