"""What a model has refused in a request, and the request without it.

Which settings and schemas a model takes changes with every release, so there is no table of
models. When a refusal names something that a step can do without, the step is asked again
without it.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from sayso.models import ModelRequest, ModelSettings, ToolSpec
from sayso.providers.failures import Rejection
from sayso.providers.history import asking_for, forces_a_call
from sayso.providers.tool_schemas import fitted

_EFFORT = r"effort|(unsupported|unknown) parameter: .reasoning"
_TOOL_CHOICE = r"tool.?choice"
_OUTPUT_SCHEMA = r"response.?(format|schema)|output.?config|text.?format|structured output"
_MOST_OUTPUT = (
    r"(?:model limit of |max_tokens: \d+ > |range of max_tokens (?:is|should be) \[1, )(\d+)"
    r"|at most (\d+) completion tokens"
)
_TOOL_SCHEMA = r"schema|function.?declarations|grammar"
#: Gemini numbers its functions within one tool, so its form is tried first.
_TOOL_NUMBERS = (r"function.?declarations\[(\d+)", r"\btools[.\[/](\d+)")
_NEXT_EFFORT = {"none": "minimal", "minimal": "low"}
#: Azure's limit.
_SHORT_DESCRIPTION = 1024


class Concession(NamedTuple):
    """One thing that isn't sent as it was given."""

    #: What the log says of it.
    told: str
    #: Tells apart two that are logged alike, such as those of two tools with one name.
    of: Hashable = None


class Concessions(NamedTuple):
    made: frozenset[Concession] = frozenset()
    #: The most output tokens that the model may be asked for, once it has said.
    output_limit: int | None = None
    #: Whether every tool gets its simplest schema.
    simplest: bool = False

    def applied(self, request: ModelRequest) -> ModelRequest:
        tools = [
            ToolSpec(name, description, fitted(schema, simplest=simplest))
            for (name, description, schema), simplest in self._offered(request.tools)
        ]
        request = request._replace(tools=tools)
        if not self.made:
            return request
        request = self._with_settings(request, request.settings or ModelSettings())
        if request.output_schema and _NO_OUTPUT_SCHEMA in self.made:
            request = _instructed(request, asking_for(request.output_schema))
            return request._replace(output_schema=None)
        return request

    def after(self, rejection: Rejection, request: ModelRequest) -> "Concessions | None":
        """These and one more, if `rejection` names something that `request` can do without."""
        if not rejection.is_about_the_request:
            return None
        if found := rejection.numbers(_MOST_OUTPUT):
            if not 0 < found[0] < (self.output_limit or found[0] + 1):
                return None
            lowered = Concession(f"max_output_tokens is lowered to {found[0]}")
            return self._replace(made=self.made | {lowered}, output_limit=found[0])
        named = _refused_setting(rejection, self.applied(request))
        more = {named} if named else set(self._refused_tools(rejection, request.tools))
        return self._replace(made=self.made | more) if more - self.made else None

    def _offered(self, tools: Sequence[ToolSpec]) -> Iterator[tuple[ToolSpec, bool]]:
        """Each tool that is still sent, and whether with its simplest schema."""
        for tool in tools:
            if not self.made:
                yield tool, self.simplest
            elif _left_out(tool) not in self.made:
                is_refused = _simplified(tool) in self.made
                short = tool._replace(description=tool.description[:_SHORT_DESCRIPTION])
                yield short if is_refused else tool, is_refused or self.simplest

    def _with_settings(self, request: ModelRequest, settings: ModelSettings) -> ModelRequest:
        effort: Any = settings.reasoning_effort
        while effort and _other_effort(effort) in self.made:
            effort = _NEXT_EFFORT.get(effort)
        changes: dict[str, Any] = {"reasoning_effort": effort}
        settings = settings.model_copy(update=changes)
        if _no_temperature(settings) in self.made:
            changes["temperature"] = None
        if self.output_limit:
            wanted = settings.max_output_tokens or self.output_limit
            changes["max_output_tokens"] = min(wanted, self.output_limit)
        choice = settings.tool_choice
        if forces_a_call(request, settings) and _unforced(settings) in self.made:
            changes["tool_choice"] = None
            which = "one of your tools" if choice == "required" else f"the tool {choice}"
            request = _instructed(request, f"You must call {which} now, before you answer.")
        return request._replace(settings=settings.model_copy(update=changes))

    def _refused_tools(
        self, rejection: Rejection, tools: Sequence[ToolSpec]
    ) -> Iterator[Concession]:
        """A refused tool is simplified, and then left out. If none is named, all are simplified."""
        offered = [t for t in tools if _left_out(t) not in self.made]
        numbers = next(filter(None, map(rejection.numbers, _TOOL_NUMBERS)), [])
        named = [tool for number, tool in enumerate(offered) if number in numbers]
        if not numbers and rejection.mentions(_TOOL_SCHEMA):
            named = [tool for tool in offered if rejection.mentions(_naming(tool))]
            if not named:
                yield from map(_simplified, offered)
        for tool in named:
            yield _left_out(tool) if _simplified(tool) in self.made else _simplified(tool)


def _refused_setting(rejection: Rejection, sent: ModelRequest) -> Concession | None:
    settings = sent.settings or ModelSettings()
    if settings.temperature is not None and rejection.mentions("temperature"):
        return _no_temperature(settings)
    if forces_a_call(sent, settings) and rejection.mentions(_TOOL_CHOICE):
        return _unforced(settings)
    if settings.reasoning_effort and rejection.mentions(_EFFORT):
        return _other_effort(settings.reasoning_effort)
    if sent.output_schema and rejection.mentions(_OUTPUT_SCHEMA):
        return _NO_OUTPUT_SCHEMA
    return None


_NO_OUTPUT_SCHEMA = Concession("the output schema is asked for in the instructions")


def _no_temperature(settings: ModelSettings) -> Concession:
    # This and the next may be refused only while the model reasons.
    return Concession(f"temperature={settings.temperature} is left out", settings.reasoning_effort)


def _unforced(settings: ModelSettings) -> Concession:
    return Concession("tool_choice is asked for in the instructions", settings.reasoning_effort)


def _other_effort(effort: str) -> Concession:
    return Concession(
        f"reasoning_effort={effort} becomes {_NEXT_EFFORT.get(effort, 'the default')}"
    )


def _simplified(tool: ToolSpec) -> Concession:
    return Concession(f"the tool {tool.name} gets a simpler schema", to_json(tool.schema))


def _left_out(tool: ToolSpec) -> Concession:
    return Concession(f"the tool {tool.name} is not offered", to_json(tool.schema))


def _naming(tool: ToolSpec) -> str:
    """A name counts only where it is given as one, since a tool may be called `schema`."""
    return rf"(function|tool|for) ['\"`\\]*{re.escape(tool.name.lower())}(?![\w-]| ['\"`\\])"


def _instructed(request: ModelRequest, more: str) -> ModelRequest:
    return request._replace(instructions=f"{request.instructions or ''}\n\n{more}".lstrip())
