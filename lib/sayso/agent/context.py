"""What a loop works with."""

from collections.abc import Sequence
from typing import Any

from sayso.agent import window as windows
from sayso.agent.calling import BoundCall, ToolRunner, Workbench
from sayso.agent.definition import Definition
from sayso.agent.hooks import Question
from sayso.agent.ledger import Halt
from sayso.agent.tool_code import part_of
from sayso.agent.waiting import Questions
from sayso.conversation.changes import MessageAdded, PartAdded
from sayso.conversation.draft import Draft
from sayso.errors import ConfigError, LimitError, ModelError
from sayso.events import Emittable
from sayso.messages import Message, ToolCallPart, Wait, Window
from sayso.models import ModelRequest, ModelSettings
from sayso.tools import ToolContext


class Context:
    """A loop asks this what is left to do, and the messages say. So a resume is no special case."""

    def __init__(self, agent: Definition, bench: Workbench) -> None:
        #: The principal, thread id and client's context, as tools see them.
        self.ctx: ToolContext = bench.setup.ctx
        #: A loop may change these three between steps.
        self.model = bench.setup.model
        self.instructions = bench.offer.instructions
        self.settings = agent.settings
        self._agent = agent
        self._bench = bench
        self._setup, self._ledger, self._waits = bench.setup, bench.ledger, bench.waits
        self._history = bench.ledger.history
        self._questions = Questions()

    @property
    def messages(self) -> Sequence[Message]:
        return self._history.messages

    @property
    def steps(self) -> list[Message]:
        """The model steps of this reply so far, over all of its requests."""
        return [message for message in self._reply if _is_whole_step(message)]

    @property
    def open_calls(self) -> list[ToolCallPart]:
        return [call for step in self._reply for call in step.calls if call.result is None]

    @property
    def _reply(self) -> list[Message]:
        return self._history.reply(self._setup.reply_id)

    def keep_running(self) -> bool:
        """False once the model has had the last word."""
        for message in reversed(self.messages):
            if message.role != "assistant" or message.calls:
                return True
            if _is_whole_step(message) or (message.finish_reason is None and message.text):
                return False
        return False

    def add(self, message: Message) -> None:
        """Make a message part of the reply. It is saved before anything acts on it."""
        if self.open_calls:
            raise ConfigError("Run context.open_calls with a ToolRunner before adding a message.")
        stamped = message.model_copy(update={"reply_id": self._setup.reply_id})
        self._ledger.record(MessageAdded(message=stamped))

    def resolve(self, call: ToolCallPart) -> BoundCall:
        """Bind a call to its tool, for a `ToolRunner`, which asks for approval where needed."""
        if self._history.find(call.id) is None:
            raise ConfigError("Pass a step to context.add before resolving its calls.")
        return BoundCall(call.id, self._bench)

    def emit(self, event: Emittable) -> None:
        """As `ctx.emit` in a tool."""
        self._ledger.record(PartAdded(message_id=self._last_step_id(), part=part_of(event, None)))
        self._ledger.save_soon()

    async def ask_model(self, *, stream: bool = True) -> Message:
        """One model step, not yet added. Without `stream`, no one sees it until it is.

        Calls that are still open, as on a resume, are settled first.
        """
        if calls := self.open_calls:
            async with ToolRunner() as runner:
                for call in calls:
                    runner.schedule(self.resolve(call))
        if len(self.steps) >= self._agent.max_steps:
            raise LimitError(
                f"The agent took {self._agent.max_steps} steps without finishing. Send a new "
                "message to go on, or raise max_steps.",
                code="step_limit",
            )
        await self._ledger.save_before_acting()
        budget = self._setup.budget
        if not budget.fits(budget.step_seconds):
            raise Halt("handoff")
        draft = Draft(self._ledger.host.hear) if stream else Draft()
        try:
            with self._setup.tracer.step(self.model.id) as span:
                step = await self._generate(draft)
                span.step_ended(step)
        except BaseException:
            remains = draft.remains(
                self.model.id, "stopped" if self._ledger.stopped else "interrupted"
            )
            if stream and remains:
                self.add(remains)
            raise
        budget.spent((step.duration_ms or 0) / 1000)
        return _without_reused_ids(step, self.messages)

    async def ask(self, question: Question) -> Any:
        """`ai.hook`, when the loop itself calls it."""
        while True:
            asked = [wait for step in self._reply for wait in step.hooks if not wait.tool_call_id]
            found = self._questions.recall(question, asked)
            if found is None:
                found = self._waits.ask(question, self._last_step_id(), None)
            if not isinstance(found, Wait):
                return found
            await self._waits.until_settled(found)

    async def _generate(self, draft: Draft) -> Message:
        """Ask, leaving out what the provider refuses until it takes the rest."""
        window, notices = windows.last_window(self.messages, self.model.id), {}
        while True:
            try:
                await self.model.generate(self._request(window), draft)
                break
            except ModelError as error:
                if draft.events or not (narrower := windows.narrowed(self.messages, window, error)):
                    raise
                window, notices[error.code] = narrower
                draft.restart()
        step = draft.message(self.model.id)
        if not (window.first or window.without_files):
            return step
        parts = (*step.parts, *notices.values())
        return step.model_copy(update={"window": window, "parts": parts})

    def _request(self, window: Window) -> ModelRequest:
        return ModelRequest(
            windows.visible(self.messages, window),
            self.instructions,
            [tool.spec for tool in self._bench.offer.tools.values()],
            _unforced(self.settings) if self.settings and self.steps else self.settings,
            self._agent.output_schema,
        )

    def _last_step_id(self) -> str:
        for message in reversed(self._reply):
            if message.role == "assistant":
                return message.id
        self.add(Message(role="assistant", parts=()))
        return self.messages[-1].id


def _is_whole_step(message: Message) -> bool:
    return message.finish_reason not in (None, "interrupted")


def _unforced(settings: ModelSettings) -> ModelSettings:
    """A model that must call a tool at every step could never answer."""
    if settings.tool_choice in (None, "auto", "none"):
        return settings
    return settings.model_copy(update={"tool_choice": None})


def _without_reused_ids(step: Message, history: Sequence[Message]) -> Message:
    """Some providers number their calls afresh in each step, and others refuse a repeated id."""
    if not step.calls:
        return step
    used = {p.provider_id for message in history for p in message.parts if p.type == "tool-call"}
    parts = []
    for part in step.parts:
        if part.type == "tool-call":
            if part.provider_id in used:
                part = part.model_copy(update={"provider_id": None})
            used.add(part.provider_id)
        parts.append(part)
    return step.model_copy(update={"parts": tuple(parts)})
