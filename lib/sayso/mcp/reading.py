"""Reading the tools that a server lists, and the results that it gives, as they come in JSON."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from sayso.data import plain
from sayso.errors import ConfigError
from sayso.schemas import check_usable


class Definition(NamedTuple):
    """A tool, under the server's own name for it."""

    name: str
    description: str
    schema: dict[str, Any]
    #: Why it can't be offered. A provider refuses a whole request over one bad schema.
    fault: str | None = None


def definitions_of(tools: list[Any]) -> Iterator[Definition]:
    for tool in tools:
        if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
            description = str(tool.get("description") or "")
            try:
                yield Definition(name, description, _schema(tool.get("inputSchema") or {}))
            except (ConfigError, ValueError) as error:
                yield Definition(name, description, {}, str(error))


def _schema(given: Any) -> dict[str, Any]:
    """Some servers leave the type out, or write null for `required` and `properties`."""
    if not isinstance(given, dict):
        raise ValueError("Its schema is not an object")
    schema = {key: value for key, value in plain(given).items() if value is not None}
    types = schema.get("type", "object")
    if "object" not in (types if isinstance(types, list) else [types]):
        raise ValueError("Its arguments are not an object")
    schema["type"] = "object"
    check_usable(schema)
    return schema


def output_of(result: dict[str, Any]) -> Any:
    """A result's text, its structured content, or both if the text says anything more."""
    blocks, data = result.get("content"), result.get("structuredContent")
    texts = list(map(_text, blocks)) if isinstance(blocks, list) else []
    if data is None:
        return "\n".join(texts)
    # Servers repeat the data as text. Their SDK wraps what isn't an object, and splits a list.
    inner = data.get("result") if isinstance(data, dict) else data
    copies: list[Any] = [data, inner, *(inner if isinstance(inner, list) else ()), "", {}]
    known = {each if isinstance(each, str) else _canonical(each) for each in copies}
    more = [text for text in texts if text not in known and _as_json(text) not in known]
    return {"text": "\n".join(more), "data": data} if more else data


def _text(block: Any) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "name": name, "uri": uri}:
            return f"{name}: {uri}"
        case {"type": kind}:
            return f"[The result's {kind} content is left out.]"
    return _canonical(block)


def _as_json(text: str) -> str | None:
    try:
        return _canonical(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
