"""Callbacks, sub-agents and grants across two server processes, on each store."""

import asyncio
import contextlib
import time
from datetime import datetime

import pytest

from tests.support import two_servers as plain
from tests.support.desk import REFUND, audit, ok, stop, until
from tests.support.stores import KINDS, fresh_store
from tests.support.trees import inside
from tests.threads.waiting.acts import waits

DEEP_REFUND = inside(REFUND, "helper", "clerk")


@pytest.fixture(scope="module", params=KINDS)
def servers(request, tmp_path_factory):
    app = "tests.threads.waiting.served:app"
    with (
        fresh_store(request.param) as backend,
        plain.two_servers(app, backend.env, tmp_path_factory) as servers,
    ):
        yield servers


class Scene(plain.Scene):
    def effects(self, place):
        file = self.folder / place
        return file.read_text().split() if file.exists() else []

    async def race(self, count, url, body):
        """`body(n)` is the body of each request. They go to the two servers in turn."""
        posts = (self.clients[n % 2].post(url, json=body(n)) for n in range(count))
        return await asyncio.gather(*posts)

    async def call_back(self, may_be_late=False):
        """Ten at once. The output of the one that was stored, or None if all were too late."""
        (token,) = self.effects("deploy")
        answers = await self.race(10, f"/api/callbacks/{token}", lambda n: n)
        said = [answer.json().get("status", answer.status_code) for answer in answers]
        if may_be_late and said == [410] * 10:
            return None
        assert sorted(said, key=str) == [*["repeat"] * 9, "stored"]
        return said.index("stored")

    async def has_one_result(self, output):
        (call,) = (await self.comes_to_rest()).calls
        events = [e for e in await audit(self.other) if e["event"] not in ("started", "stopped")]
        assert (call.get("output"), sorted((e["event"], e.get("outcome")) for e in events)) == (
            (None, [("ended", "unknown"), ("late-result", "ok")])
            if output is None
            else (output, [("called-back", None), ("ended", "ok")])
        )
        assert len(self.effects("deploy")) == 1

    async def approve(self, count, **more):
        answers = await self.race(count, self.approval, lambda n: {"granted": True, **more})
        return {(ok(answer)["outcome"], answer.json()["reply"]["text"]) for answer in answers}


@pytest.fixture
async def new_scene(servers):
    scenes = []
    yield lambda: scenes.append(Scene(*servers)) or scenes[-1]
    for http in (http for scene in scenes for http in scene.clients):
        await http.aclose()


@pytest.fixture
def scene(new_scene):
    return new_scene()


def refunds(count, most=500):
    rule = {"remember": {"total": {"amount": most}, "uses": 100}}
    return ", ".join([f"refund(amount=100, rule={rule})"] * count)


async def test_ten_callbacks_give_one_result(scene):
    await scene.chat.say("deploy()")
    await scene.has_one_result(await scene.call_back())
    assert len(scene.effects("model")) == 2


async def test_ten_callbacks_that_beat_the_tools_return(scene):
    async with scene.held("deploy", scene.chat.say("deploy()")):
        output = await scene.call_back()
    await scene.has_one_result(output)
    assert scene.chat.text == "ok"


@pytest.mark.parametrize("is_running", [False, True])
async def test_ten_callbacks_that_meet_stop(scene, is_running):
    async with contextlib.AsyncExitStack() as stack:
        sending = scene.chat.say("deploy()")
        await (stack.enter_async_context(scene.held("deploy", sending)) if is_running else sending)
        _, output = await asyncio.gather(stop(scene.other), scene.call_back(may_be_late=True))
    await scene.has_one_result(output)


async def test_ten_callbacks_that_meet_the_expiry(scene):
    await scene.chat.say("deploy(seconds=0.3)")
    for deadline in await waits(scene.chat, "expires_at"):
        await asyncio.sleep(datetime.fromisoformat(deadline).timestamp() - time.time() - 0.01)
    await scene.has_one_result(await scene.call_back(may_be_late=True))


async def test_twenty_approvals_two_levels_down_pay_once(scene):
    await scene.pause(DEEP_REFUND)
    assert await scene.approve(20) == {("ok", "ok")}
    assert (scene.effects("refund"), len(scene.effects("model"))) == (["40"], 6)


async def test_fifty_calls_under_a_grant_pay_five(scene):
    await scene.pause(f"{refunds(1)}; {refunds(49)}")
    await scene.approve(6, remember=True)
    assert (len(scene.effects("refund")), len(await waits(scene.other))) == (5, 45)


async def test_revoking_stops_every_later_start(scene):
    steps = [refunds(1, 10_000), *[refunds(2, 10_000)] * 10, "lookup()", refunds(1, 10_000)]
    await scene.pause("; ".join(steps))
    (scene.folder / "hold-lookup").touch()
    approving = asyncio.create_task(scene.approve(1, remember=True))
    await until(lambda: len(scene.effects("refund")) > 1)
    ok(await scene.other.http.delete(scene.approval.replace("approvals", "grants")))
    (scene.folder / "hold-lookup").unlink()
    await approving
    events = [e["event"] for e in await audit(scene.other) if e["tool"] == "refund"]
    assert "started" not in events[events.index("revoked") :] and events[-1] == "asked"
    assert events.count("started") - events.count("held") == len(scene.effects("refund"))


async def job_is_killed(scene, killed):
    async with scene.held("deploy", scene.chat.say("deploy()")):
        await killed()
    await scene.has_one_result(await scene.call_back())


async def payment_is_killed(scene, killed):
    await scene.pause(DEEP_REFUND)
    async with scene.held("refund", scene.vote(0)):
        await killed()
    assert await scene.approve(20) == {("unknown", "ok")}
    ended = {e["tool"]: e for e in await audit(scene.other) if e["event"] == "ended"}
    assert ended["refund"]["outcome"] == ended["clerk"]["output"] == "unknown"
    assert (scene.effects("refund"), len(scene.effects("model"))) == (["40"], 6)
    assert scene.effects("warned-of") == ["refund", "clerk", "helper"]


async def spending_is_killed(scene, killed):
    await scene.pause(f"{refunds(1)}; lookup(); {refunds(2)}; {refunds(47)}")
    (scene.folder / "hold-lookup").touch()
    approving = asyncio.create_task(scene.approve(1, remember=True))
    await until(lambda: scene.effects("lookup"))
    (scene.folder / "hold-lookup").rename(scene.folder / "hold-refund")
    await until(lambda: len(scene.effects("refund")) == 3)
    await killed()
    await asyncio.gather(approving, return_exceptions=True)
    (scene.folder / "hold-refund").unlink()
    await scene.approve(6, remember=True)
    assert (len(scene.effects("refund")), len(await waits(scene.other))) == (5, 45)


async def test_a_kill(new_scene):
    """The scenes share one kill, and so one wait for a lease to run out."""
    plays = (job_is_killed, payment_is_killed, spending_is_killed)
    scenes, together = [new_scene() for _ in plays], asyncio.Barrier(len(plays))

    async def killed():
        if await together.wait() == 0:
            scenes[0].restart()
        await together.wait()

    async with asyncio.TaskGroup() as group:
        for play, scene in zip(plays, scenes, strict=True):
            group.create_task(play(scene, killed))
