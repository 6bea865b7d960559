"""Telling the deployer what happened. The journal owes each notice until one delivery succeeds."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, cast

from sayso import invocation
from sayso.data import Data
from sayso.errors import SaysoError, logger
from sayso.ids import iso, now
from sayso.messages.seconds import DAY
from sayso.threads.journal import Journal
from sayso.threads.notice_facts import CallFacts, TurnFacts, facts_of
from sayso.threads.plans import noting
from sayso.threads.records import NoticeType, OwedNotice
from sayso.threads.state import Thread
from sayso.threads.views import ApprovalView, GrantView
from sayso.tools import call_off_loop

DELIVERY_SECONDS = 10.0
GIVE_UP_SECONDS = 7 * DAY


class Notice(Data):
    #: The same at every attempt, so that a receiver can drop repeats.
    id: str
    type: NoticeType
    at: str
    app: str
    tenant: str | None
    owner: str
    thread_id: str
    #: The approval or the thread on the page. Absolute if `SAYSO_PUBLIC_URL` is set.
    link: str
    #: What it is about, as that stands at delivery. One of the properties has the same, typed.
    data: dict[str, Any]

    @property
    def approval(self) -> ApprovalView | None:
        return cast(ApprovalView, self.data) if self.type.startswith("approval.") else None

    @property
    def call(self) -> CallFacts | None:
        return cast(CallFacts, self.data) if self.type in ("call.unknown", "grant.used") else None

    @property
    def grant(self) -> GrantView | None:
        return cast(GrantView, self.data) if self.type in ("grant.made", "grant.revoked") else None

    @property
    def turn(self) -> TurnFacts | None:
        return cast(TurnFacts, self.data) if self.type == "turn.ended" else None


class Courier:
    def __init__(
        self, app: str, on_notice: Callable[[Notice], Any], link: Callable[[str, str], str]
    ) -> None:
        self._app = app
        self._on_notice = on_notice
        self._link = link
        self._busy: set[str] = set()

    def is_busy(self, journal: Journal) -> bool:
        return journal.key in self._busy

    async def deliver(self, journal: Journal) -> int:
        """Try each owed notice once, in order. Never raises."""
        self._busy.add(journal.key)
        tried: set[str] = set()
        delivered = 0
        try:
            while owed := {id: n for id, n in journal.state.notices.items() if id not in tried}:
                tried.update(owed)
                thread, by = journal.state, _deadline()
                done = tuple([id for id in owed if await self._try(thread, id, owed[id], by)])
                if done:
                    await journal.commit(functools.partial(noting.notified, ids=done))
                delivered += len(done)
        except SaysoError as error:
            logger.warning("Delivered notices could not be marked so: %s", error.message)
        finally:
            self._busy.discard(journal.key)
        return delivered

    async def _try(self, thread: Thread, id: str, owed: OwedNotice, deadline: float) -> bool:
        if deadline <= asyncio.get_running_loop().time():
            return False
        try:
            async with asyncio.timeout_at(deadline):
                await call_off_loop(
                    functools.partial(self._on_notice, self._notice(thread, id, owed))
                )
        except Exception:
            gives_up = now() - owed.at > GIVE_UP_SECONDS
            outlook = "It is too old to try again" if gives_up else "It will be tried again"
            logger.exception("The notice %s was not delivered. %s.", id, outlook)
            return gives_up
        return True

    def _notice(self, thread: Thread, id: str, owed: OwedNotice) -> Notice:
        facts = facts_of(thread, owed)
        is_approval = owed.type.startswith("approval.")
        view, subject = ("approvals", owed.subject) if is_approval else ("chat", facts.thread_id)
        link = self._link(view, subject)
        return Notice(
            id=id, type=owed.type, at=iso(owed.at), app=self._app, link=link, **dict(facts)
        )


def _deadline() -> float:
    """One for a whole round, so that a silent receiver costs the same however much is owed."""
    called, deadline = invocation.current(), asyncio.get_running_loop().time() + DELIVERY_SECONDS
    if called is None or called.deadline is None:
        return deadline
    return min(deadline, called.deadline - called.reserve / 2)
