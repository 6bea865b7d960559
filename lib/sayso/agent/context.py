"""What a loop works with."""

from collections.abc import Sequence
from typing import Any

from sayso.agent.calling import BoundCall
from sayso.agent.definition import Definition
from sayso.agent.emitting import part_of
from sayso.agent.hooks import Question
from sayso.agent.ledger import Halt
from sayso.agent.runner import ToolRunner
from sayso.agent.step import StepRequest, without_reused_ids
from sayso.agent.waiting import Questions
from sayso.agent.workbench import Workbench
from sayso.conversation.changes import MessageAdded, PartAdded
from sayso.conversation.draft import Draft
from sayso.errors import ConfigError, LimitError, ModelError, logger
from sayso.events import Emittable
from sayso.messages import Message, ToolCallPart, Wait
from sayso.models import Model, ModelRequest, ModelSettings, one_model
from sayso.tools import ToolContext

#: In one reply, over all of its sub-agents.
MAX_STEPS = 2_000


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
        #: Models that have had an outage in this run, and are now asked last.
        self._down: list[Model] = []

    @property
    def messages(self) -> Sequence[Message]:
        """This agent's own conversation. A sub-agent's steps are not part of its parent's."""
        return self._history.of_agent(self._setup.parent_call_id)

    @property
    def steps(self) -> list[Message]:
        """The model steps of this reply so far, over all of its requests."""
        return [message for message in self._reply if _is_whole_step(message)]

    @property
    def open_calls(self) -> list[ToolCallPart]:
        return [call for step in self._reply for call in step.calls if call.result is None]

    @property
    def _reply(self) -> list[Message]:
        return self._history.steps(self._setup.reply_id, self._setup.parent_call_id)

    def keep_running(self) -> bool:
        """False once the model has had the last word."""
        for message in reversed(self._reply or self.messages[-1:]):
            if message.role != "assistant" or message.calls:
                return True
            if _is_whole_step(message) or (message.finish_reason is None and message.text):
                return False
        return True

    def add(self, message: Message) -> None:
        """Make a message part of the reply. It is saved before anything acts on it."""
        if self.open_calls:
            raise ConfigError("Run context.open_calls with a ToolRunner before adding a message.")
        stamped = message.model_copy(
            update={"reply_id": self._setup.reply_id, "parent_call_id": self._setup.parent_call_id}
        )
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
        self._check_limits()
        await self._ledger.save_before_acting()
        budget = self._setup.budget
        if not budget.fits(budget.step_seconds):
            raise Halt("handoff")
        *others, last = sorted(one_model(self.model).choices, key=lambda model: model in self._down)
        for model in others:
            try:
                return await self._step(model, stream=stream, has_fallback=True)
            except ModelError as error:
                if not error.is_outage:
                    raise
                logger.warning("The next model takes this step. %s: %s", model.id, error.message)
                self._down.append(model)
                await self._ledger.save_before_acting()  # What it had written comes first.
        return await self._step(last, stream=stream, has_fallback=False)

    async def ask(self, question: Question) -> Any:
        """`ai.hook`, when the loop itself calls it."""
        while True:
            asked = [wait for step in self._reply for wait in step.hooks if not wait.tool_call_id]
            found = self._questions.recall(question, asked)
            if isinstance(found, Question):
                found = self._waits.ask(found, self._last_step_id(), None)
            if not isinstance(found, Wait):
                return found
            await self._waits.until_settled(found)

    def _check_limits(self) -> None:
        if len(self.steps) >= self._agent.max_steps:
            raise LimitError(
                f"The agent took {self._agent.max_steps} steps without finishing. Send a new "
                "message to go on, or raise max_steps.",
                code="step_limit",
            )
        in_the_tree = len(self._history.positions_of(self._setup.reply_id))
        if self._setup.parent_call_id and in_the_tree > MAX_STEPS:
            told = f"A reply has at most {MAX_STEPS:,} steps, over all of its sub-agents."
            raise self._ledger.fail(LimitError(f"{told} Ask for less at once.", code="step_limit"))
        self._ledger.host.check_room()

    async def _step(self, model: Model, *, stream: bool, has_fallback: bool) -> Message:
        request = ModelRequest(
            self.messages,
            self.instructions,
            [tool.spec for tool in self._bench.offer.tools.values()],
            _unforced(self.settings) if self.settings and self.steps else self.settings,
            self._agent.output_schema,
            has_fallback,
        )
        # A sub-agent's steps are shown once they are saved.
        is_heard = stream and not self._setup.parent_call_id
        draft, tracer = Draft(self._ledger.host.hear) if is_heard else Draft(), self._setup.tracer
        try:
            with tracer.step(model.id) as span:
                step = await StepRequest(model, request, self._ledger, tracer, self.add).take(draft)
                span.step_ended(step)
        except BaseException:
            remains = draft.remains(model.id, "stopped" if self._ledger.stopped else "interrupted")
            if is_heard and remains:
                self.add(remains)
            raise
        self._setup.budget.spent((step.duration_ms or 0) / 1000)
        return without_reused_ids(step, request.messages)

    def _last_step_id(self) -> str:
        for message in reversed(self._reply):
            if message.role == "assistant":
                return message.id
        self.add(Message(role="assistant", parts=()))
        return self._reply[-1].id


def _is_whole_step(message: Message) -> bool:
    return message.finish_reason not in (None, "interrupted")


def _unforced(settings: ModelSettings) -> ModelSettings:
    """A model that must call a tool at every step could never answer."""
    if settings.tool_choice in (None, "auto", "none"):
        return settings
    return settings.model_copy(update={"tool_choice": None})
