from typing import Annotated

import pytest
from langchain_core import tools
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, field_validator

from sayso.adapters.langchain import tool
from sayso.errors import ConfigError
from tests.support.tool_runs import approved, output_of, result_of


class Dollars(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


class Pay(tools.BaseTool):
    name: str = "pay"
    description: str = "Pays."

    def _run(self, amount: int, config: RunnableConfig, run_manager=None):
        return amount


class AsyncPay(Pay):
    async def _arun(self, amount: int):
        return -amount


@pytest.mark.parametrize(
    ("obj", "args", "output"),
    [
        (Pay(), {"amount": 4}, 4),
        (AsyncPay(), {"amount": 4}, -4),
        (Pay(args_schema=Dollars), {"amount": 4}, 400),
        (Pay(args_schema=Dollars.model_json_schema()), {"amount": 4}, 4),
        (tools.Tool("shout", lambda text: text.upper(), "Shouts."), {"tool_input": "a"}, "A"),
        (tools.Tool("shout", str.upper, "Shouts."), {"tool_input": "a"}, "A"),
    ],
)
async def test_each_kind_of_tool(obj, args, output):
    wrapped = tool(obj, require_approval=True)
    assert list(wrapped.spec.schema["properties"]) == list(args)
    assert (await approved(wrapped, **args))[1].output == output


@pytest.mark.parametrize(
    ("handler", "told"), [(True, "No funds"), ("Sorry", "Sorry"), (lambda e: f"{e}!", "No funds!")]
)
async def test_a_handled_error_is_still_an_error(handler, told):
    def pay():
        """Pays."""
        raise tools.ToolException("No funds")

    obj = tools.StructuredTool.from_function(pay, handle_tool_error=handler)
    result = await result_of(tool(obj))
    assert (result.status, result.output) == ("error", told)


async def test_a_validation_error_after_the_start_is_an_error():
    def pay():
        """Pays, and can't read the bank's answer."""
        Dollars(amount="?")

    obj = tools.StructuredTool.from_function(pay, handle_validation_error=True)
    assert (await result_of(tool(obj))).status == "error"


async def test_messages_and_artifacts():
    @tools.tool
    def declined():
        """Declines."""
        return ToolMessage("Declined", tool_call_id="1", status="error")

    @tools.tool(response_format="content_and_artifact")
    def search():
        """Searches."""
        return "Two kettles", {"internal": 1}

    assert (await result_of(tool(declined))).status == "error"
    assert await output_of(tool(search)) == "Two kettles"


async def test_it_gets_its_config_and_call_id_and_the_model_cannot_set_them():
    @tools.tool
    def who(id: Annotated[str, tools.InjectedToolCallId], config: RunnableConfig):
        """Says who."""
        ctx = config["configurable"]["sayso"]
        return ctx.principal.id, id == ctx.idempotency_key

    assert tool(who).spec.schema["properties"] == {}
    assert await output_of(tool(who), id="forged") == ["ann", True]


async def test_arguments_are_never_taken_for_a_whole_call():
    @tools.tool(args_schema={"type": "object"})
    def log(type: str, args: dict):
        """Logs."""
        return type, args

    assert await output_of(tool(log), type="tool_call", args={"a": 1}) == ["tool_call", {"a": 1}]


async def test_a_callback_can_still_stop_it():
    class Veto(BaseCallbackHandler):
        raise_error = True

        def on_tool_start(self, *args, **kwargs):
            raise PermissionError

    assert (await result_of(tool(Pay(callbacks=[Veto()])), amount=1)).status == "error"


def interrupt(question): ...


interrupt.__module__ = "langgraph.types"


@tools.tool
def needs_user(user: Annotated[str, tools.InjectedToolArg]):
    """Needs the graph."""


@tools.tool
def asks():
    """Asks through the graph."""
    interrupt("Go on?")


class Guarded(Pay):
    def invoke(self, *args, **kwargs):
        raise PermissionError


@pytest.mark.parametrize(
    ("obj", "why"), [(needs_user, "'user'"), (asks, "interrupt"), (Guarded(), "invoke")]
)
def test_what_needs_the_graph_is_refused(obj, why):
    with pytest.raises(ConfigError, match=f"{obj.name}.*{why}"):
        tool(obj)
