"""One instance of the app, with its own faulty way to the shared store."""

import asyncio
from contextvars import ContextVar

from sayso.errors import StoreError
from sayso.lifespan import Lifespan
from sayso.stores.base import Store
from sayso.threads import Threads
from sayso.threads.config import Config
from sayso.threads.notices import Courier
from sayso.threads.service import Limits
from sayso.tracing import Tracer

LEASE = 3

#: The instance whose code is running.
here = ContextVar("here", default=None)


class Here(Tracer):
    def context(self):
        (context := super().context()).run(here.set, here.get())
        return context


class Instance(Store):
    """After a crash its code runs on, but reaches no store, tool, model or client."""

    def __init__(self, world):
        self.world = world
        self.is_dead = False
        self.skew = world.random.uniform(-0.5, 0.5)
        self._frozen_until = 0
        config = Config("app", world.agent, world.model, None, LEASE, Here(), Lifespan())
        courier = Courier("app", world.on_notice, lambda view, id: id)
        self.threads = Threads(config, self, Limits(1000), courier=courier, waker=world.waker)

    async def pass_time(self, seconds):
        await asyncio.sleep(seconds)
        while (left := self._frozen_until - asyncio.get_running_loop().time()) > 1e-5:
            await asyncio.sleep(left)

    def mishap(self):
        """Crash or freeze, now and then. Returns any other fault that the caller should act out."""
        fault = self.world.next_fault()
        if fault == "crash":
            self.is_dead = True
        elif fault == "freeze":
            self._frozen_until = asyncio.get_running_loop().time() + LEASE * 2
        return fault

    async def _request(self, operation, *arguments):
        random, fault = self.world.random, self.mishap()
        await self.pass_time(random.uniform(0, 2) if fault == "delay" else random.random() / 50)
        if self.is_dead or fault == "error" or self.world.is_down():
            raise StoreError("The store is away.")
        if fault == "late":
            self.world.later(random.uniform(0, LEASE * 2), operation, *arguments)
            raise StoreError("The store timed out.")
        answer = await operation(*arguments)
        if fault == "repeat":
            answer = await operation(*arguments)
        if self.mishap() == "freeze":
            await self.pass_time(0)
        if self.is_dead or fault == "lost":
            raise StoreError("The reply was lost.")
        return answer

    async def append(self, key, after, token, batch, put=(), drop=()):
        return await self._request(self.world.append, key, after, token, batch, put, drop)

    async def read(self, key, after=0):
        return await self._request(self.world.store.read, key, after)

    async def erase(self, key, through):
        return await self._request(self.world.store.erase, key, through)

    async def remove(self, key, head, drop=()):
        return await self._request(self.world.store.remove, key, head, drop)

    async def entries(self, list_name, after="", limit=100):
        return await self._request(self.world.store.entries, list_name, after, limit)

    async def aclose(self):
        pass
