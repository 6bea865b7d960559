"""Waking on Lambda: the deployed stack on ministack, and the handler and waker in this process."""

import json
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from sayso.errors import ConfigError, StoreError, UnavailableError
from sayso.platforms.aws_lambda import LambdaHandler
from sayso.platforms.lambda_waker import WAKE_UP, LambdaWaker
from sayso.principal import Principal
from tests.platforms import building, cycle
from tests.platforms.cycle import KEY, SETTINGS, SHORT_BUDGET
from tests.platforms.on_lambda import client_of
from tests.platforms.on_ministack import NAME, OnMinistack
from tests.support.chat import Chat
from tests.support.desk import DAY, REFUND, Desk
from tests.support.loopback import Service
from tests.support.model_server import ModelServer, calls

pytestmark = pytest.mark.xdist_group("bundles")

ANN = Principal("ann")
NOON = datetime(2100, 1, 1, 12, tzinfo=UTC).timestamp()
ROLE = "arn:aws:iam::123456789012:role/wake"
CONTEXT = SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def deployed(checkout, task, python, model):
    with OnMinistack(checkout, python, SETTINGS | model.env, SHORT_BUDGET) as stack:
        yield stack


@pytest.fixture
def stack(deployed):
    yield deployed
    for schedule in deployed.schedules():
        deployed.scheduler.delete_schedule(Name=schedule["Name"], GroupName=NAME)


async def test_a_turn_twenty_budgets_long_finishes(stack, model):
    """ministack, like AWS, would drop the seventeenth invocation of one chain."""
    model.replies[:], model.requests[:] = [cycle.long_job], []
    await cycle.finishes_unwatched(Chat(client_of(stack, KEY)), model)
    assert stack.log.count("START RequestId") >= 20
    assert "waking failed" not in stack.log
    assert stack.schedules() == []


async def test_a_days_wait_is_one_schedule(stack, model):
    model.replies[:] = [calls(("refund_order", {"order_id": "1002", "amount": 900}))]
    await Chat(client_of(stack, KEY)).say("Refund it.")
    (schedule,) = stack.schedules()
    event = json.loads(schedule["Target"]["Input"])
    assert event[WAKE_UP]["at"] == pytest.approx(time.time() + DAY, abs=600)
    # Early, it asks for itself again.
    assert json.loads(stack.invoke(event)) == {}
    assert stack.schedules() == [schedule]


def test_check_tries_the_deployed_stack(stack, checkout):
    own = {name: stack.settings[name] for name in ("SAYSO_STORE", "SAYSO_WAKE_ROLE")}
    env = SETTINGS | stack.endpoint | own

    def check(function):
        named = env | {"AWS_LAMBDA_FUNCTION_NAME": function}
        return building.sayso("check", cwd=checkout, env=named, check=False).stdout

    assert "ok    waking" in check(NAME)
    assert "FAIL  waking" in check("another")


@pytest.fixture
def aws(monkeypatch):
    """Keeps the requests that botocore builds from AWS's service models."""
    with Service({}) as aws:
        monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
        monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "desk")
        monkeypatch.setenv("SAYSO_WAKE_ROLE", f" {ROLE} ")
        yield aws


def test_a_vote_is_carried_on_by_an_invocation_that_fails_while_the_store_is_away(aws):
    desk = Desk()
    handler = LambdaHandler(app := desk.start(waker=None))
    run = handler.loop.run_until_complete
    first = run(app.threads.send(ANN, "t", f"{REFUND}; {REFUND}"))
    second = run(app.threads.decide(ANN, first.approvals[0]["id"], granted=True)).reply
    assert (aws.requests, desk.paid) == ([], [40]), "A plain cycle sends nothing."
    run(app.threads.decide(ANN, second.approvals[0]["id"], granted=True, drive=False))
    (invoked,) = aws.requests
    assert invoked.path.endswith("/functions/desk/invocations")
    assert invoked.headers["x-amz-invocation-type"] == "Event"
    app.threads.store.fault = lambda operation: "down"
    with pytest.raises(StoreError):
        handler(invoked.json, CONTEXT)
    app.threads.store.fault = lambda operation: None
    for _ in range(2):
        handler(invoked.json, CONTEXT)
        assert desk.paid == [40, 40]
    handler.loop.close()


@pytest.mark.parametrize(
    "wake_up",
    [None, "a", [], {"key": 7, "at": 0, "hops": 0}, {"key": "other:app", "at": 1e99, "hops": 0}],
)
def test_a_forged_or_malformed_wake_up_does_nothing(aws, wake_up):
    handler = LambdaHandler(app := Desk().start(waker=None))
    app.threads.store.fault = lambda operation: "down"
    assert (handler({WAKE_UP: wake_up}, CONTEXT), aws.requests) == ({}, [])
    handler.loop.close()


@pytest.fixture
def scheduled(stack, monkeypatch):
    """The times of the schedules that there are, while the clock is at noon in 2100."""
    monkeypatch.setattr("sayso.ids.time", SimpleNamespace(time=lambda: NOON))
    for name, value in (stack.endpoint | {"AWS_LAMBDA_FUNCTION_NAME": NAME}).items():
        monkeypatch.setenv(name, value)
    return lambda: sorted(each["ScheduleExpression"][14:-1] for each in stack.schedules())


async def test_only_a_schedule_that_cant_have_fired_stands_for_a_repeat(scheduled):
    waker = LambdaWaker(ROLE)
    for key, seconds in [("a", 90.2), ("b", 90.2), ("a", 40)] * 3:
        await waker.wake(key, NOON + seconds)
    assert scheduled() == ["12:00:40", "12:01:00", "12:01:31", "12:01:31"]


async def test_a_wrong_role_or_a_refusal_is_named(aws):
    with pytest.raises(ConfigError, match="SAYSO_WAKE_ROLE"):
        LambdaWaker("wake")
    aws.status, aws.answer = 403, {"message": "Not authorized to perform iam:PassRole"}
    with pytest.raises(UnavailableError, match="iam:PassRole"):
        await LambdaWaker(ROLE).wake("a", time.time() + 60)
