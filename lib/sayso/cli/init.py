"""`sayso init`: a project laid out like Sayso's own, with a copy of the library in lib/.

With that copy it builds anywhere, and no installer ever looks Sayso's name up in a registry.
"""

import json
import re
import shutil
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from sayso.cli.project import PACKAGE, example
from sayso.errors import ConfigError
from sayso.platforms.private_files import PRIVATE, PUBLIC
from sayso.platforms.pyproject import read_pyproject
from sayso.platforms.vercel_waker import SUBSCRIBER

COPIED = ("api/agent.py", "api/index.py", "api/aws_lambda.py", SUBSCRIBER, "vercel.json", PUBLIC)
EXTRAS = ("jwt", "mcp", "otel", "postgres", "redis")

GITIGNORE = [*PRIVATE, f"!{PUBLIC}", "__pycache__", ".venv", "node_modules", ".vercel", "/build"]
VERCELIGNORE = [*PRIVATE, f"!{PUBLIC}", ".*_cache", "/.ci", "/build", "/dist", "/docs", "/tests"]

PYPROJECT = """\
[build-system]
requires = {build_requires}
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "0.1.0"
requires-python = "{python}"
classifiers = ["Private :: Do Not Upload"]
# These are Sayso's, whose code is in lib/sayso. Add your own tools' packages.
dependencies = {dependencies}

[project.optional-dependencies]
{extras}

[project.scripts]
sayso = "sayso.cli:main"

[dependency-groups]
# The extras to deploy, such as "{name}[jwt,otel]".
deploy = []
# For api/vercel_queue.py. It is left out of the Lambda zip.
vercel = {vercel_group}

[tool.hatch.build.targets.wheel]
packages = ["lib/sayso"]

[tool.uv]
default-groups = ["deploy", "vercel"]
cache-keys = [{{ file = "pyproject.toml" }}, {{ file = "lib/**/*" }}]

# vercel-queue asks for HTTP/2 and never uses it. If h2 were there, every cold start would load it.
[[tool.uv.dependency-metadata]]
{queue_metadata}
[tool.vercel]
entrypoint = "{entrypoint}"
scripts.build = "{build_step}"

[[tool.vercel.subscribers]]
entrypoint = "{subscriber}"
"""


def init(folder: Path) -> None:
    source, name = example(), _name_for(folder)
    service = (source / "serverless.yml").read_text(encoding="utf-8")
    files = {path: (source / path).read_text(encoding="utf-8") for path in COPIED} | {
        # Two projects with one service name would deploy over each other.
        "serverless.yml": re.sub(r"(?m)^service: .*$", f"service: {name}", service),
        "pyproject.toml": _pyproject(source, name),
        ".gitignore": _lines(GITIGNORE),
        ".vercelignore": _lines(VERCELIGNORE),
    }
    if taken := [path for path in (*files, "lib/sayso") if (folder / path).exists()]:
        raise ConfigError(f"{folder} already has {', '.join(taken)}. Name a new folder.")
    ignore = shutil.ignore_patterns("__pycache__", "example")
    shutil.copytree(PACKAGE, folder / "lib/sayso", ignore=ignore)
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    print(f"Created {folder}. Its tools are in api/agent.py; run `sayso dev` there to try them.")


def _name_for(folder: Path) -> str:
    """A name for the package and the stack. AWS limits the role's name, which includes it."""
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    words = "-".join(re.findall(r"[a-z0-9]+", plain.lower()))
    # With the prefix, a folder called `redis` doesn't clash with the dependency `redis`.
    return f"sayso-{words or 'app'}"[:28].rstrip("-")


def _pyproject(source: Path, name: str) -> str:
    ours = read_pyproject(source)
    project, vercel = ours["project"], ours["tool"]["vercel"]
    (queue,) = ours["tool"]["uv"]["dependency-metadata"]
    extras = project["optional-dependencies"]
    listed = (f"    {json.dumps(requirement)}," for requirement in project["dependencies"])
    return PYPROJECT.format(
        name=name,
        build_requires=json.dumps(ours["build-system"]["requires"]),
        python=project["requires-python"],
        dependencies=f"[\n{_lines(listed)}]",
        extras="\n".join(f"{extra} = {json.dumps(extras[extra])}" for extra in EXTRAS),
        entrypoint=vercel["entrypoint"],
        build_step=vercel["scripts"]["build"],
        vercel_group=json.dumps(ours["dependency-groups"]["vercel"]),
        queue_metadata=_lines(f"{key} = {json.dumps(value)}" for key, value in queue.items()),
        subscriber=vercel["subscribers"][0]["entrypoint"],
    )


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
