import io
import os
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from sayso.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, with `typed` as what the person types."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGNAME", "olga")

    def run(*arguments, typed="", **env):
        code, _ = 0, capsys.readouterr()
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        with patch.dict(os.environ, env), patch.object(sys, "path", list(sys.path)):
            before = _take_project_modules()
            try:
                main(arguments)
            except SystemExit as stop:
                code = stop.code
            finally:
                _take_project_modules()
                sys.modules.update(before)
        out, err = capsys.readouterr()
        return SimpleNamespace(failure=code, out=out, err=err, lines=out.splitlines())

    return run


@pytest.fixture
def sayso(run):
    """The same, giving only whether the command passed and all that it said."""

    def sayso(*arguments, **env):
        ran = run(*arguments, **env)
        last = ran.failure if isinstance(ran.failure, str) else ""
        return not ran.failure, ran.out + ran.err + last

    return sayso


def _take_project_modules():
    """Each command loads the app afresh, as it would in a process of its own."""
    names = [name for name in sys.modules if name.partition(".")[0] in ("api", "shop")]
    return {name: sys.modules.pop(name) for name in names}
