"""A run's hooks: asking them, checking their answers, and finding them again on resume."""

from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel, ValidationError

from sayso.agent.ledger import Halt, Ledger
from sayso.agent.setup import Setup
from sayso.conversation.changes import HookSettled, PartAdded
from sayso.data import invalid
from sayso.errors import HookError, SaysoError
from sayso.hooks import Answers, Question
from sayso.ids import new_id, now
from sayso.messages import Hook, ToolResult
from sayso.principal import Principal
from sayso.schemas import check_schema
from sayso.tools import ToolApproval

#: The name of the tool whose code is running, if any.
inside_tool: ContextVar[str | None] = ContextVar("inside_tool", default=None)


class Asking:
    def __init__(self, ledger: Ledger, setup: Setup) -> None:
        self.answers = Answers(defer_all=setup.defer)
        self._ledger = ledger
        self._setup = setup
        self._outer_tool = inside_tool.get()

    def ask(self, message_id: str, **fields: Any) -> Hook:
        if self._outer_tool:
            raise self._ledger.fail(
                HookError(
                    f"The agent that {self._outer_tool} runs needs a person's say on "
                    f"{fields['label']}, and an agent inside a tool can't pause. Nothing was "
                    "approved. Give that tool to the outer agent."
                )
            )
        hook = Hook(hook_id=new_id(self._setup.hook_prefix), asked_at=now(), **fields)
        self._ledger.record(PartAdded(message_id=message_id, part=hook))
        self.answers.expect(hook)
        return hook

    def ask_question(self, message_id: str, question: Question, call_id: str | None) -> Hook:
        return self.ask(
            message_id,
            kind="question",
            label=question.label,
            tool_call_id=call_id,
            description=question.payload.__doc__,
            metadata=question.metadata,
            payload_schema=question.payload.model_json_schema(),
        )

    def resume(self, hook: Hook) -> None:
        """Take up a hook that an earlier run left pending."""
        self.answers.expect(hook)
        if answer := self.answers.take(hook):
            self._settle(hook, answer.data)

    async def wait(self, hook: Hook) -> None:
        """Return once the hook is settled, or unwind if it is deferred."""
        answer = self.answers.take(hook)
        if answer is None:
            await self._ledger.save(unless_pausing=True)
            self._ledger.check()
            answer = await self.answers.wait(hook)
        if answer is None:
            raise Halt("waiting")
        self._settle(hook, answer.data)

    def _settle(self, hook: Hook, data: Any) -> None:
        try:
            resolution = _checked(hook, data, self._setup.ctx.principal)
        except ValidationError as error:
            raise self._ledger.fail(invalid(f"Invalid answer to {hook.label}", error)) from None
        except SaysoError as error:
            raise self._ledger.fail(error) from None
        self._ledger.record(HookSettled(hook_id=hook.hook_id, resolution=resolution))


class Questions:
    """The questions of one pass through a loop or a tool, matched with those asked before."""

    def __init__(self) -> None:
        self._answered: list[Question] = []

    def recall(self, question: Question, hooks: list[Hook]) -> BaseModel | Hook | None:
        """The answer; or the hook that still waits for one; or None if it must be asked."""
        if question in self._answered:
            raise HookError(
                f"The question {question.label!r} was asked twice. Give each its own label or "
                "metadata, so that one answer is never taken for another."
            )
        for hook in reversed(hooks):
            is_same = hook.label == question.label and hook.metadata == question.metadata
            if hook.kind == "question" and is_same:
                return hook if hook.status == "pending" else self._answer(question, hook)
        return None

    def _answer(self, question: Question, hook: Hook) -> BaseModel | None:
        try:
            answer = question.payload.model_validate(hook.resolution, strict=False)
        except ValidationError:
            # It fitted the schema but not the model's own validators, so it is asked again.
            return None
        self._answered.append(question)
        return answer


def _checked(hook: Hook, data: Any, asker: Principal | None) -> Any:
    if hook.kind == "question":
        check_schema(f"Invalid answer to {hook.label}", data, hook.payload_schema or {})
        return data
    if hook.kind == "client":
        return ToolResult.model_validate(data).model_dump(exclude_none=True)
    approval = ToolApproval.model_validate(data)
    if approval.granted:
        if hook.has_expired(approval.decided_at or now()):
            approval = ToolApproval(granted=False, expired=True)
        else:
            _check_rule(hook, approval, asker)
    return approval.model_dump(
        include={"granted", "reason", "input", "expired"}, exclude_defaults=True
    )


def _check_rule(hook: Hook, approval: ToolApproval, asker: Principal | None) -> None:
    if hook.role is None and hook.count == 1:
        return
    counted = {each.identity for each in approval.approvers if may_decide(each, hook, asker)}
    if len(counted) < hook.count:
        who = f"with the role {hook.role!r}, other than the one who asked" if hook.role else ""
        raise HookError(
            f"{hook.label} needs approval by {hook.count} {who or 'distinct people'}, and this "
            f"resolution shows {len(counted)}. Pass them as ToolApproval(approvers=...)."
        )


def may_decide(person: Principal, hook: Hook, asker: Principal | None) -> bool:
    """The "Who" rule, for the app and for bare runs alike."""
    is_asker = asker is not None and person.identity == asker.identity
    if hook.kind == "client":
        return is_asker
    if asker is not None and person.tenant != asker.tenant:
        return False
    if hook.role:
        return person.holds(hook.role) and not is_asker
    return is_asker or person.holds("reviewer")
