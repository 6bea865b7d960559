"""The promises, for a tool of each framework."""

import asyncio
import sqlite3
import threading
import uuid
from typing import Annotated

import agents
import langchain_core.tools
import pydantic_ai
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_serializer

import sayso as ai
from sayso import adapters
from sayso.errors import ConfigError
from tests.support.tool_runs import approved, output_of, result_of, started

FRAMEWORKS = {
    "langchain": langchain_core.tools.tool,
    "openai_agents": agents.function_tool,
    "pydantic_ai": pydantic_ai.Tool,
}


@pytest.fixture(params=FRAMEWORKS)
def adapt(request):
    adapter, make = getattr(adapters, request.param), FRAMEWORKS[request.param]
    return lambda function, **options: adapter.tool(make(function), **options)


async def test_a_plain_tool_runs_and_is_read_in_a_thread(adapt):
    def count(up_to: int = 2, start: int = 1):
        """Counts."""
        assert threading.current_thread().name.startswith("sayso-tool")
        return sqlite3.connect(":memory:").execute("select ? as a, ? as b", (start, up_to))

    tool = adapt(count)
    assert tool.spec[:2] == ("count", "Counts.")
    assert list(tool.spec.schema["properties"]) == ["up_to", "start"]
    assert await output_of(tool, up_to=None, start="0") == [{"a": 0, "b": 2}]
    assert "up_to" in (await result_of(tool, up_to="many")).output
    assert adapt(count, name="n", description="d").spec[:2] == ("n", "d")


async def test_a_tool_may_take_nothing(adapt):
    async def ping():
        """Pings."""
        return {"up": True}

    assert await output_of(adapt(ping)) == {"up": True}


class Payment(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    account: str = Field(exclude=True)
    key: uuid.UUID = Field(default_factory=uuid.uuid4)

    @field_serializer("cents")
    def hidden(self, cents):
        return 0


@pytest.mark.parametrize("edit", [None, lambda seen: {**seen, "note": "edited"}])
async def test_what_was_seen_is_what_the_function_gets(adapt, edit):
    async def pay(payment: Payment, note: str):
        """Pays."""
        return {"payment": vars(payment), "note": note}

    tool = adapt(pay, require_approval=True)
    seen, result = await approved(tool, edit, payment={"cents": 4, "account": "XX"}, note="n")
    assert seen["payment"]["cents"] == 400
    assert result.output == (edit or dict)(seen)


def test_what_cannot_be_shown_is_refused(adapt):
    def sign_in(name: str, password: SecretStr):
        """Signs in."""

    with pytest.raises(ConfigError, match=r"'sign_in'.*'password'"):
        adapt(sign_in, require_approval=True)


@pytest.mark.parametrize(
    ("error", "status"),
    [(TimeoutError("hunter2"), "error"), (ai.OutcomeUnknownError("the bank timed out"), "unknown")],
)
async def test_a_failure_never_reads_as_ok(adapt, error, status):
    def pay():
        """Pays."""
        raise error

    result = await result_of(adapt(pay))
    assert result.status == status
    assert "hunter2" not in result.output


async def test_a_timeout_is_an_unknown_outcome(adapt):
    async def pay():
        """Pays."""
        await asyncio.sleep(60)

    assert (await result_of(adapt(pay, timeout=0.05))).status == "unknown"


async def test_our_rule_says_who_decides(adapt):
    def pay(amount: int, to: str):
        """Pays."""

    tool = adapt(pay, require_approval=lambda a, _: a["amount"] > 9 and ai.Approval(role="finance"))
    assert await output_of(tool, amount=1, to="a") is None
    assert (await started(tool, amount=10, to="a")).pending[0].role == "finance"


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_what_is_not_its_tool_is_refused_by_name(name):
    with pytest.raises(ConfigError, match="'len'"):
        getattr(adapters, name).tool(len)
