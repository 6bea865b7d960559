"""What an agent is made of: its tools, its instructions and its limits."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any, Generic, NamedTuple

from pydantic import BaseModel
from typing_extensions import TypeVar

from sayso.agent.output import parse_output
from sayso.errors import CannotRunError, ConfigError, SaysoError, UnavailableError
from sayso.models import ModelSettings
from sayso.tools import Tool, ToolContext, Toolset, awaited
from sayso.tools.running import Manager

Output = TypeVar("Output", bound=BaseModel, default=Any)
Tools = Iterable[Tool | Toolset]
AroundTool = Callable[[ToolContext], Manager]


class Offer(NamedTuple):
    """What an agent has for one principal, at one moment."""

    tools: dict[str, Tool]
    instructions: str | None
    #: Why a toolset's tools are missing, if any are.
    outage: UnavailableError | None

    def missing(self, name: str) -> SaysoError:
        """Why an approved call can't be run here."""
        return self.outage or CannotRunError(f"The tool {name} isn't offered here")


class Definition(Generic[Output]):
    """`tools` and `instructions` may each be a function of the run's `ctx`, async or not."""

    def __init__(
        self,
        tools: Tools | Callable[[ToolContext], Tools | Awaitable[Tools]] = (),
        instructions: str | Callable[[ToolContext], str | Awaitable[str]] | None = None,
        *,
        settings: ModelSettings | None = None,
        output: type[Output] | None = None,
        max_steps: int = 50,
        suggestions: Iterable[str] = (),
        around_tool: AroundTool | Callable[[], Manager] | None = None,
    ) -> None:
        if isinstance(tools, str):
            raise ConfigError("An agent's first argument is its tools. Pass text as instructions=.")
        if output is not None and not (isinstance(output, type) and issubclass(output, BaseModel)):
            raise ConfigError(
                "output= takes a pydantic model, since providers answer with an object. Make one "
                f"with a field of the type {output!r}."
            )
        if not (instructions is None or isinstance(instructions, str) or callable(instructions)):
            raise ConfigError(
                "instructions= takes a string, or a function of ctx that returns one."
            )
        if not isinstance(settings, ModelSettings | None):
            raise ConfigError("settings= takes an ai.ModelSettings(...).")
        if not (isinstance(max_steps, int) and max_steps > 0):
            raise ConfigError("max_steps= takes a whole number above zero.")
        if isinstance(tools, Tool | Toolset):
            tools = [tools]
        self.tools = tools if callable(tools) else tuple(tools)
        self.instructions = instructions
        self.settings = settings
        #: The model that the final answer must fit; see `Stream.output`.
        self.output = output
        self.output_schema = output.model_json_schema() if output else None
        #: The most model steps in one reply, over all of its requests.
        self.max_steps = max_steps
        #: What the page suggests in an empty thread.
        self.suggestions = (suggestions,) if isinstance(suggestions, str) else tuple(suggestions)
        #: Makes the context manager that each call and rule runs in.
        self.around_tool = _taking_ctx(around_tool) if around_tool else None
        #: Its offer is the same for everyone, and takes none of the deployer's code to make.
        self.is_fixed = (
            not callable(instructions)
            and not callable(self.tools)
            and not any(isinstance(tool, Toolset) for tool in self.tools)
        )
        if not callable(self.tools):
            _by_name(tool for tool in self.tools if not isinstance(tool, Toolset))

    def output_in(self, text: str) -> Output | None:
        """The typed answer, if this agent has an `output`. Raises ModelError if it doesn't fit."""
        return parse_output(self.output, text) if self.output else None

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for tool in () if callable(self.tools) else self.tools:
                closing.push_async_callback(tool.aclose)

    async def offer(self, ctx: ToolContext) -> Offer:
        listed = await awaited(self.tools(ctx)) if callable(self.tools) else self.tools
        tools, outage = list[Tool](), None
        for item in listed:
            try:
                tools += await item.tools(ctx) if isinstance(item, Toolset) else [item]
            except UnavailableError as error:
                outage = error
        given = self.instructions
        instructions = await awaited(given(ctx)) if callable(given) else given
        return Offer(_by_name(tools), instructions, outage)


def _taking_ctx(around: Callable[..., Manager]) -> AroundTool:
    """One that needs no argument, such as Django's `transaction.atomic`, is given none."""
    if not callable(around) or isinstance(
        around, AbstractContextManager | AbstractAsyncContextManager
    ):
        raise ConfigError("around_tool= takes a function that returns a context manager.")
    try:
        inspect.signature(around).bind()
    except TypeError:
        return around
    return lambda ctx: around()


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if isinstance(tool, Definition):
            raise ConfigError("To give one agent another, pass agent.as_tool(name, description).")
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", tool)
            raise ConfigError(f"{name!r} is not a tool. Decorate it with @ai.tool.")
        if named.setdefault(tool.name, tool) is not tool:
            raise ConfigError(f"Two tools are named {tool.name!r}. Rename one.")
    return named
