"""Joins the page's modules into one script, so that it needs neither a build nor many requests.

It reads lines, not JavaScript. So modules keep to this much of the language: `import {a, b} from`
a relative path; `export` before `const`, `function` or `class`; no cycles; and no string that
spans lines.
"""

import posixpath
import re
from collections.abc import Collection
from functools import cache
from graphlib import TopologicalSorter
from hashlib import sha256
from pathlib import Path

_IMPORT = re.compile(r'^import \{([^}]*)\} from "([^"]+)"$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|(?:async )?function\*?) (\w+))", re.MULTILINE)
_COMMENT = re.compile(r"^\s*(?://[^\n]*|/\*.*?\*/)$", re.MULTILINE | re.DOTALL)
_MAIN = "main.js"


@cache
def sources() -> dict[str, str]:
    """Every file of the page, by its path within the static folder."""
    folder = Path(__file__).parents[1] / "static"
    found = (path for kind in ("js", "css", "html", "svg") for path in folder.rglob(f"*.{kind}"))
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in sorted(found)}


@cache
def version() -> str:
    return sha256("\0".join(sources().values()).encode()).hexdigest()[:12]


def styles() -> str:
    """The style sheets, in the order of their names."""
    sheets = (text for name, text in sources().items() if name.endswith(".css"))
    return re.sub(r"(?<=[;{}])\n", "", _compact("\n".join(sheets)))


def script() -> str:
    return f'const VERSION = "{version()}"\nconst modules = {{}}\n{_linked(_MAIN)}'


def later_modules() -> list[str]:
    """Those that a first load leaves out."""
    first = _needed_by(_MAIN)
    return [name for name in sources() if name.endswith(".js") and name not in first]


def later_script(name: str) -> str:
    """A module that adds `name` to the page's `modules`, with what else it needs, for later.js."""
    linked = _linked(name, without=_needed_by(_MAIN))
    return f'export default modules => {{\n{linked}\nreturn modules["{name}"]\n}}'


def _linked(entry: str, without: Collection[str] = ()) -> str:
    return "\n".join(_wrapped(name) for name in _needed_by(entry) if name not in without)


def _needed_by(entry: str) -> list[str]:
    """A module and all that it imports, each after its own imports."""
    imports: dict[str, list[str]] = {}
    pending = [entry]
    while pending:
        if (name := pending.pop()) not in imports:
            paths = (path for _, path in _IMPORT.findall(sources()[name]))
            imports[name] = [_resolved(name, path) for path in paths]
            pending += imports[name]
    return list(TopologicalSorter(imports).static_order())


def _wrapped(name: str) -> str:
    def binding(found: re.Match[str]) -> str:
        return f'const {{{found[1]}}} = modules["{_resolved(name, found[2])}"];'

    source = sources()[name]
    exported = ", ".join(export for _, export in _EXPORT.findall(source))
    body = _compact(_EXPORT.sub(r"\1", _IMPORT.sub(binding, source)))
    return f'modules["{name}"] ??= (() => {{\n{body}\nreturn {{{exported}}}\n}})();'


def _resolved(importer: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(importer), path))


def _compact(source: str) -> str:
    """Without indentation, empty lines, and comments that have lines to themselves."""
    lines = (line.strip() for line in _COMMENT.sub("", source).split("\n"))
    return "\n".join(filter(None, lines))
