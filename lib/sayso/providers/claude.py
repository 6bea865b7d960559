"""Claude's rules for thinking and typed output, which hold on Anthropic's API and on Bedrock."""

import re
from typing import Any, NamedTuple

from pydantic_core import to_json

from sayso.models import ModelRequest, ModelSettings
from sayso.providers.history import Json, asking_for, forces_a_call, system_texts

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
_FORMATS = ("date-time", "time", "date", "duration", "email", "uri", "ipv4", "ipv6", "uuid")
_KEYWORDS = ("type", "enum", "const", "required", "title", "description")


class Thinking(NamedTuple):
    config: Json | None = None
    effort: str | None = None


def version(name: str) -> tuple[int, int] | None:
    """Such as (4, 5) for `claude-opus-4-5-20251101`. None for a model that isn't Claude."""
    found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?", name.lower())
    if found:
        return int(found[1]), int(found[2] or 0)
    return (5, 0) if "claude" in name.lower() else None


def output_limit(name: str, settings: ModelSettings) -> int:
    """A model that allows fewer says so, and is then asked for those."""
    return settings.max_output_tokens or (32_000 if (version(name) or (0, 0)) >= (4, 0) else 8192)


def temperature(name: str, settings: ModelSettings, thinking: Thinking) -> float | None:
    is_refused = thinking.config or (version(name) or (0, 0)) >= (4, 7)
    return None if is_refused else settings.temperature


def thinking(name: str, request: ModelRequest, settings: ModelSettings, model_id: str) -> Thinking:
    effort, release = settings.reasoning_effort, version(name) or (0, 0)
    if effort is None:
        return Thinking()
    if effort == "none":
        # Earlier models think only when asked, and most later ones refuse to be told not to.
        return Thinking(effort="low" if release >= (5, 0) else None)
    may_think = not forces_a_call(request, settings)
    if release >= (4, 6):
        config = {"type": "adaptive", "display": "summarized"} if may_think else None
        return Thinking(config, "low" if effort == "minimal" else effort)
    limit = output_limit(name, settings)
    budget = max(1024, min(_BUDGETS[effort], limit * 3 // 4))
    if may_think and budget < limit and _began_by_thinking(request, model_id):
        return Thinking({"type": "enabled", "budget_tokens": budget})
    return Thinking()


def _began_by_thinking(request: ModelRequest, model_id: str) -> bool:
    """Thinking on a budget can't be turned on in the middle of a run of tool calls."""
    first = None
    for message in reversed(request.messages):
        if not message.calls:
            break
        first = message
    return first is None or (
        first.model == model_id and any(p.type == "reasoning" and p.state for p in first.parts)
    )


def system_and_format(request: ModelRequest, *, is_enforced: bool) -> tuple[list[str], Json | None]:
    """The system texts, and the output schema if the model can be held to it.

    If it can't, the texts ask for the schema instead.
    """
    texts, schema = system_texts(request), request.output_schema
    if not schema:
        return texts, None
    if is_enforced:
        try:
            return texts, _closed(schema, schema.get("$defs", {}), ())
        except _NotEnforceable:
            pass
    return [*texts, asking_for(schema)], None


class _NotEnforceable(Exception):
    """The schema is recursive, or allows any value or any key."""


def _closed(schema: Any, definitions: Json, inside: tuple[str, ...]) -> Json:
    """`schema` in the keywords that Claude enforces. The others move into descriptions."""
    if not isinstance(schema, dict):
        raise _NotEnforceable
    rest = {key: value for key, value in schema.items() if key != "$defs"}
    if reference := rest.pop("$ref", None):
        name = reference.removeprefix("#/$defs/")
        if name in inside or name not in definitions:
            raise _NotEnforceable
        return _closed({**definitions[name], **rest}, definitions, (*inside, name))
    closed = {key: rest.pop(key) for key in _KEYWORDS if key in rest}
    if options := rest.pop("anyOf", None) or rest.pop("oneOf", None):
        closed["anyOf"] = [_closed(option, definitions, inside) for option in options]
        rest.pop("discriminator", None)
    elif not closed.keys() & {"type", "enum", "const"}:
        raise _NotEnforceable
    if closed.get("type") == "object":
        if "properties" not in rest or rest.pop("additionalProperties", False):
            raise _NotEnforceable
        fields = rest.pop("properties").items()
        closed["properties"] = {key: _closed(each, definitions, inside) for key, each in fields}
        closed["additionalProperties"] = False
    elif closed.get("type") == "array":
        closed["items"] = _closed(rest.pop("items", None), definitions, inside)
    if rest.get("format") in _FORMATS:
        closed["format"] = rest.pop("format")
    if rest:
        closed["description"] = f"{closed.get('description', '')} {to_json(rest).decode()}".strip()
    return closed
