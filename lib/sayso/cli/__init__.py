"""The `sayso` command. A command's `run` names its function, which is imported only to run it."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from sayso import __version__
from sayso.cli.operating_arguments import add_commands
from sayso.errors import SaysoError

APP_HELP = "the app to load (default: api.index:app, or else the example)"


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    try:
        pkgutil.resolve_name(options.pop("run"))(**options)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would fail again as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (SaysoError, OSError) as error:
        sys.exit(f"sayso: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sayso", description="Run, deploy and operate an agent.")
    parser.add_argument("--version", action="version", version=f"sayso {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    dev = commands.add_parser("dev", help="serve the app on this machine, reloading on change")
    dev.add_argument("name", nargs="?", metavar="MODULE:APP", help=APP_HELP)
    dev.add_argument("--port", type=_port, default=8000, help="default: 8000; 0 takes a free one")
    dev.set_defaults(run="sayso.cli.dev:dev")

    key = commands.add_parser("key", help="print a new entry for SAYSO_KEYS")
    key.add_argument("name", metavar="NAME", help="who the key is for")
    key.add_argument("--role", action="append", help="default: user; repeat it, or join with +")
    key.set_defaults(run="sayso.cli:print_key")

    check = commands.add_parser("check", help="try the settings, the store and the model")
    check.add_argument("name", nargs="?", metavar="MODULE:APP", help=APP_HELP)
    check.add_argument(
        "--platform", type=str.lower, choices=["vercel", "lambda"], help="apply its rules"
    )
    check.set_defaults(run="sayso.cli.check:check")

    init = commands.add_parser("init", help="start a project of your own")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(run="sayso.cli.init:init")

    package = commands.add_parser("package", help="build build/lambda.zip")
    package.set_defaults(run="sayso.cli.package:package")

    table = commands.add_parser("create-table", help="create the tables in DynamoDB or Postgres")
    table.add_argument("table", nargs="?", metavar="TABLE", help="default: the one in SAYSO_STORE")
    table.set_defaults(run="sayso.cli.create_table:create")

    add_commands(commands.add_parser)
    return parser


def _port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("a port is a number from 0 to 65535")
    return int(text)


def print_key(name: str, role: list[str] | None) -> None:
    from sayso.web.auth.keys import new_key

    roles = [each.strip() for given in role or ["user"] for each in given.split("+")]
    print(new_key(name.strip(), roles))
