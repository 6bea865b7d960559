"""The `sayso` command. Each command imports what it needs when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sayso import __version__
from sayso.cli.operating_arguments import add_commands
from sayso.errors import SaysoError

APP_HELP = "the app to load (default: api.index:app, or else the example)"


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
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
    dev.add_argument("app", nargs="?", metavar="MODULE:APP", help=APP_HELP)
    dev.add_argument("--port", type=_port, default=8000, help="default: 8000; 0 takes a free one")
    dev.set_defaults(run=_dev)

    key = commands.add_parser("key", help="print a new entry for SAYSO_KEYS")
    key.add_argument("name", metavar="NAME", help="who the key is for")
    key.add_argument("--role", action="append", help="default: user; repeat it, or join with +")
    key.set_defaults(run=_key)

    check = commands.add_parser("check", help="try the settings, the store and the model")
    check.add_argument("app", nargs="?", metavar="MODULE:APP", help=APP_HELP)
    check.add_argument(
        "--platform", type=str.lower, choices=["vercel", "lambda"], help="apply its rules"
    )
    check.set_defaults(run=_check)

    init = commands.add_parser("init", help="start a project of your own")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(run=_init)

    package = commands.add_parser("package", help="build build/lambda.zip")
    package.set_defaults(run=_package)

    table = commands.add_parser("create-table", help="create the tables in DynamoDB or Postgres")
    table.add_argument("table", nargs="?", metavar="TABLE", help="default: the one in SAYSO_STORE")
    table.set_defaults(run=_create_table)

    add_commands(commands.add_parser)
    return parser


def _port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("a port is a number from 0 to 65535")
    return int(text)


def _dev(options: argparse.Namespace) -> None:
    from sayso.cli.dev import dev

    dev(options.app, options.port)


def _key(options: argparse.Namespace) -> None:
    from sayso.web.auth.keys import new_key

    roles = [role.strip() for given in options.role or ["user"] for role in given.split("+")]
    print(new_key(options.name.strip(), roles))


def _check(options: argparse.Namespace) -> None:
    from sayso.cli.check import check

    sys.exit(0 if check(options.app, options.platform) else 1)


def _init(options: argparse.Namespace) -> None:
    from sayso.cli.init import init

    init(options.folder)


def _package(options: argparse.Namespace) -> None:
    from sayso.cli.package import package

    package(Path.cwd())


def _create_table(options: argparse.Namespace) -> None:
    from sayso.cli.table import create

    create(options.table)
