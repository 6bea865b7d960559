"""A user's code, and the guides', under strict mypy and strict pyright."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guides.projects import require, write_project
from tests.support import needs

STRICT = {"typeCheckingMode": "strict", "reportUnnecessaryTypeIgnoreComment": "error"}


@pytest.fixture
def project(tmp_path):
    """Outside the checkout, so that Sayso is an installed package with none of its own settings."""
    require("fastapi")
    for guide in ("fastapi", "django"):
        write_project(f"docs/guides/{guide}.md", tmp_path)
    for package in ("shop", "mysite"):
        (tmp_path / package / "__init__.py").touch()
    for name in ("use.py", "tool_signatures.py"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    return tmp_path


def check(folder, checker, *arguments, **env):
    require(checker)
    command, env = [sys.executable, "-m", checker, *arguments], {**os.environ, **env}
    checked = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_mypy(project):
    check(project, "mypy", "--strict", "--cache-dir", needs.ROOT / ".mypy_cache/users", ".")


def test_pyright(project):
    needs.program("node")
    (project / "pyrightconfig.json").write_text(json.dumps(STRICT))
    # Otherwise its wrapper asks PyPI for a newer version.
    check(project, "pyright", "--pythonpath", sys.executable, PYRIGHT_PYTHON_IGNORE_WARNINGS="1")
