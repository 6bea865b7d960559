"""A quick share of the fault simulation, and proof that it can fail."""

import pytest

from sayso.agent.calling import BoundCall
from sayso.agent.ledger import Ledger
from sayso.conversation.grants import Grant
from sayso.threads import owing
from sayso.threads.plans import leasing
from tests.threads.simulation.world import play


@pytest.mark.parametrize("first", [0, 200])
def test_the_promises_hold(first):
    broken = {seed: play(seed).oracle.broken for seed in range(first, first + 200)}
    assert not {seed: promises for seed, promises in broken.items() if promises}


def test_a_seed_decides_everything():
    assert play(7).store.batches == play(7).store.batches


def without_a_fence(write, lease, changes):
    if write.thread.is_leased_by(lease.id):
        write.add(*changes[write.thread.changes_saved :])
    else:
        write.add(*changes[-1:])


async def without_saving_the_start(ledger):
    ledger.check()


def running_again_after_a_crash(call, started_at):
    return True


def forgetting_what_was_spent(grant, *arguments, covers=Grant.covers):
    return covers(grant._replace(calls=grant.calls[:1]), *arguments)


def as_it_came(thread, change):
    return change


@pytest.mark.parametrize(
    ("holder", "name", "planted", "promise"),
    [
        (leasing, "save", without_a_fence, "4: a result was replaced"),
        (Ledger, "save_before_acting", without_saving_the_start, "2: a tool ran before its start"),
        (BoundCall, "_may_run_again", running_again_after_a_crash, "2: a call ran twice"),
        (Grant, "covers", forgetting_what_was_spent, "1: a grant was overspent"),
        (leasing, "overruled", as_it_came, "4: a callback's result was lost"),
        (owing, "_deadlines", lambda thread: (), "7: a wait outlived its deadline"),
    ],
)
def test_a_planted_fault_is_caught(holder, name, planted, promise, monkeypatch):
    monkeypatch.setattr(holder, name, planted)
    assert any(promise in repr(play(seed).oracle.broken) for seed in range(2000))
