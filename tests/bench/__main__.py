"""The wide benchmark: all of it, or the parts that are named.

    python -m tests.bench [PART ...] [--soak-seconds N]

routes, protocols, library, stores, providers
    CPU time at a usual size and at ten times it. Only the instance's process is counted, not the
    client, the model or the store. Unless a row says otherwise, it has SQLite, a chat completions
    model and useChat.
bundles   the same in each deployed bundle, once .ci/deploy-tools has been run
streams   200 streams at once, and how long a token is held back
soak      ten minutes of mixed work, in which memory must stay flat

It needs Linux. The exit status is 1 if anything is flagged.
"""

import argparse
import asyncio
import sys

import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from tests.bench.wide import deployed, growth, jobs, routes, sites
from tests.bench.wide.soak import soak
from tests.bench.wide.streams import streams
from tests.bench.wide.talks import Completions
from tests.support.stores import KINDS

PARTS = ("routes", "protocols", "library", "stores", "providers", "bundles", "streams", "soak")

#: The jobs whose cost depends on the store, and those whose cost depends on the wire.
STORED = (jobs.HISTORY, routes.FIRST_READ, routes.DELETE, jobs.RESULT, jobs.GATED, jobs.ATTACHMENT)
STORED += (jobs.WIDTH, jobs.SLEEPS, jobs.LATER, routes.GRANT, routes.BATCH, *routes.ADMINS)
LISTED = (routes.THREADS, routes.INBOX)
SENT = (jobs.HISTORY, jobs.ANSWER, jobs.ARGUMENTS, jobs.RESULT, jobs.CALLS, jobs.ATTACHMENT)
#: Those of which a guest is shown less.
SHOWN = (jobs.ANSWER, jobs.RESULT, jobs.CALLS, jobs.STEPS)


async def run(part, options):
    """Print a part's figures, and yield lists of what it flags."""
    talked = (*jobs.ALL, jobs.LATER)
    match part:
        case "routes":
            yield [f"{route} has no job" for route in routes.untimed()]
            yield await growth.table("routes", sites.instance(), routes.ALL)
        case "protocols":
            yield await growth.table("useChat", sites.instance(), talked)
            yield await growth.table("OpenAI", sites.instance(kind=Completions), talked)
            guest = sites.instance(secret=sites.GUEST_SECRET)
            yield await growth.table("useChat, as a guest", guest, SHOWN)
        case "library":
            yield await growth.table("agent.run", sites.library(), jobs.ALL)
            sent = [job for job in talked if job is not jobs.REGENERATES]
            yield await growth.table("app.threads", sites.threads(), sent)
        case "stores":
            for kind in KINDS:
                yield await growth.table(kind, sites.instance(store=kind), STORED + LISTED)
        case "providers":
            for name in sites.PROVIDERS:
                yield await growth.table(name, sites.instance(provider=name), SENT)
        case "bundles":
            yield await deployed.tables(SENT + LISTED)
        case "streams":
            yield await streams()
        case "soak":
            yield await soak(options.soak_seconds)


async def main(options):
    faults = []
    for part in options.parts or PARTS:
        async for found in run(part, options):
            faults += found
    print("\nFlagged:", *faults or ["nothing"], sep="\n  ")
    return bool(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m tests.bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--soak-seconds", type=float, default=600, metavar="N")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}. Choose from {', '.join(PARTS)}.")
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(asyncio.run(main(options)))
