"""The arguments of the operator's commands. Each has the name of its route's parameter."""

import argparse
from collections.abc import Callable
from typing import Any

from sayso.data import well_formed

_WHEN = "such as 2026-12, 2026-12-31 or '2026-12-31 14:30', in UTC"

_OPTIONS: dict[str, dict[str, Any]] = {
    "--since": {"metavar": "DATE", "help": f"the start, {_WHEN}"},
    "--until": {"metavar": "DATE", "help": "the end; a day or a month counts whole"},
    "--owner": {"metavar": "ID", "help": "only this person's"},
    "--source": {"help": "the person's sign-in, such as key; default: whichever knows the id"},
    "--tenant": {"help": "default: the people who have no tenant"},
    "--by": {"metavar": "NAME", "help": "you, for the audit trail; default: your login"},
    "--app": {"metavar": "MODULE:APP", "help": "default: api.index:app, or the settings alone"},
}


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    def command(name: str, module: str, summary: str, *options: str) -> argparse.ArgumentParser:
        parser = add_parser(name, help=summary, description=summary)
        for option in (*options, "--app"):
            parser.add_argument(option, type=_text, **_OPTIONS[option])
        parser.set_defaults(run="sayso.cli.operating:operate", command=f"sayso.cli.{module}:{name}")
        return parser

    whose, when = ("--source", "--tenant"), ("--since", "--until")
    threads = command("threads", "reports", "list a person's threads, or show one", *whose, "--by")
    threads.add_argument("--owner", type=_text, required=True, metavar="ID", help="whose")
    threads.add_argument("thread", type=_text, nargs="?", metavar="THREAD", help="the one to show")

    audit = command("audit", "reports", "export the audit trail", *when, "--owner", *whose)

    usage = command("usage", "reports", "total the tokens of each person", *when, "--tenant")
    usage.add_argument("--by", dest="grouping", type=_word, choices=["owner", "day"])

    for report in (threads, audit, usage):
        forms = ["table", "csv", "json"]
        report.add_argument("--format", type=_word, choices=forms, default="table")

    erase = command("erase", "upkeep", "remove all of a person's threads", *whose, "--by")
    erase.add_argument("person", type=_text, metavar="ID")
    erase.add_argument("--yes", "-y", action="store_true", help="don't ask first")

    backfill = command("backfill", "upkeep", "add threads from 0.1.0 to the audit trail and usage")
    backfill.add_argument(
        "--purge-deleted", action="store_true", help="also remove those that 0.1.0 deleted"
    )


def _text(given: str) -> str:
    """An unset shell variable must not widen a command, or aim it at someone else."""
    if not given.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return well_formed(given.strip())


def _word(given: str) -> str:
    return given.strip().lower()
