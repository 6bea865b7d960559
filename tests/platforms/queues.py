"""Vercel's offline queue server, and the push to a subscriber, which it leaves to the platform."""

import asyncio
from contextlib import asynccontextmanager, contextmanager

from vercel.queue.devserver import embedded_queue_dev_server

from sayso.platforms.vercel_waker import TOPIC
from tests.support.chat import client

TOKEN = "oidc-1"


class Queue:
    def __init__(self, server):
        self._server = server.app.server
        self.state = server.state
        self.env = {"VERCEL_QUEUE_BASE_URL": server.base_url, "VERCEL_REGION": "iad1"}

    @property
    def messages(self):
        return [message for message in self.state.messages if not message.duplicate_of]

    def put(self, body):
        self._server.put(TOPIC, body, {"Content-Type": "application/json"})

    def refuse(self, status):
        self._server.respond_once(method="POST", action="topic", status_code=status)

    async def push(self, url, **headers):
        """Deliver the next message that is due. The subscriber's status, or None if none is."""
        if delivery := self._server.push_delivery(TOPIC, "sayso"):
            headers |= delivery.headers | {"x-vercel-oidc-token": TOKEN}
            async with client(url, None) as http:
                return (await http.post("/", content=delivery.body, headers=headers)).status_code
        return None

    @asynccontextmanager
    async def pushing(self, url):
        async def push_all():
            while True:
                assert await self.push(url) in (None, 204)
                await asyncio.sleep(0.02)

        async with asyncio.TaskGroup() as group:
            task = group.create_task(push_all())
            yield
            task.cancel()


@contextmanager
def offline_queue():
    with embedded_queue_dev_server(host="127.0.0.1", manual_clock=False) as server:
        yield Queue(server)
