"""`create_app(lifespan=)` and `ctx.deps`, and what is closed at shutdown."""

import asyncio
import os
import sys
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import anyio
import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

import sayso as ai
from sayso.platforms.aws_lambda import LambdaHandler
from sayso.stores.threaded import THREAD_NAME
from sayso.testing import ScriptedModel
from tests.platforms.on_lambda import SCHEDULED, event_for
from tests.platforms.runtime_api import runtime
from tests.support.chat import Chat, client
from tests.support.desk import REFUND, ok, refused, stop
from tests.support.desk import desk as desk

ANN = {"authorization": "Bearer ann"}


class Pool:
    """A lifespan that says what it did. It is not JSON, as a real pool is not."""

    def __init__(self, failures=0):
        self.log, self.failures = [], failures

    @asynccontextmanager
    async def __call__(self, app):
        self.app = app
        await asyncio.sleep(0.01)
        if self.failures:
            self.failures -= 1
            raise OSError("No route to postgresql://app:hunter2@db")
        # A task group must be left by the task that entered it.
        async with anyio.create_task_group():
            self.log.append("open")
            yield self
            self.log.append("closed")


def saying(text, id="t"):
    message = {"id": text, "role": "user", "parts": [{"type": "text", "text": text}]}
    return {"id": id, "message": message}


async def test_a_burst_enters_it_once_and_all_of_the_agents_code_shares_it(desk):
    pool, seen = Pool(), []
    desk.rule = lambda arguments, ctx: seen.append(ctx.deps) or False

    def agent(tools):
        return ai.Agent(tools, lambda ctx: seen.append(ctx.deps) or "Be kind.")

    helper = ai.Agent([desk.tools["lookup"]])
    helping = ScriptedModel([ai.testing.call("lookup"), "Found."])
    desk.tools["helper"] = helper.as_tool("helper", "Helps.", model=helping)
    app = desk.start(agent, lifespan=pool)
    await asyncio.gather(*(desk.chat(app=app).say(REFUND) for _ in range(10)))
    await desk.chat(app=app).say("helper(task='Look')")
    assert (pool.log, pool.app, len(desk.contexts)) == (["open"], app, 11)
    assert {*seen, *(ctx.deps for ctx in desk.contexts)} == {pool}
    assert b"Pool" not in desk.stored and "Pool" not in repr(desk.contexts[0])


async def test_a_turn_that_another_instance_resumes_gets_that_instances(desk):
    first, second = Pool(), Pool()
    chat = await desk.paused(app=desk.start(lifespan=first))
    ok(await desk.vote(chat.approval_ids[0], app=desk.start(lifespan=second)))
    assert [ctx.deps for ctx in desk.contexts] == [second]


async def test_a_failure_is_a_503_that_stores_nothing_and_is_tried_again(desk, caplog):
    paused, app = await desk.paused(), desk.start(lifespan=Pool(failures=2))
    (chat := desk.chat(app=app)).type("lookup()")
    before = desk.stored
    for response in (await chat.post(), await desk.vote(paused.approval_ids[0], app=app)):
        assert refused(response) == (503, "lifespan_failed")
        assert response.headers["retry-after"] and "hunter2" not in response.text
    assert (desk.stored, "No route to" in caplog.text) == (before, True)
    assert (await chat.send()).text == "Done."
    assert ok(await desk.vote(paused.approval_ids[0], app=app))["output"] == "Paid 40"


async def test_a_denial_and_stop_work_while_it_fails(desk):
    denied, stopped = await desk.paused(), await desk.paused()
    app = desk.start(lifespan=Pool(failures=100))
    assert ok(await desk.vote(denied.approval_ids[0], app=app, granted=False))["status"] == "denied"
    assert await stop(desk.chat(app=app, id=stopped.id)) == "idle"


async def test_health_tells_of_a_failure_and_tries_again(desk, monkeypatch):
    monkeypatch.setattr("sayso.web.application._HEALTH_SECONDS", -1)
    app = desk.start(lifespan=Pool(failures=2))
    async with app.running():
        first, second = [ok(await client(app).get("/api/health")) for _ in range(2)]
    assert (first["ok"], second["ok"]) == (False, True)
    assert "lifespan failed" in first["missing"][0]


async def test_one_that_breaks_later_is_entered_again(desk):
    breaks, entered = asyncio.Event(), []

    async def listen():
        await breaks.wait()
        breaks.clear()
        raise OSError("The connection is gone.")

    @asynccontextmanager
    async def lifespan(app):
        async with asyncio.TaskGroup() as tasks:
            entered.append(listening := tasks.create_task(listen()))
            yield len(entered)
            listening.cancel()

    chat = await desk.chat(app=desk.start(lifespan=lifespan)).say("lookup()")
    breaks.set()
    await asyncio.sleep(0.05)
    await chat.say("lookup()")
    assert [ctx.deps for ctx in desk.contexts] == [1, 2]


async def test_one_that_starts_a_turn_fails_and_does_not_hang(desk, caplog):
    @asynccontextmanager
    async def lifespan(app):
        yield await app.threads.send(ai.Principal("ann"), "t", "Hello")

    async with desk.start(lifespan=lifespan).running():
        assert "would wait for the lifespan" in caplog.text


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_server_enters_it_at_start_up_and_closes_everything_at_shutdown(
    desk, tmp_path, is_mounted
):
    pool, before = Pool(), set(threading.enumerate())

    async def close():
        pool.log.append("model closed")

    desk.model.aclose = close
    site = app = desk.start(lifespan=pool, store=f"sqlite:///{tmp_path}/db", waker=None)
    if is_mounted:
        site = Starlette(routes=[Mount("/", app)], lifespan=lambda site: app.running())
    with TestClient(site, headers=ANN) as http:
        assert pool.log == ["open"]
        assert "A kettle" in http.post("/api/chat", json=saying("lookup()")).text
    assert pool.log == ["open", "closed", "model closed"]
    assert [t for t in set(threading.enumerate()) - before if THREAD_NAME in t.name] == []
    assert [file.name for file in tmp_path.iterdir()] == ["db"]  # SQLite's log goes as it closes.


async def test_shutdown_closes_sub_agents_clients_even_if_a_part_fails_to_close(desk):
    closed = []

    class Tools(ai.Toolset):
        async def tools(self, ctx):
            return []

        async def aclose(self):
            closed.append("toolset")

    class Model(ScriptedModel):
        async def aclose(self):
            closed.append("model")
            raise OSError("It was closed already.")

    async def close_store():
        closed.append("store")

    helper = ai.Agent([Tools()]).as_tool("helper", "Helps.", model=Model([]))
    app = desk.start(lambda tools: ai.Agent([helper]))
    app.threads.store.aclose = close_store
    with pytest.raises(OSError, match="closed already"):
        async with app.running():
            pass
    assert sorted(closed) == ["model", "store", "toolset"]


async def test_a_mounted_app_that_is_never_told_of_start_up_enters_it_on_first_use(desk):
    site = Starlette(routes=[Mount("", desk.start(lifespan=(pool := Pool())))])
    chat = Chat(client(site))
    await (await chat.say("lookup()")).say("lookup()")
    assert (pool.log, [ctx.deps for ctx in desk.contexts]) == (["open"], [pool] * 2)


def test_on_lambda_it_is_entered_once_and_outlives_each_invocation(desk):
    pool, context = Pool(failures=1), SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)
    handler = LambdaHandler(desk.start(lifespan=pool))

    def post(id):
        request = httpx.Request("POST", "/api/chat", json=saying("lookup()", id), headers=ANN)
        return handler(event_for(request), context)["statusCode"]

    try:
        assert (post("a"), post("a")) == (503, 200)
        assert (handler(SCHEDULED, context)["failed"], post("b")) == (0, 200)
        assert (pool.log, [ctx.deps for ctx in desk.contexts]) == (["open"], [pool] * 2)
    finally:
        handler.loop.run_until_complete(handler.app.threads.aclose())
        handler.loop.close()
        asyncio.set_event_loop(None)


STREAMED = """
import contextlib, itertools, sayso as ai
from sayso.platforms.aws_lambda import LambdaHandler

entries = itertools.count(1)

@contextlib.asynccontextmanager
async def lifespan(app):
    yield f"entry-{next(entries)}"

agent, ann = ai.Agent(instructions=lambda ctx: ctx.deps), ai.Principal("ann")
model = ai.testing.ScriptedModel(lambda request: request.instructions)
app = ai.create_app(agent, model=model, authenticate=lambda _: ann, lifespan=lifespan)
handler = LambdaHandler(app)
"""


def test_and_so_it_is_when_lambda_streams(tmp_path):
    (tmp_path / "function.py").write_text(STREAMED)
    command = [sys.executable, "-m", "sayso.platforms.lambda_streaming"]
    with runtime(command, {**os.environ, "_HANDLER": "function.handler"}, tmp_path) as api:
        for id in "ab":
            request = httpx.Request("POST", "/api/chat", json=saying("Hello", id))
            assert b"entry-1" in api.invoke(event_for(request))


async def test_a_bare_run_takes_deps(desk):
    agent, said = ai.Agent(desk.tools.values()), [ai.user_message("lookup()")]
    async with agent.run(desk.model, said, deps="a pool") as stream:
        async for _ in stream:
            pass
    assert [ctx.deps for ctx in desk.contexts] == ["a pool"]
