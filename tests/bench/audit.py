"""What the audit export costs among few threads and among many.

    python -m tests.bench.audit [STORE ...] [--threads N ...]

Each thread is one approved refund, which is four entries. A page is 100 entries from the middle of
the trail, by GET /api/audit on a new instance. The command is `sayso audit --format csv`, for all.
It needs Linux.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import time

import sayso as ai
import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from sayso.ids import iso, now
from sayso.principal import Principal
from sayso.stores import open_store
from sayso.stores.base import Entry
from sayso.threads import lists
from sayso.threads.bulk import each_of
from sayso.threads.fold import batch_into
from sayso.threads.keys import Keys
from sayso.threads.records import Batch
from sayso.threads.state import Thread
from tests.stores.workload import record
from tests.support.chat import client, make_app
from tests.support.desk import Alarms
from tests.support.stores import KINDS, Counted, fresh_store

KEYS = Keys("sayso")
PEOPLE = 1_000
#: A thread begins each second, from this time on.
FIRST = int(now()) - 10**7


def copy_of(batches, number):
    """The recorded thread as another person's, at another time. The lists are worked out anew."""
    owner, id = Principal(f"person-{number % PEOPLE}"), f"thread-{number}"
    key, thread, appends = KEYS.thread(owner, id), Thread(), []
    for position, stored in enumerate(batches, 1):
        text = stored.replace(b'"ada"', f'"{owner.id}"'.encode())
        batch = Batch.decode(position, text.replace(b'"original"', f'"{id}"'.encode()))
        batch = batch.model_copy(update={"at": FIRST + number + position / 100})
        appends.append((key, thread.head, batch.token, batch.encode()))
        batch_into(thread, position, batch, len(stored))
    put = [Entry(*each) for each in lists.entries_of(KEYS, key, thread).items()]
    put += [lists.entry_of(KEYS, key, owner, mark) for mark in thread.marks]
    return [*appends[:-1], (*appends[-1], put)]


async def fill(store, batches, numbers):
    async def write(number):
        for arguments in copy_of(batches, number):
            assert await store.append(*arguments)

    for start in range(0, len(numbers), 16):
        await each_of(write, numbers[start : start + 16])


async def page(url, threads):
    """The store's calls, and the median milliseconds of CPU and of the clock."""
    store, samples = Counted(open_store(url)), []
    for number in range(41):
        http = client(make_app(ai.Agent(), "demo", store=store, waker=Alarms()), "root:admin")
        store.traffic.reset()
        cpu, wall = time.process_time(), time.perf_counter()
        since = iso(FIRST + threads // 2 + number * 10)
        answer = (await http.get("/api/audit", params={"since": since})).json()
        samples.append((time.process_time() - cpu, time.perf_counter() - wall))
        assert len(answer["entries"]) == 100
    await store.aclose()
    cpu, wall = map(statistics.median, zip(*samples, strict=True))
    return store.traffic.requests, cpu * 1000, wall * 1000


def export(url, threads):
    """The command's seconds of CPU, and its peak megabytes."""
    command = [sys.executable, "-m", "sayso", "audit", "--format", "csv"]
    env, quiet = {**os.environ, "SAYSO_STORE": url}, subprocess.DEVNULL
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=quiet) as running:
        lines, peak = 0, 0
        for lines, _ in enumerate(running.stdout):
            if lines % 500 == 0:
                peak = max(peak, _peak_kilobytes(running.pid))
        used = os.wait4(running.pid, 0)[2]
    assert lines == 4 * threads
    return used.ru_utime + used.ru_stime, peak / 1000


def _peak_kilobytes(process):
    """Not `ru_maxrss`, which a child takes over from its parent."""
    with open(f"/proc/{process}/status") as status:
        return next((int(line.split()[1]) for line in status if line.startswith("VmHWM")), 0)


async def main(options):
    batches = [append[3] for append in await record("original", 1, gated=True)]
    columns = ("threads", "page: calls", "CPU ms", "ms", "command: CPU s", "peak MB")
    print(f"{'store':9}", *(f"{column:>15}" for column in columns))
    for kind in options.stores or ["sqlite", "postgres"]:
        with fresh_store(kind) as backend:
            url = backend.postgres_url or backend.redis_url or backend.url  # Past the test's wire.
            store, made = open_store(url), 0
            for threads in sorted(options.threads):
                await fill(store, batches, range(made, made := threads))
                calls, *figures = (*await page(url, threads), *export(url, threads))
                print(f"{kind:9} {threads:15,} {calls:15}", *(f"{n:15.1f}" for n in figures))
            await store.aclose()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", metavar="STORE", help=", ".join(KINDS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1_000, 100_000], metavar="N")
    sys.stdout.reconfigure(line_buffering=True)
    asyncio.run(main(parser.parse_args()))
