"""What a person waits for, when the store is 10 ms away.

    python -m tests.bench.latency [STORE ...]

Each figure is the store's round trips, and the milliseconds, from a request to its first token, or
to the start of the tool that it approves. The model's own time is left out. The instance is a
process under uvicorn, in one of three states:

warm    it served the thread's last request
other   it is running, and another instance served the thread's last request
cold    its process starts with the request. Connecting and signing in are round trips too

The thread has 20 earlier turns. There is no TLS, which adds a round trip or two to a connection.
"""

import argparse
import asyncio
import re
import statistics
import time
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from tests.bench.wide.model import FIRST_WORD, order
from tests.bench.wide.sites import Remote, settings
from tests.bench.wide.talks import UseChat
from tests.support.server import Server
from tests.support.stores import REMOTE, fresh_store

DELAY_SECONDS = 0.01
THINKING_MS = 50
ROUNDS = 7
STATES = ("warm", "other", "cold")
_PORT = re.compile(r"(?<=127\.0\.0\.1:)\d+")


class Distance:
    """Stands before a port. A new connection, and each word after a reply, is a round trip."""

    def __init__(self, port):
        self._port = port
        #: When each began.
        self.trips = []
        self.connections = []

    async def serve(self, from_client, to_client):
        self.connections.append(asyncio.current_task())
        await self._travel()
        from_store, to_store = await asyncio.open_connection("127.0.0.1", self._port)
        is_answered = True

        async def carry(reader, writer):
            nonlocal is_answered
            with closing(writer), suppress(ConnectionError):
                while data := await reader.read(2**20):
                    was_answered, is_answered = is_answered, reader is from_store
                    if was_answered and not is_answered:
                        await self._travel()
                    writer.write(data)

        await asyncio.gather(carry(from_client, to_store), carry(from_store, to_client))

    async def _travel(self):
        self.trips.append(time.monotonic_ns())
        await asyncio.sleep(DELAY_SECONDS)


@asynccontextmanager
async def instance(backend):
    """A new process, and the round trips that it makes."""
    (port,) = {port for value in backend.env.values() for port in _PORT.findall(value)}
    distance = Distance(port)
    async with await asyncio.start_server(distance.serve, "127.0.0.1") as listener:
        near = str(listener.sockets[0].getsockname()[1])
        env = settings() | {name: _PORT.sub(near, value) for name, value in backend.env.items()}
        with Server("tests.bench.wide.served:app", env) as server:
            site = Remote(server.process.pid, server.url)
            async with site.transport:
                yield site, distance.trips
        await asyncio.gather(*distance.connections)


async def first_token(talk):
    """When it came, and the nanoseconds before it that were the model's."""
    talk.type(order("think", THINKING_MS))
    async with talk.http.stream("POST", "/api/chat", json=talk.body()) as response:
        (came,) = [
            time.monotonic_ns() async for line in response.aiter_lines() if FIRST_WORD in line
        ]
    return came, THINKING_MS * 10**6


async def tool_start(talk):
    await talk.approve()
    return talk.calls[-1]["output"], 0


async def timed(event, talk, site, trips):
    began, talk.http = time.monotonic_ns(), site.http
    came, not_ours = await event(talk)
    return sum(began < at < came for at in trips), (came - began - not_ours) / 1e6


async def on_a_new_process(backend, event, talk):
    async with instance(backend) as there:
        return await timed(event, talk, *there)


async def measure(backend):
    """The samples of each event in each state."""
    samples = {(event, state): [] for event in (first_token, tool_start) for state in STATES}
    async with instance(backend) as (home, trips), instance(backend) as other:
        await UseChat(other[0].http).ask(order("say"))
        runs = {
            "warm": lambda event, talk: timed(event, talk, home, trips),
            "other": lambda event, talk: timed(event, talk, *other),
            "cold": partial(on_a_new_process, backend),
        }
        for _ in range(ROUNDS):
            home.histories.clear()
            talk = await home.with_history(20)
            for (event, state), taken in samples.items():
                talk.http = home.http
                await talk.reload()
                await talk.ask(order("stamp", THINKING_MS) if event is tool_start else order("say"))
                await other[0].http.get("/bench/forget")
                taken.append(await runs[state](event, talk))
    return samples


async def main(kinds):
    print(f"{'':9}{'first token: trips, ms':>42}{'approved tool: trips, ms':>42}")
    print(f"{'store':9}", *(f"{state:>13}" for state in STATES * 2))
    for kind in kinds:
        with fresh_store(kind) as backend:
            samples = await measure(backend)
        medians = (map(statistics.median, zip(*each, strict=True)) for each in samples.values())
        print(f"{kind:9}", *(f"{trips:7},{ms:5.0f}" for trips, ms in medians), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("stores", nargs="*", metavar="STORE", help=", ".join(REMOTE))
    asyncio.run(main(parser.parse_args().stores or REMOTE))
