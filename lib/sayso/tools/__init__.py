"""Tools: what a model may call, and when a person must agree first."""

from sayso.messages.waits import ToolApproval
from sayso.tools.base import DEFAULT_TIMEOUT, Arguments, Tool, ToolOptions, Toolset
from sayso.tools.context import CallScope, ToolContext
from sayso.tools.function import FunctionTool, tool
from sayso.tools.rules import Approval, Rule, RuleFunction
from sayso.tools.running import awaited, call_off_loop

__all__ = [
    "DEFAULT_TIMEOUT",
    "Approval",
    "Arguments",
    "CallScope",
    "FunctionTool",
    "Rule",
    "RuleFunction",
    "Tool",
    "ToolApproval",
    "ToolContext",
    "ToolOptions",
    "Toolset",
    "awaited",
    "call_off_loop",
    "tool",
]
