"""The files of a project that must never be deployed, because they hold secrets or threads."""

from fnmatch import fnmatch

#: Names of files and folders, in the syntax that .gitignore and fnmatch share.
PRIVATE = (
    ".env",
    ".env.*",
    ".envrc",
    "*.env",
    ".sayso",
    ".serverless",
    "*.db",
    "*.db-*",
    "*.sqlite",
    "*.sqlite-*",
    "*.sqlite3",
    "*.sqlite3-*",
)
PUBLIC = ".env.example"


def is_private(name: str) -> bool:
    return name != PUBLIC and any(fnmatch(name.lower(), pattern) for pattern in PRIVATE)
