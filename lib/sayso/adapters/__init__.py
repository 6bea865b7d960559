"""Other frameworks' tools, under Sayso's promises. Each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.adapters import langchain as langchain
    from sayso.adapters import openai_agents as openai_agents
    from sayso.adapters import pydantic_ai as pydantic_ai


def __getattr__(name: str) -> Any:
    if name not in ("langchain", "openai_agents", "pydantic_ai"):
        raise AttributeError(f"module 'sayso.adapters' has no attribute {name!r}")
    return import_module(f"sayso.adapters.{name}")
