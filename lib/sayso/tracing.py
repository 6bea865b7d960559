"""Where a tracer plugs in. With none, a span costs one call."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context
from typing import Any

from sayso.messages import Message, ToolCallPart, ToolResult


class Span:
    def link(self) -> str | None:
        """An id for this span. It is stored, and passed to the turn that resumes the reply."""
        return None

    def step_ended(self, step: Message) -> None:
        pass

    def call_ended(self, result: ToolResult) -> None:
        """Not called for a call that stops to wait. It gets a new span when it goes on."""

    def turn_ended(self, summary: Mapping[str, Any]) -> None:
        """`summary` is the turn's log line."""


class Tracer:
    """Traces nothing. A real tracer overrides what it records."""

    def context(self) -> Context:
        """The context variables that a turn starts with: its parent span, and nothing else.

        Whoever resumes a turn may not be its owner, so their variables must not reach its tools.
        """
        return Context()

    def turn(self, app: str, thread_id: str, link: str | None) -> AbstractContextManager[Span]:
        return _UNTRACED

    def step(self, model_id: str) -> AbstractContextManager[Span]:
        return _UNTRACED

    def call(self, call: ToolCallPart) -> AbstractContextManager[Span]:
        """Spans that are opened inside it, such as a sub-agent's, are its children."""
        return _UNTRACED

    async def flush(self) -> None:
        """Awaited after each turn, before the function may freeze. Never raises."""


_UNTRACED = nullcontext(Span())
