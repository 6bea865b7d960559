"""Getting one step from one model, with a view of the history that it will take."""

from collections.abc import Callable, Iterator, Sequence

from sayso.agent import narrowing, view
from sayso.agent.ledger import Ledger
from sayso.agent.summary import summarise
from sayso.conversation.big_values import references
from sayso.conversation.draft import Draft
from sayso.conversation.remarks import remark
from sayso.errors import (
    AttachmentRejectedError,
    ContentRefusedError,
    ContextOverflowError,
    ModelError,
    RequestRefusedError,
)
from sayso.messages import DataPart, Message, Window, user_message
from sayso.models import Model, ModelRequest
from sayso.tracing import Tracer

#: Providers refuse a request near 32 MB, so attachments and results past this aren't even read.
MAX_LOADED_BYTES = 20_000_000


class _TakenError(Exception):
    """Ends a trial request as soon as the model begins to answer it."""


class StepRequest:
    """`request` has every message that the model could see. `add` puts one in the reply."""

    def __init__(
        self,
        model: Model,
        request: ModelRequest,
        ledger: Ledger,
        tracer: Tracer,
        add: Callable[[Message], None],
    ) -> None:
        self._model = model
        self._request = request
        self._messages = list(request.messages)
        self._ledger = ledger
        self._tracer = tracer
        self._add = add
        self._window = self._first_window = view.last_window(self._messages, model.id)
        #: What to tell the user, by its cause.
        self._notices: dict[str, DataPart] = {}
        self._sent: list[Message] = []
        #: Windows to try for a refusal of unknown cause, each in place of the one before.
        self._without_files: Iterator[Window] | None = None
        self._without_newest: Iterator[Window] | None = None
        self._before_guessing = self._window
        self._is_history_at_fault = False

    async def take(self, draft: Draft) -> Message:
        """Ask, leaving out what the provider refuses until it takes the rest."""
        while True:
            try:
                await self._model.generate(await self._fitted(), draft)
                return self._with_window(draft.message(self._model.id))
            except ModelError as error:
                if draft.events or not (window := await self._narrowed(error)):
                    raise
                self._window = window
                draft.restart()

    async def _fitted(self) -> ModelRequest:
        window, history, host = self._window, self._ledger.history, self._ledger.host
        self._sent = view.with_left_out(view.selected(self._messages, window), window)
        if host.has_stored_values:
            self._sent = view.without_what_was_emitted(self._sent)
            if sum(s.size for m in self._sent for s in references(m)) > MAX_LOADED_BYTES:
                raise ContextOverflowError("The attachments and results are too large to send.")
            self._sent = await host.load(self._sent)
        messages = view.with_clips(self._sent, window)
        if history.open_calls and not self._messages[0].parent_call_id:
            messages = view.with_open_calls_answered(history, messages)
        if preface := view.preface(history, self._messages, window):
            at = next((at for at, m in enumerate(messages) if m.role != "system"), 0)
            messages = [*messages[:at], *preface, *messages[at:]]
        return self._request._replace(messages=messages)

    async def _narrowed(self, error: ModelError) -> Window | None:
        if isinstance(error, ContextOverflowError):
            return await self._smaller()
        if isinstance(error, AttachmentRejectedError):
            self._notices[error.url or ""] = remark(error.code, error.message)
            return self._without_file(error.url)
        if isinstance(error, ContentRefusedError | RequestRefusedError):
            return await self._after_refusal(is_filter=isinstance(error, ContentRefusedError))
        return None

    async def _smaller(self) -> Window | None:
        """First clip what is oversized, and only then summarise the oldest turns."""
        messages, window = self._messages, self._window
        if clipped := narrowing.without_oversized(messages, window):
            return self._telling("clipped", clipped)
        if first := narrowing.next_start(messages, window):
            return self._telling("context_trimmed", await self._summarised(first))
        return self._telling("clipped", narrowing.last_resort(messages, window))

    async def _summarised(self, first: str) -> Window:
        messages, window = self._messages, self._window
        summary = next((m for m in reversed(messages) if m.role == "summary"), None)
        covered = summary.window.first if summary and summary.window else None
        start = view.start_of(messages, covered)
        # One that another model or an earlier try made may cover enough already.
        if start <= view.start_of(messages, window.first):
            old = view.selected(messages[start : view.start_of(messages, first)], Window())
            old = view.with_left_out([*old, user_message("")], window)[:-1]
            with self._tracer.step(self._model.id) as span:
                if made := await summarise(
                    self._model, self._request.settings, summary, old, first
                ):
                    span.step_ended(summary := made)
                    self._add(made)
                    messages.append(self._ledger.history.all[-1])
            covered = first
        window = narrowing.starting_at(messages, window, covered or first)
        return window.model_copy(update={"summary": summary.id if summary else None})

    def _without_file(self, url: str | None) -> Window | None:
        named = [
            view.item_key(message, index)
            for message in self._sent
            for index, part in enumerate(message.parts)
            if part.type == "file" and part.url == url
        ]
        if named:
            return narrowing.withholding(self._window, named)
        if self._without_files is None:
            self._without_files = narrowing.without_a_file(self._messages, self._window)
        return next(self._without_files, None)

    async def _after_refusal(self, *, is_filter: bool) -> Window | None:
        """The cause may be the history's size or its content, or may lie elsewhere."""
        if not is_filter and not await self._takes_the_prompt_alone():
            return None
        messages = self._messages
        if not is_filter and (clipped := narrowing.without_oversized(messages, self._window)):
            return self._telling("clipped", clipped)
        if self._without_newest is None:
            self._without_newest = narrowing.without_the_newest(messages, self._window)
            self._before_guessing = self._window
        if window := next(self._without_newest, None):
            return self._telling("content_withheld", window)
        if self._notices.pop("content_withheld", None):
            self._window = self._before_guessing
        return await self._smaller() if await self._takes_the_prompt_alone() else None

    async def _takes_the_prompt_alone(self) -> bool:
        """A trial request. If even this is refused, no part of the history is at fault."""

        def stop(draft: Draft) -> None:
            raise _TakenError

        prompt = next((m for m in reversed(self._sent) if m.is_prompt), None)
        alone = user_message(view.clip(prompt.text if prompt else "", 1_000) or "Hello")
        is_no_smaller = [m.parts for m in self._sent] == [alone.parts] and not self._window.first
        if self._is_history_at_fault or is_no_smaller:
            return self._is_history_at_fault
        try:
            await self._model.generate(self._request._replace(messages=[alone]), Draft(stop))
        except _TakenError:
            pass
        except ModelError:
            return False
        self._is_history_at_fault = True
        return True

    def _telling(self, code: str, window: Window | None) -> Window | None:
        self._notices[code] = remark(code)
        return window

    def _with_window(self, step: Message) -> Message:
        window = self._window
        if step.finish_reason == "content-filter":
            own = [view.item_key(step, at) for at in range(len(step.parts))]
            refused = narrowing.unanswered(self._messages, with_prompt=True)
            window = narrowing.withholding(window, [*refused, *own]) or window
        if window is self._first_window:
            return step
        parts = (*step.parts, *self._notices.values())
        return step.model_copy(update={"window": window, "parts": parts})


def without_reused_ids(step: Message, history: Sequence[Message]) -> Message:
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
