"""One schedule: a thread, some instances, a dozen requests and their faults, all from a seed."""

import asyncio
import logging
import os
import random
import time
from contextlib import suppress
from unittest.mock import patch

from sayso.errors import NotFoundError, SaysoError, UnexpectedError, UnreadableThreadError
from sayso.invocation import Invocation
from sayso.stores.memory import MemoryStore
from sayso.threads.keys import Keys
from sayso.threads.lists import entries_of, entry_of
from tests.threads.simulation.agent import AGENT, RandomModel
from tests.threads.simulation.clock import VirtualLoop
from tests.threads.simulation.instance import LEASE, Instance, here
from tests.threads.simulation.oracle import Oracle
from tests.threads.simulation.people import ANN, People
from tests.threads.simulation.waking import Queue

DAY = 86_400
FAULTS = ["crash", "freeze", "error", "delay", "lost", "late", "repeat", "outage"]
#: With only these, no wake-up and no instance is lost, so nobody has to look at the thread.
HICCUPS = ["delay", "repeat"]


def play(seed):
    """The world at the end of this seed's schedule. Its oracle lists the promises broken."""
    loop, world = VirtualLoop(), World(seed)

    def wall_clock():
        return 1.8e9 + loop.time() + (here.get().skew if here.get() else 0)

    def unexpected(what, error):
        world.oracle.expect(False, f"{what}: {error!r}")
        return UnexpectedError(what)

    loop.set_exception_handler(lambda _, told: world.oracle.expect(False, repr(told)))
    logging.disable()
    try:
        with (
            patch.object(time, "time", wall_clock),
            patch.object(os, "urandom", world.random.randbytes),
            patch.object(UnexpectedError, "logged", unexpected),
        ):
            loop.run_until_complete(world.unfold())
    except Exception as error:
        unexpected("5: the thread is stuck", error)
    finally:
        logging.disable(logging.NOTSET)
        loop.close()
    return world


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.store, self.oracle = MemoryStore(), Oracle()
        self.agent, self.model = AGENT, RandomModel(self)
        self.people, self.waker = People(self), Queue(self)
        self.has_faults = True
        self._kinds = self.random.choice([FAULTS, FAULTS, FAULTS, HICCUPS])
        self.faults = 0
        self._fault_rate = self.random.choice([0.01, 0.04, 0.04, 0.1])
        self._down_until = 0
        self._instances = [Instance(self) for _ in range(self.random.choice([1, 2, 3]))]
        self._tasks = []

    def next_fault(self):
        if not self.has_faults or self.random.random() > self._fault_rate:
            return None
        self.faults += 1
        fault = self.random.choice(self._kinds)
        if fault == "outage":
            self._down_until = asyncio.get_running_loop().time() + self.random.uniform(0, 6)
        return fault

    def is_down(self):
        return asyncio.get_running_loop().time() < self._down_until

    def later(self, seconds, operation, *arguments):
        async def act():
            await asyncio.sleep(seconds)
            await operation(*arguments)

        self._tasks.append(asyncio.create_task(act()))

    async def append(self, key, after, token, batch, put, drop):
        if appended := await self.store.append(key, after, token, batch, put, drop):
            self.oracle.stored(batch)
        return appended

    async def on_notice(self, notice):
        if here.get().mishap() or here.get().is_dead:
            raise OSError
        subject = notice.data.get("id") or notice.data.get("call_id") or ""
        self.oracle.noticed.add((notice.type, subject.partition(".")[0]))

    async def unfold(self):
        self.later(0, self.request, self.people.say)
        await asyncio.sleep(0.3)
        for _ in range(self.random.randint(4, 12)):
            await asyncio.sleep(self.random.choice([0, 0, 0.02, 0.3, 0.3, 1, LEASE + 1]))
            self.later(0, self.request, self.people.choose())
        while self._tasks:
            await self._tasks.pop()
        self.has_faults = False
        await asyncio.sleep(LEASE * 3)
        try:
            await self._go_on_unwatched()
            await self._recover()
        finally:
            await self.waker.drain()

    async def request(self, action):
        """Whether it was answered without an error."""
        at = self.random.randrange(len(self._instances))
        if self._instances[at].is_dead:
            self._instances[at] = Instance(self)
        here.set(self._instances[at])
        try:
            async with Invocation(self.random.choice([None, 60, 60, 6])):
                await action(here.get().threads)
        except UnreadableThreadError:
            raise
        except SaysoError:
            return False  # What a refusal left in the store is checked like the rest.
        return not here.get().is_dead

    async def _go_on_unwatched(self):
        """Wake-ups alone do all that is owed. What was lost takes one look, or one sweep."""
        for _ in range(2 if self._kinds is FAULTS else 0):
            await self.waker.drain()
            await asyncio.sleep(DAY)
            await self.request(self.random.choice([self.people.glance, self.people.sweep]))
        await self.waker.drain()
        while self._tasks:
            await self._tasks.pop()
            await self.waker.drain()
        self.oracle.left_alone()
        here.set(Instance(self))
        with suppress(NotFoundError):
            thread = await here.get().threads.read(ANN, "t")
            self.oracle.expect(not thread.owes_work, "7: owed work was left")

    async def _recover(self):
        """With the faults over, the thread works, and every instance and list agrees on it."""
        living = [instance for instance in self._instances if not instance.is_dead]
        here.set(self.random.choice([*living, Instance(self)]))
        threads, expect = here.get().threads, self.oracle.expect
        with suppress(NotFoundError):
            await threads.stop(ANN, "t")
        reply = await threads.send(ANN, "t", "Last")
        expect((reply.status, reply.text) == ("idle", "So. "), "5: the next request failed")
        self.oracle.at_the_end(self.model.last_request)

        for instance in living:
            await instance.threads.read(ANN, "t")  # It may still hold a late result.
        cold = await Instance(self).threads.read(ANN, "t")
        for instance in living:
            warm = await instance.threads.read(ANN, "t")
            expect(warm.history.all == cold.history.all, "a warm fold differs from a cold one")
        keys = Keys("app")
        listed = {(n, k): v for n, entries in self.store.lists.items() for k, v in entries.items()}
        key = keys.thread(ANN, "t")
        marks = dict(entry_of(keys, key, ANN, mark) for mark in cold.marks)
        expect(listed == entries_of(keys, key, cold) | marks, "a list is out of step")
