"""What the app costs on each store, and that its biggest threads come back whole."""

import asyncio

import pytest

from tests.stores.journals import noise
from tests.stores.workload import ADA, answer, cost_of_cycle, instance_on, record, replay
from tests.support.stores import KINDS

pytestmark = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def long_thread():
    return asyncio.run(record("long", 1000))


async def test_a_2_mb_result_comes_back_whole(backend):
    await instance_on(backend).say("big", "export 2100000")
    cold = instance_on(backend)
    await cold.say("big", "thanks")
    seen_by_model = "".join(
        message.model_dump_json() for message in cold.model.requests[0].messages
    )
    whole = f'"{noise(2_100_000).decode()}"' in seen_by_model
    assert whole


async def test_a_thousand_turns_come_back_whole_and_add_nothing_to_a_cycle(
    backend, store, long_thread
):
    await replay(long_thread, store)
    cold = instance_on(backend)
    await cold.app.threads.send(ADA, "long", "one more")
    texts = [message.text for message in cold.model.requests[0].messages]
    questions = [f"question {turn}" for turn in range(1000)]
    assert texts[::2] == [*questions, "one more"]
    assert texts[1::2] == [answer(question) for question in questions]

    new = await cost_of_cycle(backend, "new", cold=False)
    long = await cost_of_cycle(backend, "long", cold=False)
    assert long.requests == new.requests <= 10
    assert long.written == pytest.approx(new.written, rel=0.05)
    assert max(new.written, long.written) <= 8 * 1024
    # A protocol's own words, such as DynamoDB's JSON or Postgres's SQL, come on top.
    assert all(cost.sent <= 2 * cost.written for cost in (new, long))

    on_cold_instances = await cost_of_cycle(backend, "long", cold=True)
    assert on_cold_instances.requests <= 20
    # A new instance first tries the thread as new, and that append is refused.
    assert on_cold_instances.written <= long.written + 2 * 1024
