"""A run's waits: beginning them, checking their answers, and finding them again on a resume."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel, ValidationError

from sayso.agent.answers import Answers
from sayso.agent.hooks import Question
from sayso.agent.ledger import Halt, Ledger
from sayso.conversation.changes import PartAdded, settling
from sayso.data import invalid
from sayso.errors import HookError, HookExpiredError, SaysoError
from sayso.ids import new_id, now
from sayso.messages import QuestionWait, Settlement, Wait
from sayso.principal import Principal

#: The name of the tool whose code is running, if any.
inside_tool: ContextVar[str | None] = ContextVar("inside_tool", default=None)


class Waits:
    def __init__(self, ledger: Ledger, answers: Answers, owner: Principal | None) -> None:
        self.answers = answers
        self._ledger = ledger
        self._owner = owner
        self._outer_tool = inside_tool.get()

    def begin(self, kind: type[Wait], step_id: str, **fields: Any) -> Wait:
        if self._outer_tool:
            raise self._ledger.fail(
                HookError(
                    f"The agent that {self._outer_tool} runs must wait for "
                    f"{fields['label']}, and an agent inside a tool can't pause. Nothing was "
                    "approved. Use agent.as_tool(...) in place of that tool."
                )
            )
        fields.setdefault("hook_id", new_id(self._ledger.host.id_prefix))
        history = self._ledger.history
        parent = history.step(step_id).parent_call_id
        wait: Any = kind(asked_at=now(), agent=parent and history.call(parent).part.name, **fields)
        self._ledger.record(PartAdded(message_id=step_id, part=wait))
        return history.wait(wait.hook_id)

    def ask(self, question: Question, step_id: str, call_id: str | None) -> Wait:
        return self.begin(
            QuestionWait,
            step_id,
            label=question.label,
            tool_call_id=call_id,
            description=question.payload.__doc__,
            metadata=question.metadata,
            payload_schema=question.payload.model_json_schema(),
            payload_name=f"{question.payload.__module__}:{question.payload.__qualname__}",
            role=question.role,
            expires_at=question.expires_in and now() + question.expires_in,
            refusal=question.refusal,
        )

    def take_answers(self) -> None:
        """Settle the waits that an earlier run left pending, and that have been answered since."""
        for wait in [*self._ledger.history.pending.values()]:
            if answer := self.answers.take(wait):
                self._settle(wait, answer)

    async def until_settled(self, wait: Wait) -> None:
        """Raises Halt if the wait is deferred."""
        answer = self.answers.take(wait)
        if answer is None and not self.answers.is_deferred(wait.hook_id):
            await self._ledger.save_before_acting()
            answer = await self.answers.wait_for(wait)
        if answer is None:
            self._ledger.check()
            self._ledger.save_soon()
            raise Halt("waiting")
        self._settle(wait, answer)

    def _settle(self, wait: Wait, answer: Settlement) -> None:
        try:
            if answer.status == "resolved":
                answer = Settlement("resolved", wait.accept(answer.resolution, self._owner))
        except ValidationError as error:
            raise self._ledger.fail(invalid(f"Invalid answer to {wait.label}", error)) from None
        except SaysoError as error:
            raise self._ledger.fail(error) from None
        self._ledger.record(settling(wait.hook_id, answer))


class Questions:
    """The questions of one pass through a loop or a tool, matched with those asked before."""

    def __init__(self) -> None:
        self._answered: list[Question] = []

    def recall(self, question: Question, waits: Sequence[Wait]) -> BaseModel | Wait | Question:
        """The answer; or the wait that is still pending; or the question, if it must be asked."""
        if question in self._answered:
            raise HookError(
                f"The question {question.label!r} was asked twice. Give each its own label or "
                "metadata, so that one answer is never taken for another."
            )
        for wait in reversed(waits):
            is_same = wait.label == question.label and wait.metadata == question.metadata
            if wait.kind == "question" and is_same:
                return wait if wait.status == "pending" else self._answer(question, wait)
        return question

    def _answer(self, question: Question, wait: Wait) -> BaseModel | Question:
        if wait.status == "expired":
            raise HookExpiredError(f"Nobody answered the question {wait.label!r} in time.")
        if wait.status == "cancelled":
            raise HookError(f"The question {wait.label!r} was withdrawn.")
        try:
            answer = question.payload.model_validate(wait.resolution, strict=False)
        except ValidationError as error:
            # It fitted the schema but not the model's own validators, so it is asked again.
            refusal = {"data": wait.resolution, "fields": invalid("", error).fields}
            return question._replace(refusal=refusal)
        self._answered.append(question)
        return answer
