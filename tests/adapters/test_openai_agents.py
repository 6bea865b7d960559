import asyncio
import dataclasses
import json
from typing import Annotated

import agents
import pytest
from agents import RunContextWrapper, function_tool
from pydantic import AfterValidator

from sayso.adapters.openai_agents import tool
from sayso.errors import ConfigError
from tests.support.tool_runs import approved, output_of, result_of, started


def pay(ctx: RunContextWrapper[None], amount: int):
    if amount < 0:
        raise ValueError("hunter2")
    return ctx.tool_name, amount


async def is_large(ctx, params, call_id):
    return params["amount"] > 100


async def test_gated_there_is_gated_here():
    always = tool(function_tool(pay, needs_approval=True), require_approval=lambda *_: False)
    assert (await started(always, amount=1)).pending
    wrapped = tool(function_tool(pay, needs_approval=is_large))
    assert await output_of(wrapped, amount=5) == ["pay", 5]
    assert (await approved(wrapped, amount="500"))[1].output == ["pay", 500]


async def test_a_predicate_is_not_trusted_with_converted_arguments():
    def send(amount: Annotated[int, AfterValidator(lambda cents: cents // 100)]): ...

    assert (await started(tool(function_tool(send, needs_approval=is_large)), amount=500)).pending


async def test_its_error_and_timeout_strings_are_not_results():
    async def slow():
        await asyncio.sleep(60)

    soothing = function_tool(pay, failure_error_function=lambda ctx, error: "Fine")
    assert (await result_of(tool(soothing), amount=-1)).status == "error"
    assert (await result_of(tool(function_tool(slow, timeout=0.05)))).status == "unknown"


async def test_a_tool_built_by_hand():
    async def invoke(ctx, text):
        return agents.ToolOutputText(text=str(json.loads(text)["amount"]))

    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    wrapped = tool(agents.FunctionTool("pay", "Pays.", schema, invoke, needs_approval=is_large))
    assert await output_of(wrapped, amount=5) == "5"
    assert (await approved(wrapped, amount=500))[1].output == "500"


async def test_a_failure_behind_ones_own_wrapper_is_not_ok():
    inner = function_tool(pay)

    async def logged(ctx, text):
        return await inner.on_invoke_tool(ctx, text)

    result = await result_of(tool(dataclasses.replace(inner, on_invoke_tool=logged)), amount=-1)
    assert (result.status, result.output) == ("error", "pay failed.")


async def test_a_callable_object():
    class Double:
        async def __call__(self, n: int):
            return 2 * n

    assert await output_of(tool(function_tool(Double())), n=2) == 4


GUARDRAIL = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.allow())


@pytest.mark.parametrize(
    ("obj", "why"),
    [
        (function_tool(pay, is_enabled=lambda ctx, agent: True), "is_enabled"),
        (function_tool(pay, tool_input_guardrails=[GUARDRAIL]), "guardrails"),
        (agents.Agent("helper").as_tool("ask", "Asks."), "as_tool"),
    ],
)
def test_what_needs_the_sdks_agent_is_refused(obj, why):
    with pytest.raises(ConfigError, match=f"{obj.name}.*{why}"):
        tool(obj)
