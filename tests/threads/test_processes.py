"""The promises across two server processes, on each store, under races and signals."""

import asyncio
import signal
import time
from datetime import datetime

import pytest

from tests.support.chat import chunks_of
from tests.support.desk import REFUND, ok, refused, states, status, stop, trail, until
from tests.support.stores import fresh_store
from tests.support.two_servers import BOTH, LEASE, two_servers


@pytest.fixture(scope="module", params=["sqlite", "dynamodb", "kv", "postgres"])
def servers(request, tmp_path_factory):
    """Postgres is behind PgBouncer. test_postgres_restarts.py also connects to it directly."""
    with (
        fresh_store(request.param) as backend,
        two_servers("tests.threads.served:app", backend.env, tmp_path_factory) as servers,
    ):
        yield servers


async def test_the_same_approval_twice_pays_once_and_answers_twice(scene):
    await scene.pause()
    scene.chat.click(True)
    body = scene.chat.body()
    first, again = [chunks_of(await http.post("/api/chat", json=body)) for http in scene.clients]
    for chunks in (first, again):
        assert [c["output"] for c in chunks if "output" in c] == ["Paid 40"]
        assert "".join(c.get("delta", "") for c in chunks) == "Told: ok ok"
    assert [scene.effects(place) for place in ("lookup", "refund", "answer")] == [[1], [40], [1]]


async def test_fifty_approvals_at_once_pay_once(scene):
    await scene.pause()
    answers = [ok(r) for r in await asyncio.gather(*map(scene.vote, range(50)))]
    assert {(a["output"], a["reply"]["text"]) for a in answers} == {("Paid 40", "Told: ok ok")}
    assert (scene.effects("refund"), scene.effects("answer")) == ([40], [1])


async def test_twenty_identical_chat_requests_make_one_turn_and_one_refund(scene):
    async def race():
        posts = [http.post("/api/chat", json=scene.chat.body()) for http in scene.clients * 10]
        responses = await asyncio.gather(*posts)
        assert len({chunks_of(response)[0]["messageId"] for response in responses}) == 1
        scene.chat.read(responses[-1])

    scene.chat.type(BOTH)
    await race()
    scene.chat.click(True)
    await race()
    assert (scene.effects("lookup"), scene.effects("refund")) == ([1], [40])
    assert scene.chat.text == "Told: ok ok"


async def test_approvals_racing_denials_have_one_outcome(scene):
    await scene.pause()
    answers = await asyncio.gather(*(scene.vote(n, granted=n % 4 < 2) for n in range(12)))
    assert sorted(answer.status_code for answer in answers) == [200] * 6 + [409] * 6
    (outcome,) = {answer.json()["outcome"] for answer in answers if answer.is_success}
    assert scene.effects("refund") == {"ok": [40], "denied": []}[outcome]


async def test_a_client_cannot_change_the_amount(scene):
    await scene.pause()
    scene.chat.calls[1]["input"]["amount"] = 4000
    await scene.chat.decide(True)
    assert scene.effects("refund") == [40]


async def test_a_client_cannot_approve_a_call_that_the_model_never_made(scene):
    chat = await scene.chat.say("Hello")
    made_up = {"type": "tool-refund", "toolCallId": "c", "input": {"amount": 40}}
    chat.reply["parts"].append({**made_up, "state": "approval-requested", "approval": {"id": "a"}})
    chat.click(True)
    assert (refused(await chat.post()), scene.effects("refund")) == ((404, "not_found"), [])


async def test_a_new_message_supersedes_the_waiting_call(scene):
    await scene.pause()
    assert (await scene.other.say("Never mind")).text == "Told: ok superseded"
    assert (refused(await scene.vote(0)), scene.effects("refund")) == ((409, "superseded"), [])


async def test_a_result_of_a_megabyte_is_stored_whole(scene):
    await scene.chat.say("lookup(size=1000000)")
    preview = (await scene.other.reload()).calls[0]["output"]
    assert ok(await scene.other.http.get(preview["url"])) == "x" * 1_000_000


async def test_a_dropped_connection_lets_the_turn_finish(scene):
    await scene.pause()
    scene.chat.click(True)
    async with scene.held("answer", scene.chat.send()) as sending:
        sending.cancel()
        await asyncio.wait([sending])
        assert await status(scene.other) == "running"
    assert (await scene.comes_to_rest()).text == (await scene.chat.send()).text == "Told: ok ok"
    assert (scene.effects("refund"), scene.effects("answer")) == ([40], [1])


async def test_another_instance_rejoins_with_heartbeats_and_the_lease_is_renewed(scene):
    url, lines = f"{scene.chat.path}/stream", []

    async def rejoin():
        async with scene.other.http.stream("GET", url) as stream:
            async for line in stream.aiter_lines():
                lines.append(line)

    async with scene.held("lookup", scene.chat.say("lookup()")):
        rejoining, past_the_lease = asyncio.create_task(rejoin()), time.time() + LEASE
        await until(lambda: ": keep-alive" in lines and time.time() > past_the_lease)
        assert any("tool-input-available" in line for line in lines)
    await rejoining
    assert scene.chat.text == "Told: ok" and any("Told: ok" in line for line in lines)
    assert (await scene.other.http.get(url)).status_code == 204


async def test_stop_works_from_another_instance(scene):
    async with scene.held("answer", scene.chat.say("Hello")) as sending:
        assert await stop(scene.other) == "running"
        await sending
    assert {"type": "abort"} in scene.chat.chunks
    assert (await scene.comes_to_rest()).text == scene.chat.text == "Told:"


async def test_racing_votes_reach_a_quorum_once(scene):
    await scene.pause("refund(amount=40, rule={'role': 'finance', 'count': 3})")
    answers = await asyncio.gather(*(scene.vote(n, f"p{n // 2}:finance") for n in range(20)))
    assert {answer.status_code for answer in answers} == {200}
    votes = ok(await scene.chat.http.get(scene.approval))["votes"]
    assert (len({vote["by"] for vote in votes}), scene.effects("refund")) == (3, [40])
    assert await trail(scene.chat) == ["asked", *["approved"] * 3, "started", "ended ok"]


async def test_a_vote_racing_expiry_has_one_outcome(scene):
    await scene.pause("refund(amount=40, rule={'expires_in': 1})")
    (approval,) = scene.chat.reply["metadata"]["approvals"].values()
    deadline = datetime.fromisoformat(approval["expires_at"]).timestamp()

    async def act(n):
        await asyncio.sleep(deadline - time.time() + (n - 4) / 1000)
        return await (scene.vote(n) if n % 3 else scene.clients[n % 2].get(scene.approval))

    votes = [r for n, r in enumerate(await asyncio.gather(*map(act, range(12)))) if n % 3]
    ok(await scene.other.http.get("/api/sweep", headers={"authorization": "Bearer root:admin"}))
    codes = {vote.status_code for vote in votes}
    assert (codes, scene.effects("refund"), await trail(scene.chat)) in (
        ({200}, [40], ["asked", "approved", "started", "ended ok"]),
        ({409}, [], ["asked", "expired", "ended expired"]),
    )


async def test_a_frozen_instance_wakes_up_fenced(scene):
    await scene.pause(f"{REFUND}; lookup()")
    async with scene.held("refund", scene.vote(0)) as frozen:
        scene.first.process.send_signal(signal.SIGSTOP)
        try:
            taken_over = ok(await scene.vote(1))
        finally:
            scene.first.process.send_signal(signal.SIGCONT)
    assert taken_over["reply"]["text"] == ok(frozen.result())["reply"]["text"] == "Told: unknown ok"
    assert (scene.effects("refund"), scene.effects("lookup")) == ([40], [1])

    async def is_in_the_trail():
        return "late-result ok" in await trail(scene.other)

    await until(is_in_the_trail)
    assert states(await scene.chat.reload()) == ["output-error", "output-available"]


async def test_a_kill_after_the_refund_is_an_unknown_outcome_for_fifty_retries(scene):
    await scene.pause()
    async with scene.held("refund", scene.vote(0)):
        scene.restart()
    answers = [ok(r) for r in await asyncio.gather(*map(scene.vote, range(50)))]
    assert {(a["outcome"], a["reply"]["text"]) for a in answers} == {
        ("unknown", "Told: ok unknown")
    }
    assert "Outcome unknown" in (await scene.other.reload()).calls[1]["errorText"]
    assert (scene.effects("refund"), (await trail(scene.other))[-1]) == ([40], "ended unknown")


async def test_a_pause_outlives_its_server(scene):
    await scene.pause()
    scene.restart()
    await scene.chat.decide(True)
    assert scene.chat.text == "Told: ok ok"
    assert (scene.effects("lookup"), scene.effects("refund")) == ([1], [40])
