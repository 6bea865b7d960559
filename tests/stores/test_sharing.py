"""One store, used by several processes and several event loops."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.stores import open_store
from tests.stores.journals import entry, grow
from tests.support.stores import KINDS

pytestmark = pytest.mark.parametrize("kind", KINDS)

RACER = """
import asyncio, json, os, sys
from sayso.stores import open_store
from sayso.stores.base import Entry, Slot

async def race(store, name):
    won = {}
    while (head := (await store.read("a", 99)).head).position < 10:
        token = f"{name}-{head.position}"
        put = [Entry(Slot("list", token), b"value")]
        if await store.append("a", head, token, token.encode(), put):
            won[head.position + 1] = token
    return won

async def main():
    store = open_store(os.environ["SAYSO_STORE"])
    print("ready", flush=True)
    sys.stdin.read()
    results = await asyncio.gather(*(race(store, f"{os.getpid()}-{n}") for n in range(2)))
    print(json.dumps([win for won in results for win in won.items()]))

asyncio.run(main())
"""


async def test_each_position_has_one_winner_among_processes(store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", RACER], **pipes) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    wins = []
    for racer in racers:
        with racer:
            wins += json.load(racer.stdout)
    assert [position for position, _ in sorted(wins)] == list(range(1, 11))
    assert (await store.read("a")).batches == [(at, token.encode()) for at, token in sorted(wins)]
    assert await store.entries("list") == sorted(entry(token) for _, token in wins)


def test_a_store_serves_loops_one_after_another_and_side_by_side(backend):
    store = open_store(backend.url)
    keys = [f"key{number}" for number in range(12)]
    with ThreadPoolExecutor(3) as pool:
        heads = list(pool.map(lambda key: asyncio.run(grow(store, key, b"1", b"2")), keys))
    assert [asyncio.run(store.read(key)).head for key in keys] == heads
    asyncio.run(store.aclose())


def test_a_call_that_outlives_its_loop_does_no_harm(backend):
    store = open_store(backend.url)

    async def abandon():
        task = asyncio.create_task(store.read("a"))
        await asyncio.sleep(0)
        task.cancel()

    asyncio.run(abandon())
    assert asyncio.run(grow(store, "a", b"one")).position == 1
    asyncio.run(store.aclose())


def test_a_forgotten_stores_threads_end(backend):
    before = set(threading.enumerate())
    store = open_store(backend.url)
    asyncio.run(store.read("a"))
    (thread,) = (t for t in set(threading.enumerate()) - before if "sayso-store" in t.name)
    del store
    for _ in range(200):
        gc.collect()
        thread.join(0.05)
        if not thread.is_alive():
            break
    assert not thread.is_alive()


LEFT_OPEN = """
import asyncio, os, threading
from sayso.stores import open_store

async def main():
    before = set(os.listdir("/dev/fd"))
    store = open_store(os.environ["SAYSO_STORE"])
    reads = asyncio.gather(*(store.read("a") for _ in range(40)))
    await asyncio.sleep(0)
    await store.aclose()
    await reads
    threads = [thread for thread in threading.enumerate() if "sayso" in thread.name]
    print(*threads, *set(os.listdir("/dev/fd")) - before)

asyncio.run(main())
"""

FORKED = """
import asyncio, os
from sayso.stores import open_store

async def read(times):
    for _ in range(times):
        assert (await store.read(key)).batches == [(1, key.encode())]

store, key = open_store(os.environ["SAYSO_STORE"]), "parent"
asyncio.run(read(1))
key = "parent" if os.fork() else "child"
asyncio.run(read(30))
if key == "parent":
    assert os.wait()[1] == 0
    asyncio.run(read(1))
asyncio.run(store.aclose())
"""


def test_closing_waits_for_calls_and_leaves_no_thread_or_connection(backend):
    assert subprocess.check_output([sys.executable, "-c", LEFT_OPEN], text=True).split() == []


async def test_a_store_that_was_used_before_a_fork_works_on_both_sides(store):
    for key in ("parent", "child"):
        await grow(store, key, key.encode())
    subprocess.run([sys.executable, "-c", FORKED], check=True, timeout=60)
