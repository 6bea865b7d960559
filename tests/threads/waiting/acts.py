"""What these tests ask of the desk, in short."""

from tests.support.desk import ok

FIN = "fin:finance"


async def call_back(desk, body="built", path="", token=None):
    url = f"/api/callbacks/{token or desk.tokens[-1]}{path}"
    return await desk.http(None).post(url, json=body)


async def later(desk, seconds=0):
    """Let time pass, with nobody watching."""
    desk.ahead += seconds
    await desk.wake()


async def waits(chat, field="kind"):
    return [wait[field] for wait in (await chat.history())["waits"]]


async def withdraw(chat, id):
    return await chat.http.delete(f"/api/approvals/{id}")


async def said(chat):
    """Each message's text, as a reload shows it."""
    messages = (await chat.reload()).messages
    return ["".join(p["text"] for p in m["parts"] if p["type"] == "text") for m in messages]


async def approve(desk, chat, who=FIN, app=None, **body):
    """Say yes to the first approval that the thread waits for."""
    asked = [w["id"] for w in (await chat.history())["waits"] if w["kind"] == "approval"]
    return ok(await desk.vote(asked[0], who, app, granted=True, **body))


def count_writes(app):
    """A list that grows by one with each of this instance's appends."""
    writes = []
    app.threads.store.fault = lambda name: writes.append(name) if name == "append" else None
    return writes
