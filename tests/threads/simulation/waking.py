"""A queue of wake-ups that is as unreliable as a `Waker` may be."""

import asyncio

from sayso.ids import now
from sayso.waking import Waker
from tests.threads.simulation.instance import here


class Queue(Waker):
    def __init__(self, world):
        self._world = world
        self._deliveries = []
        self.sent = 0

    async def wake(self, key, at):
        world, random, instance = self._world, self._world.random, here.get()
        fault = instance.mishap()
        if instance.is_dead or fault == "error":
            raise OSError("The queue is away.")
        self.sent += 1
        world.oracle.expect(self.sent < 300, "7: the wake-ups never end")
        if fault == "lost" or self.sent >= 300:
            return
        for _ in range(random.choice([1, 1, 1, 2])):
            error = random.choice([0, 0, 0.1, 2, 9, -1, -9]) if world.has_faults else 0
            delivery = self._deliver(key, max(0, at - now() + error))
            self._deliveries.append(asyncio.create_task(delivery))

    async def drain(self):
        while self._deliveries:
            await self._deliveries.pop()

    async def _deliver(self, key, seconds):
        """As the platforms do, it tries again when the handler fails."""
        await asyncio.sleep(seconds)
        for _ in range(3):
            if await self._world.request(lambda threads: threads.wake(key)):
                return
            await asyncio.sleep(5)
