"""`app.threads`: everything that the routes do, for jobs and chat buttons too."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from sayso import invocation
from sayso.conversation.submissions import Decision, Prompt, Submission
from sayso.data import plain
from sayso.errors import (
    BadRequestError,
    ForbiddenError,
    NotFoundError,
    SaysoError,
    StoreError,
)
from sayso.ids import now
from sayso.invocation import Invocation
from sayso.messages import Hook, Message, ToolResult, user_message
from sayso.principal import Principal
from sayso.stores.base import Store
from sayso.threads import audit, listings, prompting, views, voting
from sayso.threads.deleting import delete
from sayso.threads.driving import Driver
from sayso.threads.engine import Engine
from sayso.threads.journal import Journal, Journals, in_order
from sayso.threads.keys import Keys
from sayso.threads.listings import Page
from sayso.threads.notices import Courier
from sayso.threads.rate import RateLimit
from sayso.threads.records import Rated, Record
from sayso.threads.state import Status, Thread
from sayso.threads.sweep import Sweep
from sayso.threads.watch import Watch


class Reply(NamedTuple):
    """Where a turn came to a stop."""

    id: str
    #: The `message_id` of the prompt that it answers, unless that has been cut.
    message_id: str | None
    status: Status
    #: The text of its last step.
    text: str
    #: The approvals and questions that it waits for, as `GET /api/approvals` shows them.
    approvals: list[dict[str, Any]]
    #: Time ran out. Decide again, or send again with that `message_id`, or leave it to the sweep.
    continues: bool
    error: SaysoError | None
    steps: list[Message]


class Outcome(NamedTuple):
    """A decision, and what came of it."""

    #: As `GET /api/approvals` shows it, with its `status` and the call's `outcome`.
    approval: dict[str, Any]
    #: The call's result, once it has one.
    result: ToolResult | None
    reply: Reply


class Threads:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        *,
        courier: Courier | None = None,
        turns_per_minute: int,
        time_budget: float | None = None,
        retention_days: float | None = None,
    ) -> None:
        self.store = store
        self.model = engine.model
        self.engine = engine
        self._keys = Keys(engine.app)
        self._journals = Journals(store, self._keys)
        self._courier = courier
        self._rate = RateLimit(turns_per_minute)
        self._time_budget = time_budget
        self._retention_days = retention_days
        if courier:
            self._journals.notify, self._journals.on_commit = True, courier.dispatch

    async def send(
        self,
        principal: Principal,
        thread_id: str,
        text: str | Message,
        *,
        message_id: str | None = None,
        context: BaseModel | dict[str, Any] | None = None,
    ) -> Reply:
        """Say something, and run the turn to its next stop. One `message_id` is one turn."""
        message = user_message(text) if isinstance(text, str) else text
        has_file = any(part.type == "file" for part in message.parts)
        if message.role != "user" or not (message.text.strip() or has_file):
            raise BadRequestError("Send a user message that is not empty.")
        message = message.model_copy(
            update={"id": plain(message_id or message.id), "reply_id": None}
        )
        prompt = Prompt(message, may_edit=False)
        async with self._invocation():
            watch = await self.submit(principal, thread_id, prompt, plain(context))
            await watch.wait()
        return _reply(watch)

    async def decide(
        self,
        principal: Principal,
        approval_id: str,
        *,
        granted: bool | None = None,
        reason: str | None = None,
        input: dict[str, Any] | None = None,
        data: Any = None,
        drive: bool = True,
    ) -> Outcome:
        """Record a decision and, with `drive`, run the turn to its next stop as its owner.

        Without `drive` this returns after one write. Making the same call again with it, or the
        sweep, carries the turn on.
        """
        decision = Decision(approval_id.strip(), granted, plain(reason), plain(input), plain(data))
        async with self._invocation() if drive else nullcontext():
            watch = await self.submit_decision(principal, decision, drive=drive)
            if drive:
                await watch.wait()
        if isinstance(watch.error, StoreError):
            raise watch.error
        thread = watch.journal.state
        hook = voting.find_hook(thread, principal, decision.approval_id)
        result = views.result_of(thread, hook)
        return Outcome(views.approval_view(thread, hook), result, _reply(watch))

    async def submit(
        self,
        principal: Principal,
        thread_id: str,
        submission: Submission,
        context: dict[str, Any] | None = None,
    ) -> Watch:
        """Store a client's request and start the turn, for a caller inside an `Invocation`."""
        key = self._keys.thread(principal, thread_id)
        if isinstance(submission, Prompt) or not (submission.decisions or submission.results):
            self._rate.charge(principal)
        driver = Driver(self.engine, await self._journals.open(key))
        if isinstance(submission, Prompt):
            return await driver.prompt(principal, plain(thread_id), submission, context)
        return await driver.go_on(principal, submission, context)

    async def submit_decision(
        self, principal: Principal, decision: Decision, *, drive: bool = True
    ) -> Watch:
        journal = await self._journal_of_approval(decision.approval_id)
        return await Driver(self.engine, journal).decide(principal, decision, drive=drive)

    async def rejoin(self, principal: Principal, thread_id: str) -> Watch | None:
        """Follow the turn that is running, if one is."""
        journal = await self._journal(principal, thread_id)
        thread = await journal.refresh()
        if thread.lease is None or thread.reply_id is None:
            return None
        return Driver(self.engine, journal).watch(thread.reply_id)

    async def read(self, principal: Principal, thread_id: str) -> Thread:
        return prompting.existing(await _current(await self._journal(principal, thread_id)))

    async def read_approval(self, principal: Principal, approval_id: str) -> tuple[Thread, Hook]:
        thread = await _current(await self._journal_of_approval(approval_id))
        return thread, voting.find_hook(thread, principal, approval_id)

    async def read_own(self, principal: Principal, hook_id: str) -> Thread:
        """The principal's own thread that a hook's id names."""
        thread = await _current(await self._journal_of_approval(hook_id))
        if thread.id is None or thread.owner.identity != principal.identity:
            raise voting.no_such_approval()
        return thread

    async def client_tools(self, principal: Principal, context: dict[str, Any] | None) -> set[str]:
        """The names of the tools that this principal's client is expected to run."""
        caller = self.engine.caller(principal, context)
        offer = await self.engine.agent.offer(self.engine.ctx(caller, None))
        return {name for name, tool in offer.tools.items() if tool.client}

    async def recent(
        self, principal: Principal, cursor: str | None = None, limit: int = 50
    ) -> Page:
        """The principal's threads, newest first."""
        return await listings.threads_page(self.store, self._keys, principal, cursor, limit)

    async def approvals(
        self, principal: Principal, cursor: str | None = None, limit: int = 50
    ) -> Page:
        """What the principal may decide, newest first."""

        async def load(key: str) -> Thread:
            return await (await self._journals.open(key)).refresh()

        return await listings.inbox_page(self.store, self._keys, principal, cursor, limit, load)

    async def stop(self, principal: Principal, thread_id: str) -> Status:
        """Stop the turn, and withdraw what it waits for. A started call is left to finish."""
        async with self._invocation():
            journal = await self._journal(principal, thread_id)
            await journal.commit(in_order(voting.expirations, prompting.stop))
        return journal.state.status(now())

    async def give_feedback(
        self,
        principal: Principal,
        thread_id: str,
        message_id: str,
        rating: Literal["up", "down"],
        comment: str | None = None,
    ) -> None:
        rated = Rated(reply_id=message_id, rating=rating, comment=comment)

        def plan(thread: Thread, now: float) -> list[Record]:
            if message_id not in prompting.existing(thread).replies.values():
                raise NotFoundError("This thread has no answer with that id.")
            return [] if thread.ratings.get(message_id, [None])[0] == rated else [rated]

        await (await self._journal(principal, thread_id)).commit(plan)

    async def audit(
        self, principal: Principal, thread_id: str, owner: Principal | None = None
    ) -> list[dict[str, Any]]:
        owner = owner or principal
        is_admin = principal.holds("admin") and owner.tenant == principal.tenant
        if owner.identity != principal.identity and not is_admin:
            raise ForbiddenError("Only an admin may read another person's audit trail.")
        journal = await self._journal(owner, thread_id)
        if (await _current(journal)).head.position == 0:
            raise prompting.no_such_thread()
        return audit.trail(await journal.batches())

    async def delete(self, principal: Principal, thread_id: str) -> None:
        """Erase a thread, all but the audit entries of its gated calls."""
        async with self._invocation():
            await delete(await self._journal(principal, thread_id), principal)

    async def sweep(self) -> dict[str, int]:
        async with self._invocation():
            sweep = Sweep(self.engine, self._journals, self._courier, self._retention_days)
            return await sweep.run()

    def _invocation(self) -> AbstractAsyncContextManager[object]:
        return nullcontext() if invocation.current() else Invocation(self._time_budget)

    async def _journal(self, owner: Principal, thread_id: str) -> Journal:
        return await self._journals.open(self._keys.thread(owner, thread_id))

    async def _journal_of_approval(self, approval_id: str) -> Journal:
        key = self._keys.thread_of(approval_id)
        if key is None:
            raise voting.no_such_approval()
        return await self._journals.open(key)


async def _current(journal: Journal) -> Thread:
    """Expiry needs no running process: whoever reads a thread first records it."""
    await journal.commit(voting.expirations)
    return journal.state


def _reply(watch: Watch) -> Reply:
    thread, steps = watch.journal.state, watch.steps
    is_current = thread.reply_id == watch.reply_id
    waiting = [hook for hook in thread.undecided() if is_current and hook.kind != "client"]
    return Reply(
        id=watch.reply_id,
        message_id=next((id for id, to in thread.replies.items() if to == watch.reply_id), None),
        status=thread.status(now()) if is_current else "idle",
        text=steps[-1].text if steps else "",
        approvals=[views.approval_view(thread, hook) for hook in waiting],
        continues=watch.continues,
        error=watch.error,
        steps=steps,
    )
