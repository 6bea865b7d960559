"""Serverless LLM agents whose tools wait for a person's approval."""

from importlib import import_module
from typing import TYPE_CHECKING

from sayso.starting import collector_paused

with collector_paused():
    from sayso import errors, events, messages, protocols, tools
    from sayso.agent import Agent, Context, ToolRunner
    from sayso.agent.hooks import defer_hook, hook, resolve_hook
    from sayso.errors import OutcomeUnknownError, SaysoError, ToolError
    from sayso.messages import assistant_message, system_message, user_message
    from sayso.messages.remember import Remember
    from sayso.models import ModelSettings
    from sayso.principal import Principal
    from sayso.providers import get_model
    from sayso.tools import Approval, Tool, ToolContext, Toolset, tool
    from sayso.tools.context import Later

if TYPE_CHECKING:
    from sayso import mcp as mcp
    from sayso import otel as otel
    from sayso import testing
    from sayso import webhook as webhook
    from sayso.app import create_app
    from sayso.threads.notices import Notice
    from sayso.threads.replies import Decided, Reply
    from sayso.threads.views import ApprovalView
    from sayso.web.application import App
    from sayso.web.page import Page

__version__ = "0.2.0"

__all__ = [
    "Agent",
    "App",
    "Approval",
    "ApprovalView",
    "Context",
    "Decided",
    "Later",
    "ModelSettings",
    "Notice",
    "OutcomeUnknownError",
    "Page",
    "Principal",
    "Remember",
    "Reply",
    "SaysoError",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolRunner",
    "Toolset",
    "assistant_message",
    "create_app",
    "defer_hook",
    "errors",
    "events",
    "get_model",
    "hook",
    "messages",
    "protocols",
    "resolve_hook",
    "system_message",
    "testing",
    "tool",
    "tools",
    "user_message",
]

#: Imported on first use, so that `agent.run` alone loads no web framework.
_HOMES = {
    "App": "web.application",
    "ApprovalView": "threads.views",
    "Decided": "threads.replies",
    "Notice": "threads.notices",
    "Page": "web.page",
    "Reply": "threads.replies",
    "create_app": "app",
}

# A type checker that saw this would take any misspelt name for `Any`.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("mcp", "otel", "testing", "webhook"):
            return import_module(f"sayso.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'sayso' has no attribute {name!r}")
        with collector_paused(for_good=name == "create_app"):
            return getattr(import_module(f"sayso.{_HOMES[name]}"), name)
