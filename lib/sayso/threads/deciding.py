"""Storing decisions, one at a time or many at once, and starting the turns that they call for."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from sayso.conversation.submissions import Decision
from sayso.errors import BadRequestError, ConflictError, SaysoError
from sayso.principal import Principal
from sayso.threads import access, edits
from sayso.threads.journal import Journal
from sayso.threads.plans import closing, requests
from sayso.threads.plans.requests import Sender
from sayso.threads.replies import DecidedBriefly
from sayso.threads.turns import Turns
from sayso.threads.views import View, status_of
from sayso.threads.watch import Watch

MAX_DECISIONS = 256

_THREADS_AT_ONCE = 32


async def decide(
    turns: Turns, journal: Journal, person: Principal, decision: Decision, *, drive: bool
) -> Watch:
    if decision.granted and decision.input is not None:
        decision = await edits.checked(turns.config, await journal.refresh(), person, decision)
    plan = partial(requests.decide, Sender(turns.config, person), decision)
    try:
        if drive:
            return Watch(turns, journal, await turns.start_with_votes(journal, plan))
        return Watch(turns, journal, await journal.commit(lambda write: plan(write, None)))
    except ConflictError as error:
        if error.code == "expired":
            await journal.commit(closing.expire)
        raise


async def decide_many(
    turns: Turns, person: Principal, decisions: Sequence[Decision]
) -> list[DecidedBriefly]:
    """One write for each thread. Each decision, and each thread, fails alone."""
    if not 0 < len(decisions) <= MAX_DECISIONS:
        raise BadRequestError(f"Send 1 to {MAX_DECISIONS} decisions at a time.")
    if any(decision.input is not None for decision in decisions):
        raise BadRequestError("An edit is decided alone, and not among many. Nothing was decided.")
    by_thread: dict[str | None, list[Decision]] = defaultdict(list)
    keys = [turns.journals.keys.thread_of(decision.approval_id) for decision in decisions]
    for key, decision in zip(keys, decisions, strict=True):
        by_thread[key].append(decision)
    places = asyncio.Semaphore(_THREADS_AT_ONCE)

    async def in_thread(key: str | None, own: list[Decision]) -> list[DecidedBriefly]:
        try:
            if key is None:
                raise access.no_such_approval()
            async with places:
                watch = await _store(turns, await turns.open(key), person, own)
        except SaysoError as error:
            return [_refused(decision, error) for decision in own]
        if len(watch.refusals) < len(own):
            await watch.wait()
        return [_result(watch, person, *each) for each in enumerate(own)]

    results = await asyncio.gather(*(in_thread(*each) for each in by_thread.items()))
    in_order = dict(zip(by_thread, map(iter, results), strict=True))
    return [next(in_order[key]) for key in keys]


async def _store(
    turns: Turns, journal: Journal, person: Principal, decisions: list[Decision]
) -> Watch:
    thread, unrunnable = await journal.refresh(), dict[int, SaysoError]()
    checked: dict[object, SaysoError | None] = {}
    for at, decision in enumerate(decisions):
        try:
            wait = access.find_wait(thread, person, decision.approval_id)
        except SaysoError:
            continue  # The plan says so.
        if decision.granted and (tool := thread.history.path_of(wait)) not in checked:
            try:
                await turns.config.tool_for(thread, wait)
                checked[tool] = None
            except SaysoError as error:
                checked[tool] = error
        if decision.granted and (why := checked[tool]):
            unrunnable[at] = why
    plan = partial(requests.decide_many, Sender(turns.config, person), decisions, unrunnable)
    return Watch(turns, journal, await turns.start_with_votes(journal, plan))


def _result(watch: Watch, person: Principal, at: int, decision: Decision) -> DecidedBriefly:
    thread = watch.journal.state
    if error := watch.refusals.get(at):
        return _refused(decision, error)
    try:
        wait = access.any_wait(thread, decision.approval_id)
    except SaysoError as deleted:
        return _refused(decision, deleted)
    result = View(thread, person).result_of(wait)
    return {
        "id": decision.approval_id,
        "status": status_of(thread, wait),
        "outcome": result.status if result else None,
        "counted": thread.ballot(wait).vote_of(person) is not None,
        "error": None,
    }


def _refused(decision: Decision, error: SaysoError) -> DecidedBriefly:
    id = decision.approval_id
    return {"id": id, "status": None, "outcome": None, "counted": False, "error": error}
