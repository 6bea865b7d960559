"""Which of a project's own files go in the Lambda zip."""

from collections.abc import Container, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from sayso.platforms.private_files import is_private

#: Both lists are in the syntax of .gitignore, and match in any case.
LEFT_OUT = ".* tests/ test_*.py *_test.py conftest.py __pycache__/ node_modules/ venv/"
LEFT_OUT_BESIDE_API = """
/build/ /dist/ /docs/ /lib/sayso/ secrets/ *.pem *.key *.p12 *.pfx id_rsa* id_ed25519* *.tfstate*
*.tfvars *credential*.json *secret*.json *secret*.y*ml *secret*.toml *service?account*.json
"""


def own_files(project: Path, installed: Container[str]) -> Iterator[Path]:
    """api/, and the modules and the folders of Python code beside it, less what is listed."""
    ignores = filter(Path.exists, (project / ".gitignore", project / ".vercelignore"))
    ignored = "\n".join(file.read_text("utf-8-sig", "replace") for file in ignores).lower()
    always = GitIgnoreSpec.from_lines(LEFT_OUT.split())
    beside = GitIgnoreSpec.from_lines([*ignored.splitlines(), *LEFT_OUT_BESIDE_API.split()])

    def under(path: Path) -> Iterator[Path]:
        name = path.relative_to(project).as_posix().lower() + "/" * path.is_dir()
        if always.match_file(name) or (not name.startswith("api/") and beside.match_file(name)):
            return
        if is_private(path.name) or is_private(path.resolve().name):
            return
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists():
            for each in path.iterdir():
                yield from under(each)

    for top in project.iterdir():
        files = [] if top.name.removesuffix(".py") in installed else list(under(top))
        if any(file.suffix == ".py" for file in files):
            yield from files
