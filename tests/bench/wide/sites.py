"""Where a job runs, and whose CPU time it is charged. Another process's clock needs Linux."""

import asyncio
import itertools
import os
import ssl
import tempfile
import time
from contextlib import asynccontextmanager
from functools import cache
from unittest.mock import patch

import httpx

import sayso as ai
from tests.bench.wide.agent import agent, take_tokens
from tests.bench.wide.model import order
from tests.bench.wide.talks import Library, Threads, UseChat
from tests.support.daemons import at_exit
from tests.support.model_server import KEY
from tests.support.provider_wires import MODELS
from tests.support.server import Server
from tests.support.stores import fresh_store

PROVIDERS = {name.partition(":")[0]: name for name in (*MODELS.values(), "gateway:openai/gpt-5")}
SECRETS = [f"{n:024}" for n in range(200)]
ADMIN_SECRET, GUEST_SECRET = "a" * 24, "g" * 24
#: Never used, since all is on loopback. Without it, each client would load the certificates.
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def model_url():
    server = Server("tests.bench.wide.model:app", {"UVICORN_LIFESPAN": "off"})
    return at_exit.enter_context(server).url


@cache
def compiled():
    """Settings under which a process keeps its bytecode, as a bundle has it, for the next."""
    folder = at_exit.enter_context(tempfile.TemporaryDirectory())
    return {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}


def settings(provider="openai-compatible"):
    urls = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "AI_GATEWAY_BASE_URL")
    keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AI_GATEWAY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK")
    people = [f"p{n}:user:{secret}" for n, secret in enumerate(SECRETS)]
    people += [f"root:admin+erase:{ADMIN_SECRET}", f"visitor:guest:{GUEST_SECRET}"]
    return {
        **dict.fromkeys((*urls, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"), model_url()),
        **dict.fromkeys(keys, KEY),
        "SAYSO_MODEL": PROVIDERS[provider],
        "SAYSO_KEYS": ",".join(people),
        "SAYSO_TURNS_PER_MINUTE": "1000000",
        "CRON_SECRET": KEY,
        **compiled(),
    }


class Site:
    def __init__(self, talk, cpu):
        #: `talk()` begins a conversation, and `cpu()` reads the seconds used so far.
        self.talk, self.cpu = talk, cpu
        self.histories = {}

    async def tokens(self):
        """Those of the jobs that have started since this was last asked."""
        return take_tokens()

    async def rest(self):
        """Wait for work in the background to end. Asking the instance would add to its CPU time."""
        before = -1
        while (used := self.cpu()) - before > 0.001:
            before = used
            await asyncio.sleep(0.3)

    async def with_history(self, turns):
        """One conversation of each length: answers of 1 KB, and an approval in every fifth turn."""
        if turns not in self.histories:
            talk = self.histories[turns] = self.talk()
            for turn in range(turns):
                await (talk.ask(order("paste", 200)) if turn % 5 else cycle(talk))
        return self.histories[turns]


class Remote(Site):
    """An instance in another process, reached through an httpx transport."""

    def __init__(self, pid, url, transport=None, kind=UseChat):
        # What clock_getcpuclockid(3) returns. Python has no name for it.
        clock = (~pid << 3) | 2
        super().__init__(lambda: kind(self.http), lambda: time.clock_gettime(clock))
        self.url = url
        self.transport = transport or httpx.AsyncHTTPTransport(verify=_NO_TLS)
        self._secrets = itertools.cycle(SECRETS)
        self.http = self.newcomer()

    async def __aenter__(self):
        await cycle(self.talk())
        return self

    async def __aexit__(self, *exception):
        await self.transport.aclose()

    async def tokens(self):
        return (await self.http.get("/bench/tokens")).json()

    def newcomer(self, secret=None):
        """A client of the next person."""
        headers = {"authorization": f"Bearer {secret or next(self._secrets)}"}
        return httpx.AsyncClient(
            base_url=self.url, headers=headers, transport=self.transport, timeout=120
        )


async def cycle(talk, calls=1):
    await talk.ask(order("ask", calls))
    await talk.approve()


@asynccontextmanager
async def instance(store="sqlite", provider="openai-compatible", kind=UseChat, secret=None):
    with fresh_store(store) as backend:
        env = settings(provider) | backend.env
        with Server("tests.bench.wide.served:app", env) as server:
            async with Remote(server.process.pid, server.url, kind=kind) as site:
                site.http = site.newcomer(secret)
                yield site


@asynccontextmanager
async def threads():
    with fresh_store("sqlite"), patch.dict(os.environ, settings()):
        app = ai.create_app(agent)
        yield Site(lambda: Threads(app.threads), time.process_time)
        await app.threads.aclose()


@asynccontextmanager
async def library():
    model = ai.get_model(PROVIDERS["openai-compatible"], base_url=model_url(), api_key=KEY)
    yield Site(lambda: Library(model), time.process_time)
