"""One of the apps in staying_up.py, under uvicorn."""

from contextlib import contextmanager

from tests.support.chat import client
from tests.support.desk import until
from tests.support.server import Server


class Site:
    def __init__(self, name, folder):
        self.folder, self.name = folder, name

    @contextmanager
    def running(self, log=None, **env):
        store = f"sqlite:///{self.folder}/threads.db"
        env |= {"DESK_FOLDER": str(self.folder), "SAYSO_STORE": store, "SAYSO_LEASE_SECONDS": "1"}
        with Server(f"tests.platforms.staying_up:{self.name}", env, stderr=log) as self.server:
            yield self

    def http(self, who="ann"):
        return client(self.server.url + ("" if self.name == "app" else "/desk"), who)

    async def vote(self, chat):
        voted = await client(self.server.url).post(f"/vote/{chat.approval_ids[0]}")
        assert voted.status_code == 200

    def noted(self, chat):
        file = self.folder / chat.id
        return file.read_text().splitlines() if file.exists() else []

    async def notes(self, chat, what):
        await until(lambda: what in self.noted(chat))
