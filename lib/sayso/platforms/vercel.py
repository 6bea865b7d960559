"""The last step of a Vercel build. It fails if a secret is bundled, or if settings disagree.

pyproject.toml names it under [tool.vercel.scripts].
"""

import json
import os
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from sayso.errors import ConfigError
from sayso.platforms.private_files import is_private
from sayso.platforms.pyproject import read_pyproject
from sayso.platforms.vercel_waker import SUBSCRIBER
from sayso.settings import VERCEL_SECONDS, number

ENTRY = "api/index.py"
#: Vercel's builder bundles everything but these, and a few more.
NEVER_BUNDLED = {".git", ".vercel", ".venv", "venv", "node_modules", "__pycache__"}


def private_files(root: Path) -> Iterator[str]:
    """Files with secrets. A local build ignores .vercelignore, and would bundle them."""
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in NEVER_BUNDLED]
        for name in filter(is_private, folders + files):
            yield Path(folder, name).relative_to(root).as_posix()


def duration(root: Path) -> float:
    config = root / "vercel.json"
    functions = json.loads(config.read_bytes()).get("functions", {}) if config.exists() else {}
    # The keys are globs, and the first that fits counts.
    fitting = (glob for glob in functions if fnmatch(ENTRY, glob.replace("**/", "*")))
    seconds = next((functions[glob].get("maxDuration") for glob in fitting), None)
    return seconds if isinstance(seconds, int) else VERCEL_SECONDS


def waking_problem(root: Path) -> str | None:
    """The app sends wake-ups if it has the subscriber's file, so that must also be deployed."""
    module = SUBSCRIBER.removesuffix(".py").replace("/", ".")
    declared = read_pyproject(root).get("tool", {}).get("vercel", {}).get("subscribers", [])
    is_declared = any(each.get("entrypoint", "").partition(":")[0] == module for each in declared)
    if is_declared or not (root / SUBSCRIBER).exists():
        return None
    return (
        "Nothing would receive wake-ups. In pyproject.toml, add a [[tool.vercel.subscribers]] "
        f'table with entrypoint = "{module}:wake", or else delete {SUBSCRIBER}.'
    )


def problems(root: Path) -> Iterator[str]:
    if problem := waking_problem(root):
        yield problem
    if found := sorted(private_files(root)):
        yield (
            f"This build would bundle {', '.join(found)}. Build on Vercel with `vercel deploy`, "
            "which doesn't upload them, or build in a fresh clone."
        )
    budget, allowed = number("SAYSO_TIME_BUDGET_SECONDS") or VERCEL_SECONDS, duration(root)
    if budget > allowed:
        yield (
            f"Vercel ends the function after {allowed} s (maxDuration in vercel.json), and turns "
            f"would plan for {budget:g}. Set SAYSO_TIME_BUDGET_SECONDS={allowed}."
        )


def main() -> None:
    try:
        told = list(problems(Path.cwd()))
    except ConfigError as error:
        told = [error.message]
    if told:
        sys.exit("\n".join(f"sayso: {problem}" for problem in told))
    print("sayso: no private file is bundled, and the time budget fits the duration.")


if __name__ == "__main__":
    main()
