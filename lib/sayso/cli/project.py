"""The project in the current folder: its .env and its app, or else the example's."""

import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from sayso.errors import ConfigError

PACKAGE = Path(__file__).resolve().parents[1]


def example() -> Path:
    """The folder with the example's api/ and deploy files: the wheel's, or the checkout itself."""
    for folder in (PACKAGE / "example", PACKAGE.parents[1]):
        if (folder / "api/index.py").exists():
            return folder
    raise ConfigError("This copy of Sayso has no example. Install it from a clone or its git URL.")


def read_dotenv() -> set[str]:
    """Add .env, and .env.local over it, to the environment, whose own values win.

    Returns the names that only .env.local has.
    """
    own, local = _values(".env"), _values(".env.local")
    only_local = local.keys() - own.keys() - os.environ.keys()
    # `vercel env pull` writes .env.local, with an empty value for each secret that it can't read.
    for name, value in (own | local).items():
        os.environ.setdefault(name, value or own.get(name, ""))
    return only_local


def _values(file: str) -> dict[str, str]:
    try:
        found = dotenv_values(file, encoding="utf-8-sig")
    except ValueError:
        raise ConfigError(f"{file} isn't UTF-8 text. Save it as UTF-8.") from None
    return {name: value for name, value in found.items() if value is not None}


def uses_example(name: str | None) -> bool:
    return name is None and not Path("api/index.py").exists()


def load_app(name: str | None) -> Any:
    """Import MODULE:APP. An error in the user's own code is raised as it is, for its traceback."""
    if uses_example(name):
        # Loaded by its path, since a normal import could find another package called api.
        spec = ModuleSpec("api", None, is_package=True)
        spec.submodule_search_locations = [str(example() / "api")]
        sys.modules["api"] = module_from_spec(spec)
    else:
        sys.path.insert(0, os.getcwd())
    path, _, attribute = (name or "api.index").strip().partition(":")
    module = path.removeprefix("./").removesuffix(".py").replace("/", ".").replace("\\", ".")
    if not all(word.isidentifier() for word in module.split(".")):
        raise ConfigError(f"{name!r} doesn't name an app. Write MODULE:APP, as in api.index:app.")
    try:
        found = pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ConfigError(f"There is no module {module} in {os.getcwd()}.") from None
    app = getattr(found, attribute or "app", None)
    if not callable(app):
        raise ConfigError(f"{module} has no app called {attribute or 'app'}. See create_app().")
    return app
