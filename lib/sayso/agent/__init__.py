"""The agent runtime. It knows nothing of stores or HTTP: `host.py` is all that it asks of them."""

from sayso.agent.agent import Agent
from sayso.agent.context import Context
from sayso.agent.runner import ToolRunner
from sayso.agent.stream import Stream

__all__ = ["Agent", "Context", "Stream", "ToolRunner"]
