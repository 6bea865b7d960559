"""`sayso erase` and `sayso backfill`. Either can be interrupted, and run again."""

import signal
import sys
from argparse import Namespace

from sayso.cli.operating import Operator
from sayso.cli.printing import Progress, note
from sayso.errors import SaysoError
from sayso.principal import Principal
from sayso.threads.backfill import Outcome


async def erase(operator: Operator, options: Namespace) -> None:
    if person := await operator.find(options.person):
        if not options.yes:
            _confirm(person, operator)
        done = await operator.admin.erase(operator.principal, person, Progress("Threads"))
        print(f"Erased {person.id!r} from {person.source!r}. Threads removed: {done['erased']:,}")
    elif await operator.admin.is_empty():
        raise SaysoError("Nothing was erased, and this may be the wrong store.")
    if await operator.admin.has_ownerless():
        note(
            "Threads that were deleted under 0.1.0 don't say whose they were, and keep their audit "
            "entries. `sayso backfill --purge-deleted` removes any that there are."
        )


async def backfill(operator: Operator, options: Namespace) -> None:
    purge = options.purge_deleted
    counts = await operator.admin.backfill(Progress("Threads"), purge_deleted=purge)
    print(f"Threads from 0.1.0 listed in {operator.place}: {counts['listed']:,}")
    if purge:
        print(f"Deleted threads purged: {counts['purged']:,}")
    elif counts["ownerless"]:
        print(
            f"Deleted under 0.1.0, and left out for want of an owner: {counts['ownerless']:,}. "
            "--purge-deleted removes them, audit entries and all."
        )
    problems: dict[Outcome, str] = {
        "running": "are running on 0.1.0. Run this again once no instance has that release.",
        "failed": "can't be read, and are named above. Restore or delete them, and run this again.",
    }
    if left := [f"{counts[kind]:,} {why}" for kind, why in problems.items() if counts[kind]]:
        raise SaysoError(f"Some threads are left: {' '.join(left)}")


def _confirm(person: Principal, operator: Operator) -> None:
    note(f"This erases {person.id!r} from {person.source!r} in {operator.scope}.")
    note("Their threads, attachments, audit entries and usage go, and can't be brought back.")
    # asyncio's own handler would keep Ctrl-C waiting until a line is read.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        print("Erase them? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
    finally:
        signal.signal(signal.SIGINT, handler)
    if answer.strip().lower() not in ("y", "yes"):
        raise SaysoError("Nothing was erased. Answer yes, or pass --yes.")
