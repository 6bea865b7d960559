"""Waking under uvicorn. Until a test looks at its thread, it watches only a file or the model."""

import asyncio
from itertools import pairwise

import pytest

import sayso as ai
from tests.platforms import cycle
from tests.platforms.cycle import KEY, SETTINGS, SHORT_BUDGET, turn_lines
from tests.platforms.on_uvicorn import Site
from tests.support.chat import Chat, client
from tests.support.desk import DAY, REFUND, desk, ok, status, until  # noqa: F401
from tests.support.model_server import ModelServer
from tests.support.server import Server

pytestmark = pytest.mark.xdist_group("staying up")


@pytest.fixture(params=["app", "site"])
def site(request, tmp_path):
    return Site(request.param, tmp_path)


async def test_a_turn_twenty_budgets_long_finishes(tmp_path):
    store = {"SAYSO_STORE": f"sqlite:///{tmp_path}/threads.db"}
    with (
        ModelServer(cycle.long_job) as model,
        (tmp_path / "log").open("w") as log,
        Server("api.index:app", SETTINGS | SHORT_BUDGET | store | model.env, stderr=log) as server,
    ):
        await cycle.finishes_unwatched(Chat(client(server.url, KEY)), model)
    outcomes = [line["outcome"] for line in turn_lines((tmp_path / "log").read_text())]
    assert outcomes.count("handoff") >= 20


async def test_a_vote_alone_starts_its_call_and_an_expiry_is_told(site):
    with site.running():
        voted = await Chat(site.http()).say("refund()")
        ignored = await Chat(site.http()).say("refund(expires_in=0.3)")
        await site.vote(voted)
        await site.notes(voted, "turn.ended")
        await site.notes(ignored, "approval.expired")
    assert (site.noted(voted).count("refund"), site.noted(ignored).count("refund")) == (1, 0)


@pytest.mark.parametrize("site", ["app", "site_that_tells", "site"], indirect=True)
async def test_a_sleep_of_a_day_survives_a_restart_and_a_deploy(site):
    with site.running():
        chat = await Chat(site.http()).say(f"remind(seconds={DAY})")
        assert await status(chat) == "waiting"
    with site.running(DESK_AHEAD=str(DAY / 2)):
        chat.http = site.http()
        assert (await status(chat), site.noted(chat)) == ("waiting", [])
    with site.running(DESK_AHEAD=str(DAY), DESK_VERSION="2"):
        if site.name == "site":  # Only a request tells this mounted app that it is being served.
            await site.http().get("/api/health")
        await site.notes(chat, "turn.ended")
    assert site.noted(chat) == ["reminded by 2", "turn.ended"]


async def test_a_killed_turn_goes_on_when_a_reviewer_looks(tmp_path):
    doomed, other = Site("app", tmp_path), Site("site", tmp_path)
    with other.running(), doomed.running():
        # Its own first sweep goes by, and the next is a minute away.
        await other.notes(await Chat(other.http()).say("remind(seconds=1.5)"), "turn.ended")
        chat = await Chat(doomed.http()).say("refund(takes=600)")
        await doomed.vote(chat)
        await doomed.notes(chat, "refund")
        doomed.server.kill()
        reviewer = other.http("rae:reviewer")

        async def has_an_outcome():
            return ok(await reviewer.get(f"/api/approvals/{chat.approval_ids[0]}"))["outcome"]

        await until(has_an_outcome, seconds=20)
        await other.notes(chat, "turn.ended")
    assert [each for each in other.noted(chat) if each in ("refund", "call.unknown")] == [
        "refund",
        "call.unknown",
    ]


async def test_an_owed_notice_is_tried_again_after_longer_and_longer(desk, monkeypatch):  # noqa: F811
    """The server's timers, on a loop whose clock runs ahead with the desk's."""
    loop, tries = asyncio.get_running_loop(), []
    real_time = loop.time
    monkeypatch.setattr(loop, "time", lambda: real_time() + desk.ahead)

    async def on_notice(notice):
        tries.append(ai.ids.now())
        if len(tries) < 8:
            raise ConnectionError

    app = desk.start(waker=None, on_notice=on_notice)
    await app.threads.send(ai.Principal("ann"), "t", REFUND)
    while desk.ahead < 1500:
        desk.ahead += 0.5
        for _ in range(20):
            await asyncio.sleep(0)
    await app.threads.aclose()
    pauses = [later - earlier for earlier, later in pairwise(tries)]
    assert pauses == pytest.approx([5, 10, 20, 40, 80, 160, 320], abs=3)
