"""The one way from messages to events.

A `Replay` is a reader's place in a reply. Show it the reply whenever that may have changed, and it
gives the events that the reader has not had. A live stream, a rejoin, a repeated request and the
history differ only in where the reader starts. It is shown saved steps only, apart from the words
of the step being written, so it can't announce what isn't stored.

A sub-agent's steps are told as data, within the step that called it. Only its gated calls, and
those for the client, are told as calls.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sayso import events
from sayso.conversation.calls import Call, calls_of
from sayso.conversation.draft import Draft
from sayso.conversation.remarks import remark
from sayso.events import Event
from sayso.messages import ApprovalWait, DataPart, Message, Part, TextPart, ToolCallPart, Wait

#: Follows the words of a step that didn't finish, so that nobody takes them for a whole answer.
BROKE_OFF = "\n\n[The answer broke off here.]"
_BROKE_OFF_PARTS = (TextPart(text=BROKE_OFF), remark("cut_off"))


class Stage(IntEnum):
    """How much of a call the reader has."""

    UNSEEN = 0
    NAMED = 1
    READY = 2
    ASKED = 3
    APPROVED = 4
    DENIED = 5
    WAITING = 6
    DONE = 7


class KnownCall(NamedTuple):
    stage: Stage
    input: Any = None


class KnownStep(NamedTuple):
    """What a client says it holds of a step. It is only ever used to leave events out."""

    words: str
    calls: Mapping[str, KnownCall]
    #: Each source's id, each file's address, and the name of each data part that has no id.
    extras: Sequence[str]


_UNSEEN = KnownCall(Stage.UNSEEN)


class Replay:
    """`shows_decisions` is for a history, which unlike a stream says how approvals were decided."""

    def __init__(self, known: Sequence[KnownStep] = (), *, shows_decisions: bool = False) -> None:
        self._known = list(known)
        self._shows_decisions = shows_decisions
        self._calls = {id: call for step in known for id, call in step.calls.items()}
        self._had = {id for id, call in self._calls.items() if call.stage >= Stage.READY}
        self._steps: Sequence[Message] | None = None
        #: Each step as it was last told, by its id.
        self._seen: dict[str, Message] = {}
        #: The tool of each call that has been told, by the call's id.
        self._tools: dict[str, str] = {}
        #: The calls of each step's sub-agents, by the step's id, as they were at first.
        self._inner_calls: dict[str, list[ToolCallPart]] = {}
        #: The reader's extras that no part has been matched with yet.
        self._extras = Counter(key for step in known for key in step.extras)
        #: The results of calls that the reader has denied, and that it has not been given yet.
        self._denials: dict[str, Event] = {}
        #: The ids of the steps whose words the reader has.
        self._entered: set[str] = set()
        #: Each other part as it was last told, by its step's id and its index.
        self._told: dict[tuple[str, int], Part] = {}
        #: How many events of each draft have been told.
        self._streamed: dict[str, int] = {}
        self._last_streamed: Draft | None = None
        #: The id of a draft that is not streamed, because the reader may have part of it.
        self._muted: str | None = None
        self._in_step = False

    def advance(self, steps: Sequence[Message], drafts: dict[str, Draft]) -> Iterator[Event]:
        """`steps` are the reply's saved messages; pass the same object while they are unchanged."""
        draft = drafts[next(reversed(drafts))] if drafts else None
        is_first = self._steps is None
        if is_first and self._known:
            self._skip_known(steps)
        if steps is not self._steps:
            self._steps = steps
            for step in steps:
                if step.role == "assistant" and self._seen.get(step.id) is not step:
                    self._seen[step.id] = step
                    yield from self._step(_with_break_marked(step), drafts.get(step.id))
            if self._denials and not _may_ask_more(_last_family(steps)):
                yield from self._tell_denials()
        if is_first and self._known and draft and draft.events:
            self._muted = draft.id  # What the reader lacks is worked out once it is saved.
        if draft and draft.id not in self._entered and draft.id != self._muted:
            yield from self._stream(draft)

    def finish(self, *, resumes: bool) -> Iterator[Event]:
        """End with the reader's copy correct, and in no state that makes a client resend it.

        With `resumes`, the reader is meant to ask again.
        """
        family = _last_family(self._steps or ())
        calls = [call for step in family for call in calls_of(step) if _is_told(call)]
        open = [call for call in calls if call.part.result is None]
        # A client sends its answers only once each of the step's other calls has an output.
        asked = [call.pending for call in open if call.pending and call.pending is call.gate]
        for call in open:
            if asked and call.has_begun:
                self._calls[call.id] = KnownCall(Stage.WAITING, call.input)
                yield events.ToolWaitingEvent(tool_call_id=call.id)
            elif self._is_outdated(call, resumes=resumes):
                yield self._input(call)
        # Denials that were held back go out now, unless the client has a new approval to answer.
        if len(family) == 1 or all(w.needs_others or w.tool_call_id in self._had for w in asked):
            yield from self._tell_denials()
        yield from self._leave_step()
        if not (resumes or open) and (calls or self._may_hold_cut_calls(family)):
            # A client that continues after finished calls would never stop; an empty step ends it.
            yield from (events.StepStartEvent(), events.StepEndEvent())

    def _is_outdated(self, call: Call, *, resumes: bool) -> bool:
        """Whether an open call must be shown anew, as one that has its arguments and no more."""
        stage = self._calls.get(call.id, _UNSEEN).stage
        if stage <= Stage.READY:
            return stage < Stage.READY
        if resumes:
            return self._shows_decisions and call.has_begun
        return stage > Stage.ASKED or call.has_begun

    def _may_hold_cut_calls(self, family: Sequence[Message]) -> bool:
        """A call that was cut off is closed in the reader's copy, and never stored."""
        if family and family[0].finish_reason == "stopped":
            return True
        lost = self._streamed.keys() - self._entered
        return bool(lost) or any(step.calls for step in self._known)

    def _skip_known(self, steps: Sequence[Message]) -> None:
        """Call ids are exact, so the reader has every step before the last whose call it names."""
        inner: list[ToolCallPart] = []
        for step in steps:
            if step.parent_call_id:
                inner += step.calls
            else:
                inner = self._inner_calls[step.id] = []
        for at in reversed(range(len(steps))):
            if not steps[at].parent_call_id and (index := self._known_index(steps[at])) is not None:
                for step in steps[:at]:
                    self._skip(_with_break_marked(step), wholly=True)
                    if step.parent_call_id:
                        self._seen[step.id] = step
                del self._known[:index]
                break

    def _known_index(self, step: Message) -> int | None:
        """Which known step has one of this step's calls. A guest may have only a sub-agent's."""
        calls = (*step.calls, *self._inner_calls.get(step.id, ()))
        ids = {call.id for call in calls if call.id in self._calls}
        holders = (n for n, known in enumerate(self._known) if not ids.isdisjoint(known.calls))
        return next(holders, None) if ids else None

    def _skip(self, step: Message, *, wholly: bool = False) -> None:
        """Note which of a step's extras the reader has."""
        self._entered.add(step.id)
        for index, key in _extras_of(step).items():
            if wholly or self._extras[key] > 0:
                self._extras[key] -= 1
                self._told[step.id, index] = step.parts[index]

    def _step(self, step: Message, draft: Draft | None) -> Iterator[Event]:
        self._tools.update((call.id, call.name) for call in step.calls)
        if step.parent_call_id:
            yield from self._inner(step, step.parent_call_id)
        elif step.id not in self._entered:
            yield from self._enter(step, draft)
        if step.id not in self._entered:
            self._skip(step)
        calls = list(filter(_is_told, calls_of(step)))
        for call in calls:
            yield from self._announce(call)
        for index, part in enumerate(step.parts):
            if part.type in ("text", "reasoning", "tool-call"):
                continue
            if self._told.get((step.id, index)) != part:
                self._told[step.id, index] = part
                yield from self._wait(part) if part.type == "hook" else [_event_of(step, index)]
        for call in calls:
            yield from self._output(call.part)

    def _inner(self, step: Message, parent: str) -> Iterator[Event]:
        calls = [
            {"id": call.id, "name": call.name, "outcome": call.result and call.result.status}
            for call in step.calls
        ]
        data = {"agent": self._tools.get(parent), "toolCallId": parent, "text": step.text}
        part = DataPart(name="agent", id=step.id, data={**data, "calls": calls})
        if data["agent"] and (calls or step.text) and self._told.get((step.id, -1)) != part:
            self._told[step.id, -1] = part
            yield events.DataEvent(data_type=part.name, id=part.id, data=part.data)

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
        if (index := self._known_index(step)) is None and (index := next(alike, None)) is None:
            return None
        known = self._known[index]
        del self._known[: index + 1]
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
        yield from self._tell_denials()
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
            elif self._shows_decisions:
                stage = Stage.APPROVED if wait.granted else Stage.DENIED
                self._calls[wait.tool_call_id] = known._replace(stage=stage)
        yield events.HookEvent(hook=wait)

    def _output(self, call: ToolCallPart) -> Iterator[Event]:
        if call.result is None or (stage := self._calls[call.id].stage) == Stage.DONE:
            return
        self._calls[call.id] = KnownCall(Stage.DONE)
        event = events.ToolOutputEvent(
            tool_call_id=call.id, tool_output=call.result.output, status=call.result.status
        )
        if stage == Stage.DENIED and call.result.status == "denied":
            self._denials[call.id] = event
        else:
            yield event

    def _tell_denials(self) -> Iterator[Event]:
        """Held back while a sub-agent may ask: many clients send no answer beside a denial."""
        denials, self._denials = self._denials, {}
        yield from denials.values()


def _last_family(steps: Sequence[Message]) -> list[Message]:
    """The agent's last step, and then those of its sub-agents. No other has an open call."""
    family = []
    for step in (step for step in reversed(steps) if step.role == "assistant"):
        family.append(step)
        if not step.parent_call_id:
            break
    return family[::-1]


def _may_ask_more(family: Sequence[Message]) -> bool:
    return len(family) > 1 or any(not call.result for step in family for call in step.calls)


def _with_break_marked(step: Message) -> Message:
    is_fragment = step.finish_reason == "interrupted" and step.text and not step.parent_call_id
    return step.with_parts([*step.parts, *_BROKE_OFF_PARTS]) if is_fragment else step


def _is_told(call: Call) -> bool:
    return not call.step.parent_call_id or bool(call.gate or call.grant_id)


def _extras_of(step: Message) -> dict[int, str]:
    """Keys for `KnownStep.extras`, by index. Data with an id may change, so it is always resent."""
    keys = {}
    for index, part in enumerate(step.parts):
        if part.type == "source" or part.type == "file":
            keys[index] = part.source_id if part.type == "source" else part.url
        elif part.type == "data" and part.id is None and not step.parent_call_id:
            keys[index] = part.name
    return keys


def _event_of(step: Message, index: int) -> Event:
    part = step.parts[index]
    if part.type == "source":
        return events.SourceEvent(**part.model_dump(exclude={"type"}))
    if part.type == "file":
        return events.FileEvent(url=part.url, media_type=part.media_type)
    assert part.type == "data"
    # Sub-agents work side by side, so the order of their parts can't say which a reader has.
    id = f"{step.id}-{index}" if part.id is None and step.parent_call_id else part.id
    return events.DataEvent(data_type=part.name, data=part.data, id=id)
