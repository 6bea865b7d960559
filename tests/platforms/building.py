"""Copies of the project, and the makers' tools that build them. .ci/deploy-tools installs those."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from sayso.cli.package import python_path
from tests.support import needs

TOOLS = needs.ROOT / ".ci/tools"
TEMPLATE = ".serverless/cloudformation-template-update-stack.json"
OFFLINE = {
    "VERCEL_TELEMETRY_DISABLED": "1",
    "NO_UPDATE_NOTIFIER": "1",
    "SLS_TELEMETRY_DISABLED": "1",
    "SLS_NOTIFICATIONS_MODE": "off",
    "UV_PYTHON_DOWNLOADS": "never",
}
#: It is in every file that must stay at home.
CANARY = "canary-7f3a91c2"
PRIVATE_FILES = (".env", ".env.prod", "api/.env", "api/orders.db", ".sayso/threads.db-wal")


def tool(name):
    found = TOOLS / name
    return found if found.exists() else needs.missing("run .ci/deploy-tools first")


def run(*command, cwd, env=(), check=True):
    """The finished process, with both of its outputs in `stdout`."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **OFFLINE, **dict(env)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not (check and done.returncode), done.stdout
    return done


def sayso(*arguments, cwd, env=(), check=True):
    return run(sys.executable, "-m", "sayso", *arguments, cwd=cwd, env=env, check=check)


@cache
def uv():
    """The program itself: a pyenv shim breaks once Vercel's builder has written .python-version."""
    ask = ["python", "-c", "import os; print(os.environ['UV'])"]
    command = [needs.program("uv"), "run", "-q", "--no-project", "--python", sys.executable, *ask]
    return run(*command, cwd=needs.ROOT).stdout.strip()


@cache
def runtime_python():
    command = [uv(), "python", "find", "--system", "3.12"]
    found = run(*command, cwd=needs.ROOT, env={"PATH": python_path()}, check=False)
    if found.returncode:
        needs.missing("install Python 3.12")
    return found.stdout.splitlines()[-1]


def bare_python(folder):
    """The runtimes' Python with no packages, so that a bundle can't borrow what it lacks."""
    run(uv(), "venv", "-q", "--no-project", "--python", runtime_python(), folder, cwd=needs.ROOT)
    return folder / "bin/python"


def clone(folder):
    """The tree as it is now, uncommitted work included, without what git ignores."""
    spec = GitIgnoreSpec.from_lines([".git", *(needs.ROOT / ".gitignore").read_text().split()])

    def ignored(parent, names):
        paths = (Path(parent, name).relative_to(needs.ROOT) for name in names)
        return [path.name for path in paths if spec.match_file(f"{path}/")]

    shutil.copytree(needs.ROOT, folder, ignore=ignored)
    return folder


def plant_secrets(project):
    for name in PRIVATE_FILES:
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(f"UNUSED={CANARY}\n")


def holds_secret(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return [file for file in files if CANARY.encode() in file.read_bytes()]


def upload(project, folder):
    """What `vercel deploy` would send to be built. .vercelignore has .gitignore's syntax."""
    git = [needs.program("git"), f"--git-dir={folder}.git"]
    run(*git, "init", "-q", cwd=project)
    always = ["-x.git", "-x.gitignore", "-x.venv", "-x__pycache__"]
    listing = ["--work-tree=.", "ls-files", "-z", "--others", "-X.vercelignore", *always]
    for name in filter(None, run(*git, *listing, cwd=project).stdout.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project / name, folder / name)
    return folder


def vercel_build(project, check=True, env=()):
    (project / ".vercel/bin").mkdir(parents=True)
    (project / ".vercel/project.json").write_text('{"settings":{}}')
    (project / ".vercel/bin/uv").symlink_to(uv())
    # The builder keeps a cache of its own, and would download everything again each time.
    shared = run(uv(), "cache", "dir", cwd=project).stdout.strip()
    (project / ".vercel/python/cache").mkdir(parents=True)
    (project / ".vercel/python/cache/uv").symlink_to(shared)
    path = [str(project / ".vercel/bin"), str(Path(runtime_python()).parent), os.environ["PATH"]]
    # The platform applies `build.env`. A local build doesn't.
    env = json.loads((project / "vercel.json").read_text())["build"]["env"] | dict(env)
    env["PATH"] = os.pathsep.join(path)
    options = ["--prod", "--standalone", "--global-config", project / ".vercel/global"]
    return run(tool("bin/vercel"), "build", *options, cwd=project, env=env, check=check)


def osls(*arguments, cwd, env, check=True):
    nowhere = {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "HOME": str(cwd / ".serverless-home")}
    return run(tool("bin/osls"), *arguments, cwd=cwd, env=nowhere | env, check=check)


def unzip(archive, folder):
    """As Lambda does, with each file's mode."""
    with zipfile.ZipFile(archive) as opened:
        for entry in opened.infolist():
            Path(opened.extract(entry, folder)).chmod(entry.external_attr >> 16 & 0o777)
    return folder
