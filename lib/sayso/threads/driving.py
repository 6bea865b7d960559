"""The requests that can start a turn. Each is one plan, with a claim if work is owed."""

from collections.abc import Callable, Sequence
from typing import Any

from sayso.conversation.submissions import Continuation, Decision, Prompt
from sayso.errors import (
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    SaysoError,
    ToolError,
)
from sayso.ids import now
from sayso.messages import Hook
from sayso.principal import Principal
from sayso.threads import prompting, voting
from sayso.threads.engine import Engine
from sayso.threads.journal import Journal, Plan, in_order
from sayso.threads.records import Caller, Record
from sayso.threads.state import Thread
from sayso.threads.turn import Turn
from sayso.threads.watch import Watch
from sayso.tools import Approval


class Driver:
    def __init__(self, engine: Engine, journal: Journal) -> None:
        self._engine = engine
        self._journal = journal

    async def prompt(
        self, owner: Principal, thread_id: str, sent: Prompt, context: dict[str, Any] | None
    ) -> Watch:
        def begin(thread: Thread, now: float) -> list[Record]:
            if records := prompting.prompt(thread, thread_id, sent, now):
                return [*prompting.seen(thread, self._engine.caller(owner, context)), *records]
            return self._seen_again(thread, owner, context)

        return self.watch(await self._drive([begin], lambda t: t.replies[sent.message.id]))

    async def go_on(
        self, owner: Principal, sent: Continuation, context: dict[str, Any] | None
    ) -> Watch:
        """A chat client's answers. It learns what really happened from the stream, not a 409."""
        refusals: list[SaysoError] = []

        def prepare(thread: Thread, now: float) -> list[Record]:
            refusals.clear()
            return voting.client_results(prompting.existing(thread), list(sent.results))

        def voter(decision: Decision) -> Plan:
            def plan(thread: Thread, now: float) -> list[Record]:
                try:
                    return voting.vote(thread, owner, decision, now)
                except (ConflictError, ForbiddenError) as error:
                    if isinstance(error, ForbiddenError) or error.code == "edited":
                        refusals.append(error)
                    return []

            return plan

        def reply_of(thread: Thread) -> str:
            if sent.decisions:
                return _reply_of(thread, owner, sent.decisions[-1].approval_id)
            if sent.reply_id is None or sent.reply_id not in thread.replies.values():
                raise NotFoundError("This thread has no such reply to go on with. Reload it.")
            return sent.reply_id

        def seen(thread: Thread, now: float) -> list[Record]:
            return self._seen_again(thread, owner, context)

        plans = [prepare, *map(voter, sent.decisions), seen]
        reply_id = await self._drive(plans, reply_of)
        return self.watch(reply_id, known=sent.known, refused=next(iter(refusals), None))

    async def decide(self, person: Principal, decision: Decision, *, drive: bool) -> Watch:
        if decision.granted and decision.input is not None:
            decision = decision._replace(input=await self._validated_edit(person, decision))

        def plan(thread: Thread, now: float) -> list[Record]:
            records = voting.vote(thread, person, decision, now)
            if thread.caller and person.identity == thread.owner.identity:
                caller = Caller(principal=person, context=thread.caller.context)
                records += prompting.seen(thread, caller)
            return records

        def reply_of(thread: Thread) -> str:
            return _reply_of(thread, person, decision.approval_id)

        try:
            if drive:
                return self.watch(await self._drive([plan], reply_of))
            await self._journal.commit(plan)
        except ConflictError as error:
            if error.code == "expired":
                await self._journal.commit(voting.expirations)
            raise
        return self.watch(reply_of(self._journal.state))

    async def carry_on(self, *, by_sweep: bool = False) -> None:
        """Drive the thread if it owes work and nobody else is."""
        await self._drive([], lambda t: t.reply_id or "", is_asked=False, by_sweep=by_sweep)

    def watch(self, reply_id: str, **options: Any) -> Watch:
        return Watch(self._journal, reply_id, self.carry_on, **options)

    async def _drive(
        self,
        plans: Sequence[Plan],
        reply_of: Callable[[Thread], str],
        *,
        is_asked: bool = True,
        by_sweep: bool = False,
    ) -> str:
        """Commit the plans as one, and return the id of the reply that they concern.

        A turn that failed is tried again only if that `is_asked` for.
        """
        turn = Turn(self._engine, self._journal)
        reply_id = ""

        def claim(thread: Thread, now: float) -> list[Record]:
            nonlocal reply_id
            reply_id = reply_of(thread)
            is_retry = is_asked and thread.ending == "failed"
            is_owed = thread.status(now) == "unfinished" or is_retry
            is_ours = is_owed and reply_id == thread.reply_id
            return [turn.lease.claim(now, by_sweep=by_sweep)] if is_ours else []

        await turn.begin(in_order(voting.expirations, *plans, claim))
        return reply_id

    def _seen_again(
        self, thread: Thread, owner: Principal, context: dict[str, Any] | None
    ) -> list[Record]:
        """What `useChat` sends by itself lacks the fields that came with the message."""
        recorded = thread.caller and thread.caller.context
        fields = {**(recorded or {}), **(context or {})}
        return prompting.seen(thread, self._engine.caller(owner, fields))

    async def _validated_edit(self, person: Principal, decision: Decision) -> dict[str, Any] | None:
        """The edited arguments as they will be passed. Whoever may not edit is refused later."""
        thread = await self._journal.refresh()
        hook = voting.find_hook(thread, person, decision.approval_id)
        is_same = decision.input == thread.current_input(hook)
        if is_same or decision.input is None or not voting.may_edit(thread, person, hook):
            return decision.input
        tool = await self._engine.tool(thread, hook.label)
        if tool is None:
            raise ConflictError(f"{hook.label} is no longer offered, so it can't be edited.")
        arguments = tool.validate(decision.input)
        if voting.may_vote(thread, person, hook) and not hook.has_expired(now()):
            ctx = self._engine.ctx(thread.caller, thread.id)
            try:
                _check_edit_rule(hook, await tool.approval_for(arguments, ctx))
                if tool.validate(arguments.shown).shown != arguments.shown:
                    raise ToolError("the tool converts its arguments. Deny, and ask anew.")
            except ToolError as error:
                raise InvalidInputError("This edit is refused", {"": error.message}) from None
        return arguments.shown


def _check_edit_rule(hook: Hook, rule: Approval | None) -> None:
    """An edit must not carry a call past the approval that its new arguments would have needed."""
    if rule and (rule.count > hook.count or rule.role not in (None, hook.role)):
        who = f" with the role {rule.role!r}" if rule.role else ""
        raise ToolError(f"these arguments need {rule.count} approval(s){who}. Deny, and ask anew.")


def _reply_of(thread: Thread, person: Principal, approval_id: str) -> str:
    found = thread.find(voting.find_hook(thread, person, approval_id).hook_id)
    assert found is not None and found[0].reply_id is not None
    return found[0].reply_id
