"""A project's pyproject.toml, which says what each platform builds and serves."""

import tomllib
from pathlib import Path
from typing import Any

from sayso.errors import ConfigError


def read_pyproject(project: Path) -> dict[str, Any]:
    """Empty if there is none."""
    try:
        return tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ConfigError(f"pyproject.toml can't be read: {error}") from None
