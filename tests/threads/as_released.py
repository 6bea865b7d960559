"""A program for the released Sayso. `write URL` makes threads, and `read URL` reads them.

With the URL `memory`, it also prints its writes, for a store that the release didn't have.
"""

import asyncio
import json
import sys

import httpx

import sayso as ai
from sayso.stores import open_store
from sayso.stores.memory import MemoryStore
from sayso.testing import ScriptedModel, call

ANN, FAY = ai.Principal("ann"), ai.Principal("fay", ["finance"])
THREADS = ("confirm", "staff", "expiring", "owed", "paid", "regenerated")
RULES = {
    "staff": ai.Approval(role="finance", count=2, expires_in=86_400),
    "expiring": ai.Approval(role="finance", expires_in=3_600),
}


@ai.tool(require_approval=lambda arguments, ctx: RULES.get(arguments["order"], True))
async def refund(order: str) -> str:
    return f"Refunded {order}"


def script(request):
    last = request.messages[-1]
    return call("refund", order=last.text) if last.role == "user" else "Done."


def make_app(store, **options):
    model = ScriptedModel(script)
    return ai.create_app(
        ai.Agent([refund]), model=model, store=store, authenticate=lambda _: ANN, **options
    )


class Recording(MemoryStore):
    def __init__(self):
        super().__init__()
        self.writes = []

    async def append(self, key, after, token, batch, put=(), drop=()):
        entries = [[*slot, value.decode()] for slot, value in put]
        write = {"key": key, "token": token, "batch": json.loads(batch)}
        self.writes.append({**write, "put": entries, "drop": drop})
        return await super().append(key, after, token, batch, put, drop)


async def write(threads, http):
    ids = {}
    for name in (*THREADS, "deleted"):
        ids[name] = (await threads.send(ANN, name, name, message_id="m")).approvals[0]["id"]
    await threads.decide(FAY, ids["staff"], granted=True)
    await threads.decide(ANN, ids["owed"], granted=True, drive=False)
    for name in ("paid", "regenerated", "deleted"):
        await threads.decide(ANN, ids[name], granted=True)
    message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "again"}]}
    await http.post("/api/chat", json={"id": "regenerated", "message": message})
    await threads.delete(ANN, "deleted")


async def main(command, url):
    store = Recording() if url == "memory" else open_store(url)
    app = make_app(store)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    if command == "write":
        await write(app.threads, http)
    paths = ["/api/chat", "/api/approvals", "/api/chat/deleted/audit"]
    paths += [f"/api/chat/{name}{more}" for name in THREADS for more in ("", "/audit")]
    views = {path: (await http.get(path)).json() for path in paths}
    print(json.dumps({"views": views, "writes": getattr(store, "writes", [])}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
