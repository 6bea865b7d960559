"""What importing Sayso does, and that no module imports itself by way of others."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.support.needs import ROOT


def test_there_is_no_import_circle():
    files = list((ROOT / "lib/sayso").rglob("*.py"))
    names = (".".join(file.relative_to(ROOT / "lib").with_suffix("").parts) for file in files)
    paths = dict(zip((name.removesuffix(".__init__") for name in names), files, strict=True))

    def imported_by(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    module = f"{node.module}.{alias.name}"
                    yield module if module in paths else node.module

    graph = {name: set(imported_by(path)) & paths.keys() for name, path in paths.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


@pytest.mark.parametrize("before", ["pass", "gc.freeze()", "gc.disable()"])
def test_importing_leaves_the_collector_as_it_was(before):
    state = "(gc.isenabled(), gc.get_freeze_count() > 1000)"
    program = f"import gc; {before}; a = {state}; import sayso; assert a == {state}"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
