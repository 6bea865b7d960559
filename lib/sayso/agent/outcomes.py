"""A call's result, from what its tool returned or said, within the limits."""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from sayso.data import well_formed
from sayso.messages import ToolResult
from sayso.tools.results import MAX_RESULT_BYTES, as_json

MAX_ERROR_CHARACTERS = 16_000


def failure(message: str) -> ToolResult:
    return ToolResult(status="error", output=bounded(message))


def bounded(message: str) -> str:
    cut = " [The rest is cut off.]" if len(message) > MAX_ERROR_CHARACTERS else ""
    return well_formed(message[:MAX_ERROR_CHARACTERS]) + cut


def success(name: str, value: Any, clean: Callable[[Any], Any] = lambda value: value) -> ToolResult:
    output = clean(as_json(value))
    if (size := len(to_json(output))) > MAX_RESULT_BYTES:
        return failure(
            f"{name} did run, but its result is over the limit of {MAX_RESULT_BYTES:,} bytes, "
            "and was not kept."
        )
    return ToolResult(status="ok", output=output, size=size)
