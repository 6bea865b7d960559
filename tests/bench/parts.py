"""What each optional part costs when it is on: `python -m tests.bench.parts [CYCLES]`.

A cycle is a prompt, a pause, an approval and an answer, through the app in this process, on the
memory store with a scripted model. The other parties are threads on loopback, so wall time
includes their work, and "own CPU" is that of the event loop's thread alone.

A cold start runs from starting a process under uvicorn, on SQLite, to the end of a first reply that
stops at an approval. It needs Linux.
"""

import asyncio
import logging
import os
import sys
import time
from base64 import b64encode
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

import sayso as ai
import tests.conftest  # noqa: F401 - it clears the settings and keys of whoever runs this
from sayso.stores.memory import MemoryStore
from sayso.testing import ScriptedModel, call
from tests.bench.wide import sites
from tests.bench.wide.model import order
from tests.bench.wide.talks import UseChat
from tests.support.chat import Chat, client
from tests.support.issuer import Issuer
from tests.support.loopback import Service
from tests.support.mcp_shop import Shop
from tests.support.payments import payments
from tests.support.server import Server
from tests.support.stores import Counted, fresh_store

KEY = "k" * 32
BASE = {"SAYSO_KEYS": f"ann:user:{KEY}", "SAYSO_TURNS_PER_MINUTE": "1000000"}
STARTS = 9


class Part:
    def __init__(self, settings=(), token=KEY, shop=None):
        self._env = {**BASE, **dict(settings)}
        self._token = token
        agent, model, _ = payments()
        if shop:
            self._env["BENCH_MCP_URL"] = shop.url
            refund = call("shop_refund", amount=5)
            agent = ai.Agent([ai.mcp.Server("shop", shop.url)])
            model = ScriptedModel(lambda r: "All settled." if r.messages[-1].calls else refund)
        self.store = Counted(MemoryStore())
        with patch.dict(os.environ, self._env):
            self._http = client(ai.create_app(agent, model=model, store=self.store), token)
        self.wall, self.cpu, self.starts, self.start_cpu = [], [], [], []

    async def cycle(self):
        wall, cpu = time.perf_counter(), time.thread_time()
        chat = await (await Chat(self._http).say("Pay")).decide(True)
        self.wall.append(time.perf_counter() - wall)
        self.cpu.append(time.thread_time() - cpu)
        assert chat.calls[0]["state"] == "output-available"

    async def start(self):
        with fresh_store("sqlite"):
            server = Server("tests.bench.wide.served:app", sites.settings() | self._env)
            began = time.perf_counter()
            with server:
                site = sites.Remote(server.process.pid, server.url)
                async with site.newcomer(self._token) as http:
                    await UseChat(http).ask(order("ask"))
                    self.starts.append(time.perf_counter() - began)
                    self.start_cpu.append(site.cpu())


async def main(cycles):
    logging.getLogger("sayso.turn").setLevel(logging.WARNING)
    with ExitStack() as stack:
        others = (Issuer(), Service(), Service(), Shop(), Shop(sessions=True))
        issuer, receiver, collector, shop, older = map(stack.enter_context, others)
        jwt = {"SAYSO_JWT_ISSUER": issuer.url, "SAYSO_JWT_AUDIENCE": "desk"}
        secret = b64encode(KEY.encode()).decode()
        traces = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        parts = {
            "none": Part(),
            "JWT": Part(jwt, issuer.token()),
            "webhook": Part({"SAYSO_WEBHOOK_URL": receiver.url, "SAYSO_WEBHOOK_SECRET": secret}),
            "traces": Part(traces),
            "MCP": Part(shop=shop),
            "MCP, sessions": Part(shop=older),
        }
        # The exporter reads its address when it first has spans to send.
        with patch.dict(os.environ, traces):
            # In turns, so that a noisy moment falls on all alike.
            for _ in range(cycles):
                for part in parts.values():
                    await part.cycle()
        for _ in range(STARTS):
            for part in parts.values():
                await part.start()
    columns = ("cycle ms", "own CPU ms", "cold start ms", "its CPU ms", "CPU ratio", "requests")
    print(f"{'':14}", *(f"{column:>14}" for column in columns))
    for name, part in parts.items():
        times = (1000 * median(each) for each in (part.wall, part.cpu, part.starts, part.start_cpu))
        ratio = median(part.cpu) / median(parts["none"].cpu)
        requests = part.store.traffic.requests / cycles
        print(f"{name:14}", *(f"{figure:14.2f}" for figure in (*times, ratio, requests)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 100))
