"""`app.threads`: everything that the routes do, for jobs and chat buttons too."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from sayso import invocation
from sayso.conversation.submissions import Decision, Prompt, Submission
from sayso.data import plain
from sayso.errors import BadRequestError, GoneError, StoreError
from sayso.ids import now
from sayso.invocation import Invocation
from sayso.messages import Message, Wait, user_message
from sayso.principal import Principal
from sayso.stores.base import Store
from sayso.threads import access, audit, deciding, inbox, pages, replies
from sayso.threads.access import require_role
from sayso.threads.attending import Attendant
from sayso.threads.audit import AuditEntry
from sayso.threads.config import Config
from sayso.threads.deleting import delete
from sayso.threads.journal import Journal, Journals
from sayso.threads.keys import Keys
from sayso.threads.notices import Courier
from sayso.threads.pages import Page, ThreadSummary
from sayso.threads.plans import callbacks, closing, granting, noting, requests
from sayso.threads.plans.requests import Sender, Taken
from sayso.threads.rate import RateLimit
from sayso.threads.records import Rated
from sayso.threads.replies import Decided, DecidedBriefly, Reply
from sayso.threads.state import Status, Thread
from sayso.threads.sweep import Sweep
from sayso.threads.timers import HORIZON_SECONDS, Timers
from sayso.threads.token_limits import TokenLimits, refusal_if_spent
from sayso.threads.turns import Turns
from sayso.threads.watch import Watch
from sayso.threads.write import Plan, Value
from sayso.waking import Waker

if TYPE_CHECKING:
    from sayso.threads.admin import Admin


class Limits(NamedTuple):
    turns_per_minute: int = 300
    tokens_per_day: TokenLimits = TokenLimits()
    time_budget: float | None = None
    retention_days: float | None = None


class Threads:
    """`waker` is None where only a sweep can be had, and `timers` in a server that stays up."""

    def __init__(
        self,
        config: Config,
        store: Store,
        limits: Limits,
        *,
        courier: Courier | None = None,
        waker: Waker | Literal["timers"] | None = None,
    ) -> None:
        self.store = store
        self.model = config.model
        self.config = config
        self.waker = Timers(self.wake, self._set_timers) if waker == "timers" else waker
        self._limits = limits
        self._keys = Keys(config.app)
        self._journals = Journals(store, self._keys)
        self._turns = Turns(config, self._journals)
        self._attendant = Attendant(self._turns, courier, self.waker)
        self._rate = RateLimit(limits.turns_per_minute)
        self._journals.notify = courier is not None
        self._journals.on_commit = self._attendant.on_commit

    @cached_property
    def admin(self) -> "Admin":
        from sayso.threads.admin import Admin  # Few requests need it, so a cold start doesn't.

        return Admin(self._turns)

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
        message = Message(id=plain(message_id or message.id), role="user", parts=message.parts)
        prompt = Prompt(message, may_edit=False)
        async with self._invocation():
            watch = await self.submit(principal, thread_id, prompt, plain(context))
            await watch.wait()
        return await replies.reply_of(watch, self.config.agent, principal, watch.reply_id)

    async def decide(
        self,
        principal: Principal,
        approval_id: str,
        *,
        granted: bool | None = None,
        reason: str | None = None,
        input: dict[str, Any] | None = None,
        data: Any = None,
        remember: bool = False,
        drive: bool = True,
    ) -> Decided:
        """Record a decision and, with `drive`, run the turn to its next stop as its owner.

        Without `drive` this returns after one write, and the turn goes on by a wake-up.
        """
        said = (granted, plain(reason), plain(input), plain(data), remember is True)
        async with self._invocation() if drive else nullcontext():
            journal = await self._journal_of_wait(approval_id)
            decision = Decision(approval_id, *said)
            watch = await deciding.decide(self._turns, journal, principal, decision, drive=drive)
            await (watch.wait() if drive else self._attendant.on_look(journal))
        if isinstance(watch.error, StoreError):
            raise watch.error
        wait = access.find_wait(journal.state, principal, approval_id)
        return await replies.decided(watch, self.config.agent, principal, wait)

    async def decide_many(
        self, principal: Principal, decisions: Sequence[Decision]
    ) -> list[DecidedBriefly]:
        """Up to 256, in any threads. Each gets its own result, in order."""
        async with self._invocation():
            return await deciding.decide_many(self._turns, principal, decisions)

    async def complete(self, token: str, output: Any = None, error: str | None = None) -> bool:
        """Give a call its result, by its callback's token. False if another result came first.

        It returns once that is stored, and the turn goes on by a wake-up. Raises GoneError if the
        call has ended without one.
        """
        if (key := self._keys.thread_of_token(token := token.strip())) is None:
            raise callbacks.no_such_callback()
        journal = await self._turns.open(key)
        taken = await self._commit(journal, callbacks.completing(token, output, error))
        if taken == "late":
            raise GoneError("This call has expired or was withdrawn. Don't send its result again.")
        return taken == "stored"

    async def withdraw(self, principal: Principal, wait_id: str) -> None:
        """Take back one thing that the principal's own thread waits for."""
        journal = await self._journal_of_wait(wait_id)
        await self._commit(journal, lambda write: closing.withdraw(write, principal, wait_id))

    async def revoke(self, principal: Principal, grant_id: str) -> None:
        """End a grant. No call starts under it after this."""
        if (key := self._keys.thread_of(grant_id)) is None:
            raise granting.no_such_grant()
        journal = await self._turns.open(key)
        await self._commit(journal, lambda write: granting.revoke(write, principal, grant_id))

    async def stop(
        self, principal: Principal, thread_id: str, *, only_running: bool = False
    ) -> Status:
        """Stop the reply under way. If none is, withdraw every wait, unless `only_running`."""
        plan = partial(closing.stop, only_running=only_running)
        async with self._invocation():
            return await (await self._journal(principal, thread_id)).commit(plan)

    async def delete(self, principal: Principal, thread_id: str) -> None:
        """Erase a thread, all but the audit entries of its gated calls."""
        async with self._invocation():
            await delete(await self._journal(principal, thread_id), principal)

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
        await journal.commit(lambda write: noting.rate(write, rated))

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
            return await self._prompt(journal, sender, plain(thread_id), submission)
        plan = partial(requests.go_on, sender, submission)
        taken = await self._turns.start_with_votes(journal, plan)
        return Watch(self._turns, journal, taken, submission.known)

    async def rejoin(self, principal: Principal, thread_id: str) -> Watch | None:
        """Follow the reply that is running, if one is."""
        journal = await self._journal(principal, thread_id)
        thread = await journal.refresh()
        if thread.lease and thread.owes_reply and thread.reply_id:
            return Watch(self._turns, journal, Taken(thread.reply_id, person=principal))
        await self._attendant.on_look(journal)
        return None

    async def read(
        self, principal: Principal, thread_id: str, owner: Principal | None = None
    ) -> Thread:
        """Reading another person's thread takes a role, and is recorded in its audit trail."""
        if owner and owner.identity != principal.identity:
            return await self.admin.read(principal, owner, thread_id)
        return closing.existing(await self._current(await self._journal(principal, thread_id)))

    async def read_approval(self, principal: Principal, approval_id: str) -> tuple[Thread, Wait]:
        thread = await self._current(await self._journal_of_wait(approval_id))
        return thread, access.find_wait(thread, principal, approval_id)

    async def read_own(self, principal: Principal, wait_id: str) -> Thread:
        """The principal's own thread that a wait's id names."""
        thread = await self._current(await self._journal_of_wait(wait_id))
        if not thread.is_owned_by(principal):
            raise access.no_such_approval()
        return thread

    def journal_of(self, thread: Thread) -> Journal:
        return self._journals.open(self._keys.thread(thread.owner, thread.id or ""))

    async def recent(
        self,
        principal: Principal,
        cursor: str | None = None,
        limit: int = 50,
        owner: Principal | None = None,
    ) -> Page[ThreadSummary]:
        """A person's threads, newest first."""
        if owner and owner.identity != principal.identity:
            require_role(principal, "admin", "read-chats", to="list another's threads", owner=owner)
        return await pages.threads_of(self._journals, owner or principal, cursor, limit)

    async def approvals(
        self,
        principal: Principal,
        cursor: str | None = None,
        limit: int = 50,
        *,
        decided: bool = False,
    ) -> inbox.Inbox:
        """What the principal may decide, or else has voted on, newest first."""
        return await inbox.read(self._journals, principal, cursor, limit, decided=decided)

    async def audit(
        self, principal: Principal, thread_id: str, owner: Principal | None = None
    ) -> list[AuditEntry]:
        owner = owner or principal
        if owner.identity != principal.identity or principal.is_guest:
            require_role(principal, "admin", to="read this audit trail", owner=owner)
        journal = await self._journal(owner, thread_id)
        if (await self._current(journal)).head.position == 0:
            raise closing.no_such_thread()
        _, entries = audit.fold(await journal.batches())
        return entries if principal.holds("admin") else list(map(audit.for_the_owner, entries))

    async def audit_of(self, principal: Principal, approval_id: str) -> list[AuditEntry]:
        """The entries of one approval and its call, for those who had a part in it."""
        thread, wait = await self.read_approval(principal, approval_id)
        _, entries = audit.fold(await self.journal_of(thread).batches())
        return audit.of_approval(thread, wait, entries, principal)

    async def client_tools(self, principal: Principal, context: dict[str, Any] | None) -> set[str]:
        """The names of the tools that this principal's client is expected to run."""
        ctx = await self.config.ctx(self.config.caller(principal, context), None)
        offer = await self.config.isolated(self.config.agent.offer(ctx))
        return {name for name, tool in offer.tools.items() if tool.client}

    async def wake(self, key: str) -> None:
        """Do what a thread is owed, if anything. This is what a `Waker` has called."""
        if isinstance(key, str) and self._keys.is_thread(key):
            async with self._invocation():
                await self._attendant.on_wake(await self._turns.open(key))

    async def sweep(self) -> dict[str, int]:
        async with self._invocation():
            return await Sweep(self._attendant, self._limits.retention_days).run()

    def start(self) -> None:
        """In a server, have its timers running on this event loop. Any use of it does so too."""
        if isinstance(self.waker, Timers):
            self.waker.start()

    async def aclose(self) -> None:
        """Let work finish, leave the lifespan, and close the store and the clients."""
        parts = (self.waker, self.config.lifespan, self.config.agent, self.model, self.store)
        async with AsyncExitStack() as closing:  # One that fails keeps no other open.
            for part in filter(None, reversed(parts)):
                closing.push_async_callback(part.aclose)

    async def _prompt(
        self, journal: Journal, sender: Sender, thread_id: str, sent: Prompt
    ) -> Watch:
        await self.config.lifespan.deps()
        if sent.has_past and not journal.state.head.position:
            await journal.refresh()  # A blind append would only be refused.
        if limit := self._limits.tokens_per_day.of(sender.person):
            spent = await refusal_if_spent(self._journals, sender.person, limit)
            sender = sender._replace(is_metered=True, refusal=spent)
        while True:
            try:
                taken = await self._turns.start(
                    journal, partial(requests.prompt, sender, thread_id, sent)
                )
                return Watch(self._turns, journal, taken)
            except closing.LaterReplyError:
                await (other := Watch(self._turns, journal, Taken("", follows_all=True))).wait()
                if journal.state.lease and (other.continues or other.error):
                    raise

    async def _set_timers(self) -> None:
        async with self._invocation():
            sweep = Sweep(self._attendant, self._limits.retention_days)
            await sweep.set_timers(now() + HORIZON_SECONDS)

    async def _commit(self, journal: Journal, plan: Plan[Value]) -> Value:
        """For a request that drives no turn. Whatever is owed after it gets a wake-up."""
        value = await journal.commit(plan)
        await self._attendant.on_look(journal)
        return value

    async def _current(self, journal: Journal) -> Thread:
        """Expiry needs no running process: whoever reads a thread first records it."""
        await self._commit(journal, closing.expire)
        return journal.state

    def _invocation(self) -> AbstractAsyncContextManager[object]:
        self.start()
        return nullcontext() if invocation.current() else Invocation(self._limits.time_budget)

    async def _journal(self, owner: Principal, thread_id: str) -> Journal:
        return await self._turns.open(self._keys.thread(owner, thread_id))

    async def _journal_of_wait(self, wait_id: str) -> Journal:
        if (key := self._keys.thread_of(wait_id)) is None:
            raise access.no_such_approval()
        return await self._turns.open(key)
