"""The Vercel AI SDK's UI message stream, as `useChat` speaks it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sayso.protocols.sse import format_sse
from sayso.protocols.vercel.handler import HEADERS, WAITING, VercelProtocolHandler
from sayso.protocols.vercel.history import from_chat_messages
from sayso.protocols.vercel.posted import approval_responses, parse_request, to_chat_messages

__all__ = [
    "HEADERS",
    "WAITING",
    "VercelProtocolHandler",
    "approval_responses",
    "format_sse",
    "from_chat_messages",
    "parse_request",
    "to_chat_messages",
]

if TYPE_CHECKING:
    from sayso.protocols.vercel.parts import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The parts are built on first use. The app itself writes JSON without them."""
        if not name.endswith("Part"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.parts"), name)
