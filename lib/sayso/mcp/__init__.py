"""Tools from an MCP server, over streamable HTTP."""

from importlib.util import find_spec

from sayso.errors import MissingSettingError
from sayso.mcp.server import Server

__all__ = ["Server"]

if find_spec("mcp") is None:
    raise MissingSettingError("ai.mcp needs the extra sayso[mcp]. Install it.")
