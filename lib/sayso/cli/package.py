"""`sayso package`: the zip for AWS Lambda, built on any system, for the one in serverless.yml."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.cli.lambda_target import Target
from sayso.cli.own_files import own_files
from sayso.errors import ConfigError
from sayso.platforms.pyproject import read_pyproject

ZIP = "build/lambda.zip"
PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"
MAX_UNZIPPED = 250 * 2**20

# Lambda runs a wrapper with the command that would start the managed runtime: Python, then a file.
WRAPPER = """\
#!/bin/sh
export PYTHONPATH="$LAMBDA_TASK_ROOT:${PYTHONPATH:-/opt/python}"
exec "$1" -u -m sayso.platforms.lambda_streaming
"""

#: Installed files that Lambda doesn't need, or that hold paths of the building machine.
LEFTOVERS = (
    "_virtualenv.*",
    "*.dist-info/direct_url.json",
    "*.dist-info/uv_*.json",
    "*.dist-info/RECORD",
    "sayso/example/**/*",
    "**/*.pyc",
)


def package() -> None:
    project = Path.cwd()
    for needed in ("pyproject.toml", "api/aws_lambda.py"):
        if not (project / needed).exists():
            raise ConfigError(f"There is no {needed} here. `sayso init DIR` starts a project.")
    target = Target.of(project)
    # If this build fails, an earlier zip must not be deployed by mistake.
    for note in project.glob("build/lambda-*.json"):
        note.unlink()
    (project / ZIP).unlink(missing_ok=True)
    with TemporaryDirectory() as temporary:
        environment = Path(temporary, "environment")
        bundle = _install(project, target, environment)
        _add_own_files(project, bundle, environment / PYTHON)
        _check_machine(bundle, target)
        _compile(bundle, environment / PYTHON)
        size = _zip(bundle, project / ZIP)
    note = project / f"build/lambda-{target.runtime}-{target.architecture}.json"
    note.write_text(json.dumps({"zip": ZIP}))
    zipped = (project / ZIP).stat().st_size
    print(
        f"Wrote {ZIP} for {target.runtime} on {target.architecture}: "
        f"{zipped / 2**20:.1f} MB, {size / 2**20:.1f} MB unzipped."
    )


def python_path() -> str:
    """Where uv looks for the runtime's Python: PATH, and the versions that pyenv keeps off it."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/*/bin")
    return os.pathsep.join([*map(str, pyenv), *os.get_exec_path()])


def _uv() -> str:
    beside_python = shutil.which("uv", path=Path(sys.executable).parent)
    if found := os.environ.get("UV") or beside_python or shutil.which("uv"):
        return found
    raise ConfigError("Packaging needs uv. `pip install uv` installs it.")


def _install(project: Path, target: Target, environment: Path) -> Path:
    """Install as Vercel's builder does, so that both platforms get what uv.lock says."""
    command = [_uv(), "sync", "--quiet", "--no-dev", "--no-editable", "--link-mode", "copy"]
    command += ["--python", target.python, "--python-platform", target.platform]
    if "vercel" in read_pyproject(project).get("dependency-groups", {}):
        command += ["--no-group", "vercel"]
    places = dict.fromkeys(("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV"), str(environment))
    variables = os.environ | places | {"PATH": python_path()}
    if subprocess.run(command, cwd=project, env=variables).returncode:
        raise ConfigError(f"uv couldn't install for Python {target.python} on {target.platform}.")
    bundle = next(environment.glob("[Ll]ib/**/site-packages"))
    if not (bundle / "sayso/__init__.py").exists():
        raise ConfigError("pyproject.toml doesn't install Sayso. Add `sayso @ git+URL` to it.")
    for pattern in LEFTOVERS:
        for file in filter(Path.is_file, list(bundle.glob(pattern))):
            file.unlink()
    return bundle


def _add_own_files(project: Path, bundle: Path, python: Path) -> None:
    installed = {path.name.removesuffix(".py") for path in bundle.iterdir()} - {"api"}
    for file in own_files(project, installed):
        copy = bundle / file.relative_to(project)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    own = [path.name for path in bundle.iterdir() if path.name.removesuffix(".py") not in installed]
    if subprocess.run([python, "-I", "-m", "compileall", "-q", *own], cwd=bundle).returncode:
        raise ConfigError("The code above doesn't compile. Fix it, or list it in .vercelignore.")
    (bundle / "sayso-stream").write_text(WRAPPER, newline="\n")


def _check_machine(bundle: Path, target: Target) -> None:
    for file in _files(bundle):
        if not target.can_load(file):
            raise ConfigError(
                f"{file.relative_to(bundle).as_posix()} wasn't built for {target.runtime} on "
                f"{target.architecture} Linux. Replace it, or change the target in serverless.yml."
            )


def _compile(bundle: Path, python: Path) -> None:
    """Lambda's disk is read-only, so without this every cold start would compile every import."""
    command = [str(python), "-I", "-m", "compileall", "-fqq", "-j0"]
    command += ["-s", str(bundle), "-p", "/var/task"]
    # A zip keeps no exact times to check bytecode against. Some packages carry files that are
    # not meant to compile, so failures are ignored.
    subprocess.run([*command, "--invalidation-mode", "unchecked-hash", bundle], capture_output=True)


def _zip(bundle: Path, destination: Path) -> int:
    """Write the zip with fixed times and modes, and return its size unzipped."""
    files = _files(bundle)
    size = sum(file.stat().st_size for file in files)
    if size > MAX_UNZIPPED:
        raise ConfigError(f"The bundle is {size // 2**20} MB, and Lambda takes 250. Trim it.")
    destination.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(destination, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(file.relative_to(bundle).as_posix())
            executable = entry.filename == "sayso-stream" or file.stat().st_mode & 0o100
            entry.create_system = 3  # Unix, for the mode to count.
            entry.external_attr = (0o100755 if executable else 0o100644) << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return size


def _files(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*")))
