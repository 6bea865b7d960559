"""What `app.threads` gives back once a turn has come to a stop."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

from sayso.agent.definition import Definition
from sayso.conversation.big_values import put_back
from sayso.errors import ModelError, SaysoError
from sayso.ids import now
from sayso.messages import Message, ToolResult, Wait
from sayso.messages.parts import ResultStatus
from sayso.principal import Principal
from sayso.threads import access
from sayso.threads.state import Status, Thread
from sayso.threads.views import ApprovalView, View
from sayso.threads.watch import Watch


@dataclass(frozen=True)
class Reply:
    """Where a turn came to a stop."""

    id: str
    #: The `message_id` of the prompt that it answers. None if that is cut, or for a later reply.
    message_id: str | None
    status: Status
    #: The text of its last step.
    text: str
    #: Time ran out. It goes on by itself; to follow it, make the same call again.
    continues: bool
    error: SaysoError | None
    #: The final answer as the agent's `output` model, once there is one.
    output: Any
    _view: View = field(repr=False, compare=False)
    _steps: Sequence[Message] = field(repr=False, compare=False)

    @cached_property
    def approvals(self) -> list[ApprovalView]:
        """The approvals and questions that it waits for, as `GET /api/approvals` shows them."""
        thread = self._view.thread
        own = (
            w for w in thread.undecided() if thread.history.step_of(w.hook_id).reply_id == self.id
        )
        return [self._view.approval(wait) for wait in own if wait.asks_people]

    @cached_property
    def steps(self) -> list[Message]:
        return self._view.messages(self._steps)


class Decided(NamedTuple):
    """A decision, and what came of it."""

    #: As `GET /api/approvals` shows it, with its `status` and the call's `outcome`.
    approval: ApprovalView
    #: The call's result, once it has one.
    result: ToolResult | None
    reply: Reply


class DecidedBriefly(TypedDict):
    """One of many decisions: its approval's `status` and call's `outcome`, or else an `error`."""

    id: str
    status: str | None
    outcome: ResultStatus | None
    counted: bool
    error: SaysoError | None


async def reply_of(watch: Watch, agent: Definition, person: Principal, id: str) -> Reply:
    thread = watch.journal.state
    view, status, text = View(thread, person), _status(thread, id), thread.history.last_text(id)
    prompts = (
        prompt for prompt, to in thread.replies.items() if to == id and prompt in thread.prompts
    )
    output = None
    with suppress(ModelError):
        output = agent.output_in(text) if status == "idle" else None
    failure = thread.failures.get(id)
    error = watch.error or (SaysoError(failure.message, code=failure.code) if failure else None)
    return Reply(
        id=id,
        message_id=next(prompts, None),
        status=status,
        text=text,
        continues=watch.continues,
        error=error and view.error(error),
        output=output,
        _view=view,
        _steps=await watch.journal.fill(thread, thread.history.steps(id)),
    )


async def decided(watch: Watch, agent: Definition, person: Principal, wait: Wait) -> Decided:
    """If the chat had gone on, the reply is the later one that tells of the call."""
    thread = watch.journal.state
    view = View(thread, person)
    if result := view.result_of(wait):
        result = put_back(result, await watch.journal.values(thread, result.stored))
    report = thread.reports.get(thread.history.root_of(wait.hook_id))
    is_shown = report is not None and access.sees_reply(thread, person, wait, report)
    reply = await reply_of(watch, agent, person, report if report and is_shown else watch.reply_id)
    counted = thread.ballot(wait).vote_of(person) is not None
    return Decided({**view.approval(wait), "counted": counted}, result, reply)


def _status(thread: Thread, reply_id: str) -> Status:
    """The thread's status, as far as this reply has a part in it."""
    status = thread.status(now())
    if reply_id == thread.reply_id and thread.owes_reply:
        return status
    history = thread.history
    if any(history.step_of(id).reply_id == reply_id for id in thread.decided):
        return status
    is_open = any(history.step_of(id).reply_id == reply_id for id in thread.open_ids)
    return "waiting" if is_open else "idle"
