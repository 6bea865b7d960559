"""The one way from messages to events.

A `Replay` is a reader's place in a reply. Show it the reply whenever that may have changed, and it
gives the events that the reader has not had. A live stream, a rejoin, a repeated request and the
history differ only in where the reader starts. It is shown saved steps only, apart from the words
of the step being written, so it can't announce what isn't stored.

A sub-agent's steps are told as data, within the step that called it. Only its gated calls, and
those for the client, are told as calls.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sayso import events
from sayso.conversation.calls import Call, calls_of
from sayso.conversation.draft import Draft
from sayso.events import Event
from sayso.messages import ApprovalWait, DataPart, Message, Part, TextPart, ToolCallPart, Wait

#: Follows the words of a step that didn't finish, so that nobody takes them for a whole answer.
BROKE_OFF = "\n\n[The answer broke off here.]"
_BROKE_OFF_PARTS = (
    TextPart(text=BROKE_OFF),
    DataPart(name="notice", data={"code": "cut_off", "message": "The answer broke off here."}),
)


class Stage(IntEnum):
    """How much of a call the reader has."""

    UNSEEN = 0
    NAMED = 1
    READY = 2
    ASKED = 3
    ANSWERED = 4
    WAITING = 5
    DONE = 6


class KnownCall(NamedTuple):
    stage: Stage
    input: Any = None


class KnownStep(NamedTuple):
    """What a client says it holds of a step. It is only ever used to leave events out."""

    words: str
    calls: Mapping[str, KnownCall]
    #: How many sources, files and data parts with no id. One with an id may sit in an earlier step.
    extras: int


_UNSEEN = KnownCall(Stage.UNSEEN)


class Replay:
    def __init__(self, known: Sequence[KnownStep] = ()) -> None:
        self._known = list(known)
        self._calls = {id: call for step in known for id, call in step.calls.items()}
        self._steps: Sequence[Message] | None = None
        #: Each step as it was last told, by its id.
        self._seen: dict[str, Message] = {}
        #: The tool of each call that has been told, by the call's id.
        self._tools: dict[str, str] = {}
        #: How many of the reader's extras may be those of the sub-agents' steps that follow.
        self._spare_extras = 0
        self._entered: set[str] = set()
        self._told: dict[tuple[str, int], Part] = {}
        #: How many events of each draft have been told.
        self._streamed: dict[str, int] = {}
        self._last_streamed: Draft | None = None
        self._muted: str | None = None
        self._in_step = False

    def advance(self, steps: Sequence[Message], drafts: dict[str, Draft]) -> Iterator[Event]:
        """`steps` are the reply's saved messages; pass the same object while they are unchanged."""
        draft = drafts[next(reversed(drafts))] if drafts else None
        is_first = self._steps is None
        if is_first:
            self._skip_known(steps)
        if steps is not self._steps:
            self._steps = steps
            for step in steps:
                if step.role == "assistant" and self._seen.get(step.id) is not step:
                    self._seen[step.id] = step
                    yield from self._step(_marked(step), drafts.get(step.id))
        if is_first and self._known and draft and draft.events:
            # The reader may hold part of it. Once it is saved, the rest can be worked out.
            self._muted = draft.id
        if draft and draft.id not in self._entered and draft.id != self._muted:
            yield from self._stream(draft)

    def finish(self, *, resumes: bool) -> Iterator[Event]:
        """Leave the reader in a state that is true, and that no client sends again by itself.

        With `resumes`, the reader is meant to ask again.
        """
        steps = self._steps or ()
        calls = (call for step in steps if not _is_over(step) for call in calls_of(step))
        open = [call for call in calls if call.part.result is None and _is_told(call)]
        # A client sends its answers only once each of the step's other calls has some output.
        is_its_move = any(call.pending and call.pending is call.gate for call in open)
        for call in open:
            stage = self._calls.get(call.id, _UNSEEN).stage
            if is_its_move and call.has_begun:
                self._calls[call.id] = KnownCall(Stage.WAITING, call.input)
                yield events.ToolWaitingEvent(tool_call_id=call.id)
            elif stage < Stage.READY or (stage in (Stage.ANSWERED, Stage.WAITING) and not resumes):
                yield self._input(call)
        yield from self._leave_step()
        own = [step for step in steps if not step.parent_call_id]
        if not resumes and self._may_end_in_finished_calls(own):
            # A client that continues after finished calls would never stop; an empty step ends it.
            yield from (events.StepStartEvent(), events.StepEndEvent())

    def _may_end_in_finished_calls(self, steps: Sequence[Message]) -> bool:
        if steps and not _is_over(steps[-1]):
            return False
        if steps and (steps[-1].calls or steps[-1].finish_reason == "stopped"):
            return True
        # A call that was cut off is closed in the reader's copy, and never stored.
        lost = self._streamed.keys() - self._entered
        return bool(lost) or any(step.calls for step in self._known)

    def _skip_known(self, steps: Sequence[Message]) -> None:
        """Call ids are exact, so the reader has every step before the last whose call it names."""
        for at in reversed(range(len(steps))):
            if (index := self._holder(steps[at])) is not None:
                for step in steps[:at]:
                    self._skip(_marked(step), len(step.parts) + len(_BROKE_OFF_PARTS))
                    if step.parent_call_id:
                        self._seen[step.id] = step
                self._spare_extras = 0
                del self._known[:index]
                break

    def _holder(self, step: Message) -> int | None:
        ids = {call.id for call in step.calls if call.id in self._calls}
        holders = (n for n, known in enumerate(self._known) if not ids.isdisjoint(known.calls))
        return next(holders, None) if ids and not step.parent_call_id else None

    def _skip(self, step: Message, extras: int) -> None:
        self._entered.add(step.id)
        # A part with an id may have changed since, and telling it twice does no harm.
        fixed = [
            (index, part)
            for index, part in enumerate(step.parts)
            if part.type in ("source", "file") or (part.type == "data" and part.id is None)
        ]
        self._told.update({(step.id, index): part for index, part in fixed[:extras]})
        self._spare_extras = max(0, extras - len(fixed))

    def _step(self, step: Message, draft: Draft | None) -> Iterator[Event]:
        self._tools.update((call.id, call.name) for call in step.calls)
        if step.parent_call_id:
            yield from self._inner(step, step.parent_call_id)
        elif step.id not in self._entered:
            yield from self._enter(step, draft)
            self._entered.add(step.id)
        calls = list(filter(_is_told, calls_of(step)))
        for call in calls:
            yield from self._announce(call)
        for index, part in enumerate(step.parts):
            if part.type in ("text", "reasoning", "tool-call"):
                continue
            if self._told.get((step.id, index)) != part:
                self._told[step.id, index] = part
                yield from self._wait(part) if part.type == "hook" else [_event_of(part)]
        for call in calls:
            yield from self._output(call.part)

    def _inner(self, step: Message, parent: str) -> Iterator[Event]:
        if step.id not in self._entered:
            self._skip(step, self._spare_extras)
        calls = [
            {"id": call.id, "name": call.name, "outcome": call.result and call.result.status}
            for call in step.calls
        ]
        data = {"agent": self._tools.get(parent), "toolCallId": parent, "text": step.text}
        part = DataPart(name="agent", id=step.id, data={**data, "calls": calls})
        if data["agent"] and (calls or step.text) and self._told.get((step.id, -1)) != part:
            self._told[step.id, -1] = part
            yield _event_of(part)

    def _enter(self, step: Message, draft: Draft | None) -> Iterator[Event]:
        """A step's words, and its calls' places among them."""
        had = None if step.id in self._streamed else self._match(step)
        if had is None and draft and draft.events:
            yield from self._stream(draft)
            if step.finish_reason == "interrupted" and step.text:
                yield events.TextChunkEvent(content=BROKE_OFF)
            return
        if had is None:
            yield from self._begin_step()
        skip = len(had.words) if had else 0
        for part in step.parts:
            if part.type == "text" or part.type == "reasoning":
                rest, skip = part.text[skip:], max(0, skip - len(part.text))
                kind = events.TextChunkEvent if part.type == "text" else events.ReasoningChunkEvent
                yield from [kind(content=rest)] if rest else ()
            elif part.type == "tool-call" and part.id not in self._calls:
                self._calls[part.id] = KnownCall(Stage.NAMED)
                yield events.ToolCallStartEvent(tool_call_id=part.id, tool_name=part.name)

    def _match(self, step: Message) -> KnownStep | None:
        """The reader's copy of a step, recognised by a call or else by its words."""
        if not self._known:
            return None
        words = "".join([p.text for p in step.parts if p.type == "text" or p.type == "reasoning"])
        is_bare = not words and not step.calls
        alike = (
            n
            for n, known in enumerate(self._known)
            if words.startswith(known.words) and (known.words or (is_bare and not known.calls))
        )
        if (index := self._holder(step)) is None and (index := next(alike, None)) is None:
            return None
        known = self._known[index]
        del self._known[: index + 1]
        self._skip(step, known.extras)
        # Words that the client has rewritten can't be continued.
        return known if words.startswith(known.words) else known._replace(words=words)

    def _stream(self, draft: Draft) -> Iterator[Event]:
        streamed = self._streamed.get(draft.id, 0)
        new = draft.events[streamed:]
        if new:
            yield from () if streamed else self._begin_step()
            self._streamed[draft.id], self._last_streamed = streamed + len(new), draft
            yield from new

    def _begin_step(self) -> Iterator[Event]:
        if self._holds_lost_words():
            yield events.TextChunkEvent(content=BROKE_OFF)
        yield from self._leave_step()
        self._in_step = True
        yield events.StepStartEvent()

    def _holds_lost_words(self) -> bool:
        """Whether the reader's last step died with its instance, and was never stored."""
        draft, self._last_streamed = self._last_streamed, None
        if draft:
            is_lost = draft.id not in self._entered
            return is_lost and any(type(each) is events.TextChunkEvent for each in draft.events)
        held = self._known.pop() if self._known else None
        return bool(held and held.words and not held.calls and not held.words.endswith(BROKE_OFF))

    def _leave_step(self) -> Iterator[Event]:
        if self._in_step:
            self._in_step = False
            yield events.StepEndEvent()

    def _announce(self, call: Call) -> Iterator[Event]:
        """A call's arguments, once it is settled which ones will be passed."""
        known, gate = self._calls.get(call.id, _UNSEEN), call.gate
        if known.stage == Stage.DONE:
            if call.part.result or (gate and gate.kind == "client"):
                return
            known = self._calls[call.id] = _UNSEEN  # The reader made a result up.
        is_settled = gate or call.part.result or call.has_begun
        if is_settled and (known.stage < Stage.READY or known.input != call.input):
            yield self._input(call)

    def _input(self, call: Call) -> Event:
        self._calls[call.id] = KnownCall(Stage.READY, call.input)
        return events.ToolInputCompleteEvent(
            tool_call_id=call.id, tool_name=call.part.name, tool_input=call.input
        )

    def _wait(self, wait: Wait) -> Iterator[Event]:
        if isinstance(wait, ApprovalWait) and wait.tool_call_id:
            known = self._calls.get(wait.tool_call_id, _UNSEEN)
            if known.stage == Stage.DONE:
                return
            if wait.status != "pending" and not wait.granted and known.stage < Stage.ASKED:
                # A client can show a denial only on a call that it knows was asked about.
                asked = wait.model_copy(update={"status": "pending", "resolution": None})
                yield events.HookEvent(hook=asked)
            if wait.status == "pending":
                self._calls[wait.tool_call_id] = known._replace(stage=Stage.ASKED)
        yield events.HookEvent(hook=wait)

    def _output(self, call: ToolCallPart) -> Iterator[Event]:
        if call.result and self._calls[call.id].stage != Stage.DONE:
            self._calls[call.id] = KnownCall(Stage.DONE)
            yield events.ToolOutputEvent(
                tool_call_id=call.id, tool_output=call.result.output, status=call.result.status
            )


def _marked(step: Message) -> Message:
    is_fragment = step.finish_reason == "interrupted" and step.text and not step.parent_call_id
    return step.with_parts([*step.parts, *_BROKE_OFF_PARTS]) if is_fragment else step


def _is_told(call: Call) -> bool:
    return not call.step.parent_call_id or bool(call.gate or call.grant_id)


def _is_over(step: Message) -> bool:
    return all(call.result for call in step.calls) and all(
        w.status != "pending" for w in step.hooks
    )


def _event_of(part: Part) -> Event:
    if part.type == "source":
        return events.SourceEvent(**part.model_dump(exclude={"type"}))
    if part.type == "file":
        return events.FileEvent(url=part.url, media_type=part.media_type)
    assert part.type == "data"
    return events.DataEvent(data_type=part.name, data=part.data, id=part.id)
