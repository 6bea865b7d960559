"""How a tool is refused at start-up."""

from sayso.errors import ConfigError


def unusable(name: str, why: str) -> ConfigError:
    return ConfigError(f"The tool {name!r} can't be used: {why}.")
