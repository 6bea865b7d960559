"""Two server processes on one store, and a thread that is used through both."""

import asyncio
import contextlib

import pytest

from tests.support.chat import Chat, client
from tests.support.desk import REFUND, status, until
from tests.support.server import Server

BOTH = f"lookup() {REFUND}"
#: Long enough for a busy machine to renew in time, and short enough to wait out.
LEASE = 2


@contextlib.contextmanager
def two_servers(app, env, tmp_path_factory):
    """Gives the folder in which their tools note their effects, and the servers."""
    folder = tmp_path_factory.mktemp("effects")
    env = {**env, "DESK_FOLDER": str(folder), "SAYSO_LEASE_SECONDS": str(LEASE)}
    with Server(app, env) as first, Server(app, env) as second:
        yield folder, [first, second]


class Scene:
    """One new thread. `chat` talks to the first server, and `other` to the second."""

    def __init__(self, folder, servers):
        self.first = servers[0]
        self.clients = [client(server.url) for server in servers]
        self.chat = Chat(self.clients[0])
        self.other = Chat(self.clients[1], self.chat.id)
        self.folder = folder / self.chat.id
        self.folder.mkdir()

    def effects(self, place):
        file = self.folder / place
        return [int(line) for line in file.read_text().split()] if file.exists() else []

    async def pause(self, prompt=BOTH):
        (id,) = (await self.chat.say(prompt)).approval_ids
        self.approval = f"/api/approvals/{id}"

    def vote(self, server, who="ann", granted=True):
        headers = {"authorization": f"Bearer {who}"}
        return self.clients[server % 2].post(
            self.approval, json={"granted": granted}, headers=headers
        )

    @contextlib.asynccontextmanager
    async def held(self, place, request):
        hold = self.folder / f"hold-{place}"
        hold.touch()
        task = asyncio.ensure_future(request)
        try:
            await until(lambda: self.effects(place))
            yield task
        finally:
            hold.unlink(missing_ok=True)
            await asyncio.gather(task, return_exceptions=True)

    def restart(self):
        self.first.kill()
        self.first.start()

    async def comes_to_rest(self):
        async def is_idle():
            return await status(self.other) == "idle"

        await until(is_idle)
        return await self.other.reload()


@pytest.fixture
async def scene(servers):
    scene = Scene(*servers)
    yield scene
    for http in scene.clients:
        await http.aclose()
