"""Waking on Vercel: the built functions and the waker, against Vercel's offline queue server."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from vercel.headers import HeadersContext

import sayso as ai
from sayso.errors import UnavailableError
from sayso.invocation import Invocation
from sayso.platforms.vercel_waker import VercelWaker
from tests.platforms import cycle
from tests.platforms.cycle import KEY, SETTINGS, SHORT_BUDGET, turn_lines
from tests.platforms.on_vercel import OnVercel
from tests.platforms.queues import TOKEN
from tests.support.chat import Chat, client
from tests.support.desk import DAY, REFUND, Desk, status, until
from tests.support.model_server import ModelServer, calls, says
from tests.support.needs import ROOT
from tests.support.stores import fresh_store

pytestmark = pytest.mark.xdist_group("bundles")

LOOKUP = calls(("lookup_order", {"order_id": "1001"}))


@pytest.fixture
def store():
    with fresh_store("kv") as backend:
        yield backend


@pytest.fixture
def start(python, store, queue):
    def start(function, model, deployment="dpl_1", **env):
        env |= SETTINGS | store.env | queue.env | model.env | {"VERCEL_DEPLOYMENT_ID": deployment}
        return OnVercel(function, python, env)

    return start


def chat_with(web):
    http = client(web.url, KEY)
    http.headers["x-vercel-oidc-token"] = TOKEN
    return Chat(http)


async def hand_off(web, queue):
    chat = await chat_with(web).say("Hello")
    await until(lambda: queue.messages)
    return chat


async def push(queue, url, **headers):
    while (answer := await queue.push(url, **headers)) is None:
        await asyncio.sleep(0.02)
    return answer


async def test_a_turn_twenty_budgets_long_finishes_on_a_later_deployment(
    start, function, subscriber, queue
):
    with (
        ModelServer(cycle.long_job) as model,
        start(function, model, **SHORT_BUDGET) as web,
        start(subscriber, model, "dpl_2", **SHORT_BUDGET) as woken,
    ):
        async with queue.pushing(woken.url):
            await cycle.finishes_unwatched(chat_with(web), model)
            await until(lambda: all(message.acknowledged for message in queue.messages))
    assert len(queue.messages) >= 20
    assert {message.deployment for message in queue.messages} == {"__all__"}
    assert {each.headers["authorization"] for each in queue.state.requests} == {f"Bearer {TOKEN}"}
    assert "waking failed" not in web.log + woken.log


async def test_a_wake_up_comes_again_if_the_store_was_away(
    start, function, subscriber, queue, store
):
    with (
        ModelServer(LOOKUP, says("Done.")) as model,
        start(function, model, **SHORT_BUDGET) as web,
        start(subscriber, model) as woken,
    ):
        chat = await hand_off(web, queue)
        store.fail("down")
        assert await push(queue, woken.url) == 500
        store.heal()
        assert not queue.messages[0].acknowledged
        queue.state.now += timedelta(minutes=6)
        assert await push(queue, woken.url) == 204
        assert (await chat.reload()).text == "Done."


async def test_the_subscriber_plans_by_its_own_deadline(start, function, subscriber, queue):
    with (
        ModelServer(LOOKUP, cycle.long_job) as model,
        start(function, model, **SHORT_BUDGET) as web,
        start(subscriber, model, SAYSO_TIME_BUDGET_SECONDS="800") as woken,
    ):
        chat = await hand_off(web, queue)
        await asyncio.sleep(queue.messages[0].delay_seconds)
        deadline = (datetime.now(UTC) + timedelta(seconds=3)).isoformat().replace("+00:00", "Z")
        assert await push(queue, woken.url, **{"x-vercel-internal-deadline": deadline}) == 204
        await until(lambda: turn_lines(woken.log))
        assert turn_lines(woken.log)[-1]["outcome"] == "handoff"
        assert await status(chat) == "unfinished"


async def test_a_forged_or_malformed_wake_up_does_nothing(start, subscriber, queue, store):
    bodies = [b"", b"\xff{", b"[]", b"7", b'{"key": 7}', b'{"key": "other:app"}', b"[" * 100_000]
    with ModelServer() as model, start(subscriber, model) as woken:
        for body in bodies:
            queue.put(body)
            assert await queue.push(woken.url) == 204
    assert [message.acknowledged for message in queue.messages] == [True] * len(bodies)
    assert store.traffic.requests == 0


@pytest.fixture
def clock(monkeypatch, queue):
    clock = SimpleNamespace(now=int(time.time()))
    monkeypatch.setattr("sayso.ids.time", SimpleNamespace(time=lambda: clock.now))
    for name, value in (queue.env | {"VERCEL_DEPLOYMENT_ID": "dpl_1"}).items():
        monkeypatch.setenv(name, value)
    return clock


async def wake(at, key="a"):
    async with Invocation(oidc_token=TOKEN):
        await VercelWaker().wake(key, at)


@pytest.mark.parametrize("wait", [6, DAY / 2, DAY / 2 + 30, DAY, 9.7 * DAY])
@pytest.mark.parametrize("early", [0, 2, -900])
async def test_a_long_wait_goes_in_hops_that_are_each_sent_once(queue, clock, wait, early):
    at, hops = clock.now + wait, 0
    while at - clock.now > 5:
        await wake(at)
        clock.now += 0.5
        await wake(at)
        assert len(queue.messages) == (hops := hops + 1)
        assert queue.messages[-1].delay_seconds < 0.6 * queue.messages[-1].retention_seconds
        clock.now += queue.messages[-1].delay_seconds - 0.5 - early
    assert clock.now < at + 1000


async def test_neither_the_present_nor_another_thread_is_a_repeat(queue, clock):
    for at in (clock.now - 9, clock.now, clock.now + 2) * 2:
        await wake(at)
    for key in "ab":
        await wake(clock.now + 60, key)
    assert [message.delay_seconds for message in queue.messages] == [0, 0, 2] * 2 + [60, 60]


async def test_a_sites_own_route_sends_with_its_requests_token(queue, clock, monkeypatch):
    monkeypatch.setenv("VERCEL", "1")
    monkeypatch.chdir(ROOT)
    desk = Desk()
    desk.rule = ai.Approval(expires_in=60)
    with fresh_store("kv") as store, HeadersContext({"x-vercel-oidc-token": "its-own"}).use():
        await desk.start(store=store.url, waker=None).threads.send(ai.Principal("ann"), "t", REFUND)
    assert [each.headers["authorization"] for each in queue.state.requests] == ["Bearer its-own"]


async def test_a_preview_keeps_its_wake_ups_from_other_branches(queue, clock, monkeypatch):
    monkeypatch.setenv("VERCEL_ENV", "preview")
    await wake(0)
    assert queue.messages[0].deployment == "dpl_1"


async def test_a_refusal_is_an_error_and_a_repeat_is_not(queue, clock):
    queue.refuse(409)
    await wake(clock.now + 60)
    queue.refuse(403)
    with pytest.raises(UnavailableError, match="Forbidden"):
        await wake(0)
