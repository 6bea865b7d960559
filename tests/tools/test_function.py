"""Tools as people write them."""

import asyncio
import dataclasses
import enum
import functools
import inspect
import json
import math
import threading
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, Field

import sayso as ai
from sayso.errors import ConfigError
from tests.support.tool_runs import approved, output_of, result_of


def offered(tool):
    return list(tool.spec.schema["properties"])


def orders(tenant, status: str, limit: int = 5):
    """List orders."""
    return [tenant, status]


def passing_through(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def made_async(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def made_plain(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return asyncio.run(function(*args, **kwargs))

    return wrapper


class Shop:
    """List orders."""

    tenant = "acme"

    def orders(self, status: str, limit: int = 5):
        """List orders."""
        return [self.tenant, status]

    def __call__(self, status: str, limit: int = 5):
        return self.orders(status)


class AsyncShop:
    async def __call__(self, tenant, status: str, limit: int = 5):
        """List orders."""
        return [tenant, status]


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(orders, "acme"),
        functools.partial(orders, tenant="acme"),
        functools.update_wrapper(functools.partial(orders, "acme"), orders),
        passing_through(functools.partial(orders, tenant="acme")),
        functools.partial(passing_through(made_async(orders)), "acme"),
        functools.partial(made_plain(made_async(orders)), "acme"),
        functools.partial(made_async(made_async(orders)), "acme"),
        functools.partial(functools.cache(orders), "acme"),
        functools.partial(Shop.orders, Shop()),
        functools.partial(AsyncShop(), tenant="acme"),
        Shop().orders,
        Shop(),
    ],
)
async def test_what_is_bound_is_neither_offered_nor_overridden(function):
    tool = ai.tool(function)
    assert (offered(tool), tool.spec.description) == (["status", "limit"], "List orders.")
    assert await output_of(tool, status="open") == ["acme", "open"]
    assert "tenant" in (await result_of(tool, status="open", tenant="rival")).output


def test_names_and_descriptions():
    assert ai.tool(functools.partial(orders, "acme")).name == "orders"
    assert ai.tool(Shop()).name == "Shop"
    assert ai.tool(name="find", description="Finds.")(Shop()).spec[:2] == ("find", "Finds.")
    with pytest.raises(ConfigError, match="name="):
        ai.tool(lambda: 1)
    with pytest.raises(ConfigError, match=r"orders.*tenat"):
        ai.tool(functools.partial(orders, tenat="acme"))
    with pytest.raises(ConfigError, match="callable"):
        ai.tool("orders")


async def test_a_partial_of_a_gated_tool_is_gated():
    @ai.tool(require_approval=True, name="pay_out")
    def pay(tenant: str, amount: int):
        return tenant

    tool = ai.tool(functools.partial(pay, "acme"))
    seen, result = await approved(tool, amount=1)
    assert (tool.name, seen, result.output) == ("pay_out", {"amount": 1}, "acme")
    assert list(inspect.signature(pay).parameters) == ["tenant", "amount"]


class Desk:
    def __init__(self, city):
        self.city = city

    @ai.tool(require_approval=True)
    async def lookup(self, order_id: str):
        return [self.city, order_id]

    @ai.tool
    @classmethod
    def kind(cls):
        return cls.__name__

    @ai.tool
    @staticmethod
    def double(number: int):
        return 2 * number


async def test_a_decorated_method_is_a_tool_of_each_instance():
    oslo, rome = Desk("Oslo").lookup, Desk("Rome").lookup
    assert offered(oslo) == ["order_id"]
    assert (await approved(oslo, order_id="1"))[1].output == ["Oslo", "1"]
    assert await rome("2") == await Desk.lookup(Desk("Rome"), "2") == ["Rome", "2"]
    assert await output_of(Desk.kind) == "Desk"
    assert await output_of(Desk("Oslo").double, number=2) == 4
    with pytest.raises(ConfigError, match=r"lookup.*instance"):
        ai.Agent([Desk.lookup])


class NotGiven: ...


class Unset(enum.Enum):
    TOKEN = 0


@pytest.mark.parametrize("sentinel", [object(), NotGiven(), Unset.TOKEN, dataclasses.MISSING])
async def test_a_sentinel_default_is_passed_and_not_shown(sentinel):
    @ai.tool(require_approval=True)
    def rename(name: str = sentinel):
        return name is sentinel

    assert "default" not in rename.spec.schema["properties"]["name"]
    seen, result = await approved(rename, name=None)
    assert (seen, result.output) == ({}, True)


async def test_odd_defaults_leave_the_schema_valid_json():
    class Range(BaseModel):
        high: float = Field(math.inf, le=math.inf)

    not_given = NotGiven()

    @ai.tool
    def search(
        within: Range,
        low: float = -math.inf,
        both: tuple[float, float] = (0, math.inf),
        size: Annotated[int | NotGiven, Field(description="Rows")] = not_given,
    ):
        return within.high == -low == both[1] and size is not_given

    assert "default" not in json.dumps(search.spec.schema, allow_nan=False)
    assert search.spec.schema["properties"]["size"]["type"] == "integer"
    assert await output_of(search, within={}) is True


async def test_a_plain_rule_runs_off_the_loop():
    threads = []

    @ai.tool(require_approval=lambda *_: bool(threads.append(threading.current_thread())))
    async def pay(): ...

    await output_of(pay)
    assert threads and threading.current_thread() not in threads


def test_a_hint_with_no_schema_is_refused_by_parameter():
    def query(sql: str, lock: threading.Thread, more: Any): ...

    with pytest.raises(ConfigError, match=r"'lock'.*functools\.partial"):
        ai.tool(query)
