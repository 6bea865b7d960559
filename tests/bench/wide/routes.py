"""A job for each route, at each size that could matter to it."""

import asyncio
from datetime import UTC, datetime
from itertools import cycle as in_turn

from sayso.web.page import linking
from tests.bench.wide import jobs
from tests.bench.wide.agent import agent
from tests.bench.wide.growth import Job
from tests.bench.wide.model import LAST_WORD, order
from tests.bench.wide.sites import ADMIN_SECRET, SECRETS, cycle
from tests.bench.wide.talks import UseChat, WholeCompletions
from tests.support.chat import make_app
from tests.support.model_server import KEY


async def call(http, method, path, **options):
    return (await http.request(method, path, **options)).raise_for_status()


async def sweep_now(http):
    return (
        await call(http, "GET", "/api/sweep", headers={"authorization": f"Bearer {KEY}"})
    ).json()


async def leave_running(talk, tokens):
    talk.type(order("stall", tokens))
    await _read_to_last_word(talk.http, "POST", "/api/chat", json=talk.body())


async def _read_to_last_word(http, method, path, **options):
    async with http.stream(method, path, **options) as response:
        async for line in response.aiter_lines():
            if LAST_WORD in line:
                return
    raise AssertionError(f"{path} ended early")


async def _long(site, turns):
    await cycle(talk := await site.with_history(turns))
    return talk


def _after(verb):
    async def prepare(site, size):
        await (talk := site.talk()).ask(order(verb, size))
        if talk.approval_ids:
            await talk.approve()
        return talk

    return prepare


def _get(route, unit, usual, prepare):
    """Read from a thread whose last reply holds a call."""

    async def job(site, size):
        talk = await prepare(site, size)
        last = talk.calls[-1]
        id = last["approval"]["id"] if "approvals" in route else talk.id
        while True:
            yield call(talk.http, "GET", route.format(id=id, call=last["toolCallId"]))

    return Job(f"GET {route}", unit, usual, job)


def _fixed(name, path=None, **options):
    method, route = name.split()

    async def job(site, size):
        while True:
            yield call(site.newcomer(), method, path or route, **options)

    return Job(name, "", 1, job)


def _listing(route, field, verb):
    async def every_page(http, count):
        page = {"next": ""}
        while page["next"] is not None:
            page = (await call(http, "GET", route, params={"cursor": page["next"]})).json()
            count -= len(page[field])
        assert count == 0

    async def job(site, count):
        http = site.newcomer()
        for _ in range(count):
            await UseChat(http).ask(order(verb))
        while True:
            yield every_page(http, count)

    return job


async def first_read(site, turns):
    talk = await site.with_history(turns)
    while True:
        await call(site.http, "GET", "/bench/forget")
        yield talk.history()


async def rejoin(site, tokens):
    await leave_running(talk := site.talk(), tokens)
    try:
        while True:
            yield _read_to_last_word(talk.http, "GET", f"{talk.path}/stream")
    finally:
        await call(talk.http, "POST", f"{talk.path}/stop")


async def stop(site, calls):
    while True:
        await (talk := site.talk()).ask(order("ask", calls))
        yield call(talk.http, "POST", f"{talk.path}/stop")


async def feedback(site, turns):
    talk = await site.with_history(turns)
    for rating in in_turn(["up", "down"]):
        given = {"messageId": talk.reply["id"], "rating": rating}
        yield call(talk.http, "POST", f"{talk.path}/feedback", json=given)


def _grant(talk, approval, **more):
    return call(talk.http, "POST", f"/api/approvals/{approval}", json={"granted": True, **more})


async def decide_after(site, turns):
    talk = await site.with_history(turns)
    while True:
        await talk.ask(order("ask"))
        yield _grant(talk, talk.approval_ids[0])


async def decide_among(site, calls):
    await (talk := site.talk()).ask(order("ask", calls))
    for approval in talk.approval_ids:
        yield _grant(talk, approval)


def _each(verb):
    async def one_by_one(talk):
        for approval in talk.approval_ids:
            await _grant(talk, approval)

    async def job(site, size):
        while True:
            await (talk := site.talk()).ask(order(verb, size))
            yield one_by_one(talk)

    return job


def _batch(talks_for):
    async def decide(ids, http):
        decisions = [{"id": id, "granted": True} for id in ids]
        answer = await call(http, "POST", "/api/approvals", json={"decisions": decisions})
        assert {each["outcome"] for each in answer.json()["results"]} == {"ok"}

    async def job(site, size):
        while True:
            ids = []
            for calls in talks_for(size):
                await (talk := site.talk()).ask(order("ask", calls))
                ids += talk.approval_ids
            yield decide(ids, site.http)

    return job


async def withdraw(site, calls):
    await (talk := site.talk()).ask(order("ask", calls))
    for approval in talk.approval_ids:
        yield call(talk.http, "DELETE", f"/api/approvals/{approval}")


async def spend(site, calls):
    while True:
        await (talk := site.talk()).ask(order("grant", calls))
        yield _grant(talk, *talk.approval_ids, remember=True)


async def revoke(site, calls):
    while True:
        await (talk := site.talk()).ask(order("grant", calls))
        await _grant(talk, *talk.approval_ids, remember=True)
        yield call(talk.http, "DELETE", f"/api/grants/{talk.approval_ids[0]}")


def _call_back(route):
    async def to_the_end(talk, token):
        await call(talk.http, "POST", route.format(token=token), json="Built.")
        # The turn goes on by a wake-up. This does its work now, so that it is counted.
        await sweep_now(talk.http)

    async def job(site, calls):
        await (talk := site.talk()).begin(order("build", calls))
        for token in await site.tokens():
            yield to_the_end(talk, token)

    return Job(f"POST {route}", "parallel jobs", 20, job)


def _file(route):
    async def job(site, kilobytes):
        await (talk := site.talk()).ask(order("ask"), jobs.image(kilobytes))
        id = talk.approval_ids[0] if "approvals" in route else talk.id
        while True:
            yield call(talk.http, "GET", route.format(id=id, file="0-1"))

    return Job(f"GET {route}", "KB attached", 250, job)


def _across_threads(name):
    """An admin's route, over the threads that a newcomer has just had."""
    method, route = name.split()
    admin = {"authorization": f"Bearer {ADMIN_SECRET}"}

    async def job(site, count):
        while True:
            http, since = site.newcomer(), datetime.now(UTC).isoformat()
            for _ in range(count):
                await cycle(UseChat(http))
            person = (await call(http, "GET", "/api/session")).json()["person"]
            span = {"since": since} if method == "GET" else {}
            yield _to_the_last_page(http, method, route.format(id=person["id"]), span, admin)

    return Job(name, "threads", 20, job)


async def _to_the_last_page(http, method, path, query, headers):
    while True:
        page = (await call(http, method, path, params=query, headers=headers)).json()
        if not page.get("next"):
            return
        query = {**query, "cursor": page["next"]}


async def sweep(site, count):
    async def expire_all():
        assert (await sweep_now(site.http))["expired"] == count

    await call(site.http, "GET", "/bench/lose_wake_ups")
    for _ in range(count):
        await site.talk().ask(order("lapse"))
    await asyncio.sleep(0.5)
    await call(site.http, "GET", "/bench/keep_wake_ups")
    yield expire_all()


async def delete(site, turns):
    talk = await site.with_history(turns)
    del site.histories[turns]
    yield call(talk.http, "DELETE", talk.path)


async def completion(site, tokens):
    while True:
        yield WholeCompletions(site.http).ask(order("say", tokens))


async def markdown(site, paragraphs):
    text = "A **refund** of `42.50` on [the order](https://example.com):\n\n- a kettle\n\n"
    while True:
        yield call(site.http, "POST", "/api/markdown", json={"texts": [text * paragraphs]})


_TURNS = ("earlier turns", 20)
_ROWS = ("rows of result", 1_000)
_CALLS = ("parallel calls", 20)

FIRST_READ = Job("GET /api/chat/{id}, not cached", *_TURNS, first_read)
THREADS = Job("GET /api/chat", "threads", 20, _listing("/api/chat", "threads", "say"))
INBOX = Job(
    "GET /api/approvals", "open approvals", 20, _listing("/api/approvals", "approvals", "ask")
)
DELETE = Job("DELETE /api/chat/{id}", *_TURNS, delete)
BATCH = Job("POST /api/approvals", "threads", 20, _batch(lambda size: [1] * size))
GRANT = Job("POST /api/approvals/{id}, remembered", "calls follow", 20, spend)
ADMINS = tuple(
    map(_across_threads, ("GET /api/audit", "GET /api/usage", "DELETE /api/people/{id}"))
)
SWEEP = Job("GET /api/sweep", "expired approvals", 20, sweep)

ALL = (
    jobs.HISTORY._replace(name="POST /api/chat, twice"),
    THREADS,
    _get("/api/chat/{id}", *_TURNS, _long),
    _get("/api/chat/{id}", *_CALLS, _after("ask")),
    _get("/api/chat/{id}", *_ROWS, _after("fetch")),
    _get("/api/chat/{id}", "emitted events", 100, _after("emit")),
    FIRST_READ,
    Job("GET /api/chat/{id}/stream", "tokens", 500, rejoin),
    Job("POST /api/chat/{id}/stop", *_CALLS, stop),
    Job("POST /api/chat/{id}/feedback", *_TURNS, feedback),
    _get("/api/chat/{id}/audit", *_TURNS, _long),
    _get("/api/chat/{id}/audit", *_CALLS, _after("ask")),
    _get("/api/chat/{id}/results/{call}", *_ROWS, _after("fetch")),
    INBOX,
    _get("/api/approvals/{id}", *_TURNS, _long),
    _get("/api/approvals/{id}/results/{call}", *_ROWS, _after("ask-for")),
    Job("POST /api/approvals/{id}", *_TURNS, decide_after),
    Job("POST /api/approvals/{id}", *_CALLS, decide_among),
    Job("POST /api/approvals/{id}, for each", *_CALLS, _each("ask")),
    Job("POST /api/approvals/{id}, for each", "sub-agents wide", 20, _each("wide")),
    Job("POST /api/approvals", *_CALLS, _batch(lambda size: [size])),
    BATCH,
    GRANT,
    _get("/api/approvals/{id}/audit", *_CALLS, _after("ask")),
    Job("DELETE /api/approvals/{id}", *_CALLS, withdraw),
    Job("DELETE /api/grants/{id}", "calls under it", 20, revoke),
    _call_back("/api/callbacks/{token}"),
    _call_back("/api/callbacks/{token}/error"),
    _file("/api/chat/{id}/files/{file}"),
    _file("/api/approvals/{id}/files/{file}"),
    *ADMINS,
    DELETE,
    SWEEP,
    Job("POST /v1/chat/completions, not streamed", "tokens", 500, completion),
    Job("POST /api/markdown", "paragraphs", 100, markdown),
    _fixed("GET /v1/models"),
    _fixed("GET /v1/models/{id}", "/v1/models/sayso"),
    _fixed("GET /api/session"),
    _fixed("POST /api/session", json={"key": SECRETS[0]}),
    _fixed("DELETE /api/session"),
    _fixed("GET /api/health"),
    _fixed("GET /"),
    _fixed("GET /static/{version}/{name:path}", f"/static/{linking.version()}/admin/trail.js"),
)


def untimed():
    """The app's routes that have no job here."""
    app = make_app(agent, "demo")
    served = {
        f"{method} {route.path}" for route in app.routes for method in route.methods - {"HEAD"}
    }
    return sorted(served - {job.name.partition(",")[0] for job in ALL})
