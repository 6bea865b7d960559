"""The promises across two server processes while PostgreSQL crashes and comes back.

test_processes.py has the races and kills, with a database that stays up.
"""

import asyncio
import contextlib

import pytest

from sayso.stores import open_store
from tests.support.desk import ok, refused, trail, until
from tests.support.operating import released_writes
from tests.support.postgres import Postgres
from tests.support.released import replay
from tests.support.stores import PASSWORD
from tests.support.two_servers import two_servers
from tests.threads.as_released import ANN, make_app

pytestmark = pytest.mark.xdist_group("postgres-restarts")


@pytest.fixture(scope="module")
def postgres():
    with contextlib.ExitStack() as stack:
        yield Postgres(stack, PASSWORD)


@pytest.fixture(scope="module", params=["direct", "pgbouncer"])
def url(request, postgres):
    with contextlib.ExitStack() as stack:
        port = postgres.start_pooler(stack) if request.param == "pgbouncer" else None
        yield postgres.url(postgres.new_database(), port=port)


@pytest.fixture(scope="module")
def servers(url, tmp_path_factory):
    with two_servers("tests.threads.served:app", {"SAYSO_STORE": url}, tmp_path_factory) as servers:
        yield servers


@contextlib.asynccontextmanager
async def down(postgres):
    await asyncio.to_thread(postgres.crash)
    try:
        yield
    finally:
        await asyncio.to_thread(postgres.start)


async def approved(scene, server):
    """As a client does it: again after each 503."""
    while (answer := await scene.vote(server)).status_code == 503:
        await asyncio.sleep(0.1)
    return ok(answer)


async def test_a_result_that_comes_during_the_outage_is_kept(scene, postgres):
    await scene.pause()
    async with scene.held("refund", scene.vote(0)), down(postgres):
        (scene.folder / "hold-refund").unlink()
        await asyncio.sleep(0.3)
    await approved(scene, 0)

    async def is_in_the_trail():
        # It is late if the lease ran out first, and the other server took over.
        return {"ended ok", "late-result ok"} & set(await trail(scene.chat))

    await until(is_in_the_trail)
    assert (await approved(scene, 1))["reply"]["status"] == "idle"
    assert (scene.effects("lookup"), scene.effects("refund")) == ([1], [40])


async def test_no_call_starts_during_the_outage(scene, postgres):
    await scene.pause()
    async with down(postgres):
        votes = [asyncio.create_task(approved(scene, number)) for number in range(4)]
        assert refused(await scene.vote(0)) == (503, "store_unavailable")
        assert scene.effects("refund") == []
    answers = await asyncio.gather(*votes)
    assert ({a["output"] for a in answers}, scene.effects("refund")) == ({"Paid 40"}, [40])


async def test_a_call_that_had_started_when_both_died_never_starts_again(scene, postgres):
    await scene.pause()
    async with scene.held("refund", scene.vote(0)), down(postgres):
        scene.restart()
    answers = await asyncio.gather(*(approved(scene, number) for number in range(10)))
    assert ({a["outcome"] for a in answers}, scene.effects("refund")) == ({"unknown"}, [40])


async def test_a_result_that_was_stored_outlives_both(scene, postgres):
    await scene.pause()
    async with scene.held("answer", scene.vote(0)), down(postgres):
        scene.restart()
    answer = await approved(scene, 1)
    assert (answer["output"], answer["reply"]["text"]) == ("Paid 40", "Told: ok ok")
    assert scene.effects("refund") == [40]


async def test_released_threads_go_on_after_a_restart(url, postgres, desk, monkeypatch):
    monkeypatch.setattr("sayso.stores.threaded.RETRY_SECONDS", 30)
    async with contextlib.aclosing(open_store(url)) as store:
        await replay(released_writes(), store)
        threads = make_app(store, waker=desk.alarms).threads
        waiting = {each["thread_id"]: each["id"] for each in (await threads.approvals(ANN)).items}
        async with down(postgres):
            deciding = asyncio.create_task(threads.decide(ANN, waiting["confirm"], granted=True))
        assert (await deciding).result.output == "Refunded confirm"
