"""For testing your own agents and tools, offline."""

from typing import TYPE_CHECKING

from sayso.testing.chat import Chat
from sayso.testing.direct import tool_context
from sayso.testing.script import ScriptedCall, ScriptedModel, Step, call

__all__ = ["Chat", "ScriptedCall", "ScriptedModel", "Step", "call", "tool_context"]

if TYPE_CHECKING:
    from sayso.testing.store_contract import StoreContract as StoreContract
else:

    def __getattr__(name: str) -> object:
        """`StoreContract` needs pytest, which nothing else here does."""
        if name != "StoreContract":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import pytest

        pytest.register_assert_rewrite("sayso.testing.store_contract")
        from sayso.testing.store_contract import StoreContract

        return StoreContract
