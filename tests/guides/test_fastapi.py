"""docs/guides/fastapi.md, on FastAPI, uvicorn and PostgreSQL."""

import signal

from tests.guides import projects
from tests.support.server import Server

SET_UP = """
import asyncio
from accounts import *

async def main():
    async with Session.begin() as db:
        await db.run_sync(lambda db: Base.metadata.create_all(db.connection()))
        db.add(User(id=1, role="user", session_key="ann", payments_token="secret-ann"))
        db.add(User(id=2, role="finance", session_key="fay", payments_token="secret-fay"))
        await db.flush()
        db.add(Order(id="1001", user_id=1, total=40))

asyncio.run(main())
"""


async def test_the_guide_runs(tmp_path):
    projects.require("fastapi")
    projects.write_project("docs/guides/fastapi.md", tmp_path)
    with projects.shop(tmp_path) as site, open(tmp_path / "log", "w+") as log:
        url = site.env["SAYSO_STORE"].replace("postgresql", "postgresql+psycopg")
        site.env |= {"DATABASE_URL": url, "SAYSO_STORE": url}
        site.run("-c", SET_UP)
        site.run("-m", "sayso", "create-table")
        with Server("main:app", site.env, tmp_path, log) as server:
            site.url = server.url
            ann, fay = (projects.visitor(site, session=name) for name in ("ann", "fay"))
            renew = "UPDATE users SET payments_token = 'secret-renewed' WHERE id = 1"
            await projects.refund_with_the_owners_token(site, ann, fay, renew)
            projects.drop_connections(site)
            assert await projects.twenty_refunds(ann, fay) == ["ok"] * 20
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(60) == 0
        assert "Traceback" not in (tmp_path / "log").read_text()
        assert "1001" in site.run("-m", "sayso", "threads", "--owner", "1", "--app", "support:app")
