"""`app.threads`: everything that the routes do, for jobs and chat buttons too."""

from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from sayso import invocation
from sayso.conversation.big_values import put_back
from sayso.conversation.submissions import Decision, Prompt, Submission
from sayso.data import plain
from sayso.errors import (
    BadRequestError,
    ConflictError,
    ForbiddenError,
    ModelError,
    SaysoError,
    StoreError,
)
from sayso.ids import now
from sayso.invocation import Invocation
from sayso.messages import Message, ToolResult, Wait, user_message
from sayso.principal import Principal
from sayso.stores.base import Store
from sayso.threads import access, audit, edits, inbox, pages
from sayso.threads.config import Config
from sayso.threads.deleting import delete
from sayso.threads.journal import Journal, Journals
from sayso.threads.keys import Keys
from sayso.threads.notices import Courier
from sayso.threads.pages import Page
from sayso.threads.plans import closing, prompting, requests
from sayso.threads.plans.requests import Sender
from sayso.threads.rate import RateLimit
from sayso.threads.records import Rated
from sayso.threads.state import Status, Thread
from sayso.threads.sweep import Sweep
from sayso.threads.turns import Turns
from sayso.threads.views import ApprovalView, View, result_of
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
    approvals: list[ApprovalView]
    #: Time ran out. Decide again, or send again with that `message_id`, or leave it to the sweep.
    continues: bool
    error: SaysoError | None
    steps: list[Message]
    #: The final answer as the agent's `output` model, once there is one.
    output: Any = None


class Decided(NamedTuple):
    """A decision, and what came of it."""

    #: As `GET /api/approvals` shows it, with its `status` and the call's `outcome`.
    approval: ApprovalView
    #: The call's result, once it has one.
    result: ToolResult | None
    reply: Reply


class Threads:
    def __init__(
        self,
        config: Config,
        store: Store,
        *,
        courier: Courier | None = None,
        turns_per_minute: int,
        time_budget: float | None = None,
        retention_days: float | None = None,
    ) -> None:
        self.store = store
        self.model = config.model
        self.config = config
        self._keys = Keys(config.app)
        self._journals = Journals(store, self._keys)
        self._turns = Turns(config, self._journals)
        self._courier = courier
        self._rate = RateLimit(turns_per_minute)
        self._time_budget = time_budget
        self._retention_days = retention_days
        if courier:
            self._journals.notify = True
            self._journals.on_commit = partial(courier.dispatch, context=config.tracer.context)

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
        return await self._reply(watch, principal)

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
    ) -> Decided:
        """Record a decision and, with `drive`, run the turn to its next stop as its owner.

        Without `drive` this returns after one write. Making the same call again with it, or the
        sweep, carries the turn on.
        """
        decision = Decision(approval_id, granted, plain(reason), plain(input), plain(data))
        async with self._invocation() if drive else nullcontext():
            watch = await self.submit_decision(principal, decision, drive=drive)
            if drive:
                await watch.wait()
        if isinstance(watch.error, StoreError):
            raise watch.error
        thread = watch.journal.state
        wait = access.find_wait(thread, principal, approval_id)
        approval = View(thread, principal).approval(wait)
        if result := result_of(thread, wait):
            result = put_back(result, await watch.journal.values(thread, result.stored))
        return Decided(approval, result, await self._reply(watch, principal))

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
        journal, sender = await self._turns.open(key), Sender(self.config, principal, context)
        if isinstance(submission, Prompt):
            plan = partial(requests.prompt, sender, plain(thread_id), submission)
            return Watch(self._turns, journal, *await self._turns.start(journal, plan))
        plan = partial(requests.go_on, sender, submission)
        taken = await self._turns.start_with_votes(journal, plan)
        return Watch(self._turns, journal, *taken, known=submission.known)

    async def submit_decision(
        self, principal: Principal, decision: Decision, *, drive: bool = True
    ) -> Watch:
        journal = await self._journal_of_approval(decision.approval_id)
        if decision.granted and decision.input is not None:
            decision = await edits.checked(
                self.config, await journal.refresh(), principal, decision
            )
        plan = partial(requests.decide, Sender(self.config, principal), decision)
        try:
            if drive:
                taken = await self._turns.start_with_votes(journal, plan)
            else:
                taken = await journal.commit(lambda write: plan(write, None))
        except ConflictError as error:
            if error.code == "expired":
                await journal.commit(closing.expire)
            raise
        return Watch(self._turns, journal, *taken)

    async def rejoin(self, principal: Principal, thread_id: str) -> Watch | None:
        """Follow the turn that is running, if one is."""
        journal = await self._journal(principal, thread_id)
        thread = await journal.refresh()
        if thread.lease is None or thread.reply_id is None:
            return None
        return Watch(self._turns, journal, thread.reply_id)

    async def read(self, principal: Principal, thread_id: str) -> Thread:
        return closing.existing(await _current(await self._journal(principal, thread_id)))

    async def read_approval(self, principal: Principal, approval_id: str) -> tuple[Thread, Wait]:
        thread = await _current(await self._journal_of_approval(approval_id))
        return thread, access.find_wait(thread, principal, approval_id)

    def journal_of(self, thread: Thread) -> Journal:
        return self._journals.open(self._keys.thread(thread.owner, thread.id or ""))

    async def read_own(self, principal: Principal, wait_id: str) -> Thread:
        """The principal's own thread that a wait's id names."""
        thread = await _current(await self._journal_of_approval(wait_id))
        if not thread.is_owned_by(principal):
            raise access.no_such_approval()
        return thread

    async def client_tools(self, principal: Principal, context: dict[str, Any] | None) -> set[str]:
        """The names of the tools that this principal's client is expected to run."""
        caller = self.config.caller(principal, context)
        offer = await self.config.agent.offer(self.config.ctx(caller, None))
        return {name for name, tool in offer.tools.items() if tool.client}

    async def recent(
        self, principal: Principal, cursor: str | None = None, limit: int = 50
    ) -> Page:
        """The principal's threads, newest first."""
        return await pages.threads_of(self._journals, principal, cursor, limit)

    async def approvals(
        self, principal: Principal, cursor: str | None = None, limit: int = 50
    ) -> inbox.Inbox:
        """What the principal may decide, newest first."""
        return await inbox.read(self._journals, principal, cursor, limit)

    async def stop(self, principal: Principal, thread_id: str) -> Status:
        """Stop the turn, and withdraw what it waits for. A started call is left to finish."""
        async with self._invocation():
            journal = await self._journal(principal, thread_id)
            return await journal.commit(closing.stop)

    async def give_feedback(
        self,
        principal: Principal,
        thread_id: str,
        message_id: str,
        rating: Literal["up", "down"],
        comment: str | None = None,
    ) -> None:
        rated = Rated(reply_id=message_id, rating=rating, comment=comment)
        journal = await self._journal(principal, thread_id)
        await journal.commit(lambda write: prompting.rate(write, rated))

    async def audit(
        self, principal: Principal, thread_id: str, owner: Principal | None = None
    ) -> list[dict[str, Any]]:
        owner = owner or principal
        is_admin = principal.holds("admin") and owner.tenant == principal.tenant
        if owner.identity != principal.identity and not is_admin:
            raise ForbiddenError("Only an admin may read another person's audit trail.")
        journal = await self._journal(owner, thread_id)
        if (await _current(journal)).head.position == 0:
            raise closing.no_such_thread()
        entries = audit.trail(await journal.batches())
        return entries if is_admin else [audit.for_the_owner(entry) for entry in entries]

    async def delete(self, principal: Principal, thread_id: str) -> None:
        """Erase a thread, all but the audit entries of its gated calls."""
        async with self._invocation():
            await delete(await self._journal(principal, thread_id), principal)

    async def sweep(self) -> dict[str, int]:
        async with self._invocation():
            return await Sweep(self._turns, self._courier, self._retention_days).run()

    async def _reply(self, watch: Watch, person: Principal) -> Reply:
        thread, id = watch.journal.state, watch.reply_id
        view, is_current, text = (
            View(thread, person),
            thread.reply_id == id,
            thread.history.last_text(id),
        )
        status = thread.status(now()) if is_current else "idle"
        waiting = [wait for wait in thread.undecided() if is_current and wait.asks_people]
        output = None
        with suppress(ModelError):
            output = self.config.agent.output_in(text) if status == "idle" else None
        return Reply(
            id=id,
            message_id=next((prompt for prompt, to in thread.replies.items() if to == id), None),
            status=status,
            text=text,
            approvals=[view.approval(wait) for wait in waiting],
            continues=watch.continues,
            error=watch.error,
            steps=await watch.journal.fill(thread, view.messages(thread.history.reply(id))),
            output=output,
        )

    def _invocation(self) -> AbstractAsyncContextManager[object]:
        return nullcontext() if invocation.current() else Invocation(self._time_budget)

    async def _journal(self, owner: Principal, thread_id: str) -> Journal:
        return await self._turns.open(self._keys.thread(owner, thread_id))

    async def _journal_of_approval(self, approval_id: str) -> Journal:
        key = self._keys.thread_of(approval_id)
        if key is None:
            raise access.no_such_approval()
        return await self._turns.open(key)


async def _current(journal: Journal) -> Thread:
    """Expiry needs no running process: whoever reads a thread first records it."""
    await journal.commit(closing.expire)
    return journal.state
