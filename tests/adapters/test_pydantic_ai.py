import pydantic_ai
import pytest
from pydantic import BaseModel, Field
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, Tool

import sayso as ai
from sayso.adapters.pydantic_ai import tool
from sayso.errors import ConfigError
from tests.support.tool_runs import approved, output_of, result_of, started


def pay(ctx: RunContext[None], amount: int):
    if amount > 100 and not ctx.tool_call_approved:
        raise ApprovalRequired
    return amount


def look(ctx: RunContext[None], amount: int, /, *more: int):
    return ctx.tool_name, amount, more


async def test_gated_there_is_gated_here():
    obj = Tool(pay, requires_approval=True, timeout=5)
    wrapped = tool(obj, require_approval=False)
    assert (await approved(wrapped, amount=500))[1].output == 500
    assert wrapped.timeout == 5
    toolset = pydantic_ai.FunctionToolset([pay], requires_approval=True)
    assert (await started(tool(toolset.tools["pay"]), amount=1)).pending


async def test_approval_required_in_the_function_needs_a_rule():
    with pytest.raises(ConfigError, match=r"'pay'.*require_approval="):
        tool(Tool(pay))
    for rule in (True, lambda *_: True):
        assert (await approved(tool(Tool(pay), require_approval=rule), amount=500))[1].output == 500
    result = await result_of(tool(Tool(pay), require_approval=lambda *_: False), amount=500)
    assert result.status == "error"
    assert "needs an approval" in result.output


async def test_an_args_validator_asks_and_refuses():
    def check(ctx, amount):
        if amount > 100 and not ctx.tool_call_approved:
            raise ApprovalRequired
        if amount > 1000:
            raise ModelRetry("Too much.")

    def send(amount: int):
        return amount

    wrapped = tool(Tool(send, args_validator=check))
    assert await output_of(wrapped, amount=5) == 5
    assert (await approved(wrapped, amount=500))[1].output == 500
    assert (await result_of(wrapped, amount=5000)).output == "Too much."
    with_role = tool(Tool(send, args_validator=check), require_approval=ai.Approval(role="ops"))
    assert (await result_of(with_role, amount=5000)).output == "Too much."


async def test_a_sole_model_is_shown_flat():
    class Order(BaseModel):
        order_id: str = Field(alias="orderId")
        count: int = 1

    def place(order: Order):
        return order.count

    wrapped = tool(Tool(place, requires_approval=True))
    seen, result = await approved(wrapped, lambda seen: {**seen, "count": 2}, orderId="1")
    assert (seen, result.output) == ({"orderId": "1", "count": 1}, 2)


async def test_positional_parameters_and_a_json_schema():
    assert await output_of(tool(Tool(look)), amount=1, more=[2]) == ["look", 1, [2]]
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    wrapped = tool(Tool.from_schema(lambda n: n, "echo", None, schema))
    assert await output_of(wrapped, n=1) == 1
    assert (await result_of(wrapped, n="x")).status == "error"


async def test_a_retry_is_an_error_and_metadata_stays_private():
    def find(word: str):
        if not word:
            raise ModelRetry("Give a word.")
        return pydantic_ai.ToolReturn(word, metadata={"key": "hunter2"})

    result = await result_of(tool(Tool(find)), word="")
    assert (result.status, result.output) == ("error", "Give a word.")
    assert await output_of(tool(Tool(find)), word="a") == "a"


def later():
    raise CallDeferred


@pytest.mark.parametrize(
    ("obj", "why"),
    [
        (Tool(look, prepare=lambda ctx, definition: None), "prepare"),
        (Tool(look, sequential=True), "sequential"),
        (Tool(later), "CallDeferred"),
    ],
)
def test_what_needs_the_run_is_refused(obj, why):
    with pytest.raises(ConfigError, match=f"{obj.name}.*{why}"):
        tool(obj)
