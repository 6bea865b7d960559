"""A guide's code as the project that a reader would make of it, and the story that both tell."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from types import SimpleNamespace

import httpx

from tests.support import needs
from tests.support.chat import Chat
from tests.support.desk import ok, refused
from tests.support.docs import blocks
from tests.support.loopback import Service
from tests.support.operating import dump
from tests.support.postgres import shared_postgres
from tests.support.stores import PASSWORD


def require(package):
    return find_spec(package) or needs.missing(f"{package} is not installed")


def write_project(page, folder):
    """Each block begins with a comment that names its file."""
    files = []
    for code in blocks(page, "python"):
        files.append(file := folder / code.partition("\n")[0].removeprefix("# "))
        file.parent.mkdir(exist_ok=True)
        file.write_text(code, encoding="utf-8")
    return files


@contextmanager
def shop(folder):
    """A new database, and a payment service."""
    server, _ = shared_postgres(PASSWORD)
    database = server.new_database(tables=False)
    url = server.url(database, "owner")

    def run(*arguments):
        command, env = [sys.executable, *arguments], {**os.environ, **site.env}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with Service({}) as payments:
        site = SimpleNamespace(server=server, database=database, payments=payments, run=run)
        site.sql = lambda statement: server.run(statement, database)
        site.store = SimpleNamespace(kind="postgres", postgres_url=url)
        site.env = {"SAYSO_STORE": url, "SAYSO_MODEL": "demo", "PAYMENTS_URL": payments.url}
        yield site


def visitor(site, **cookies):
    return httpx.AsyncClient(base_url=f"{site.url}/support", cookies=cookies, timeout=60)


async def refund_with_the_owners_token(site, ann, fay, renew_token):
    """Ann has the order 1001. Fay, of finance, has a token of her own, and no such order."""
    assert refused(await visitor(site).get("/api/chat"))[0] == 401
    assert "<html" in (await ann.get("/")).text
    assert "You have no order 1001" in (await Chat(fay).say("look up order 1001")).text
    chat = await Chat(ann, "t").say("refund order 1001")
    path = f"/api/approvals/{chat.approval_ids[0]}"
    assert refused(await ann.post(path, json={"granted": True}))[0] == 403
    forged = await fay.post(path, json={"granted": True}, headers={"origin": "https://other.test"})
    assert (refused(forged), site.payments.requests) == ((403, "cross_site"), [])

    site.sql(renew_token)
    assert ok(await fay.post(path, json={"granted": True}))["output"] == "Refunded 40.00."
    (paid,) = site.payments.requests
    assert paid.headers["authorization"] == "Bearer secret-renewed"
    assert b"Refunded 40.00" in dump(site.store) and b"secret-" not in dump(site.store)


async def twenty_refunds(ann, fay):
    async def refund():
        chat = await Chat(ann).say("refund order 1001")
        assert chat.approval_ids, chat.text
        path = f"/api/approvals/{chat.approval_ids[0]}"
        return ok(await fay.post(path, json={"granted": True}))["outcome"]

    return await asyncio.gather(*(refund() for _ in range(20)))


def drop_connections(site):
    theirs = f"pg_stat_activity WHERE datname = '{site.database}'"
    assert site.server.run(f"SELECT pg_terminate_backend(pid, 5000) FROM {theirs}")
