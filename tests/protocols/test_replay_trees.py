"""A reply with sub-agents, jobs and sleeps, read from pause to pause over a bad connection."""

from itertools import chain, count

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.conversation import changes
from sayso.conversation.history import History
from sayso.messages import (
    ApprovalWait,
    CallbackWait,
    ClientWait,
    DataPart,
    Message,
    SourcePart,
    TextPart,
    TimeWait,
    ToolCallPart,
    ToolResult,
)
from sayso.protocols.vercel import from_chat_messages
from sayso.threads.guests import shown_step
from tests.protocols.reader import Reader, seen

WAITS = {"client": ClientWait, "job": CallbackWait, "sleep": TimeWait}


def scripts(work):
    """Steps of calls. A call has a verdict if it is gated, and its work may be a script."""
    calls = st.tuples(st.sampled_from([None, None, True, False]), work)
    return st.lists(st.lists(calls, min_size=1, max_size=2), min_size=1, max_size=2)


trees = scripts(st.recursive(st.sampled_from(["free", "emits", *WAITS]), scripts, max_leaves=4))


class Run:
    """Carries a script out. Calls side by side take turns, in an order that `random` picks."""

    def __init__(self, script, random):
        self.history = History()
        #: What each wait is to be settled with, by its id, and the ids that have been answered.
        self.verdicts, self.answered = {}, set()
        self._random, self._numbers = random, count()
        self._life = self._agent(script, None)

    def to_a_pause(self):
        """The saved steps after each change."""
        while change := next(self._life, None):
            change.apply(self.history)
            yield self.history.messages

    def shown(self, steps, to_a_guest):
        """A thread shows an answer from when it is stored, which is before a run takes it in."""

        def decided(part):
            if part.type != "hook" or part.hook_id not in self.answered:
                return part
            settled = {"status": "resolved", "resolution": self.verdicts[part.hook_id]}
            return part.model_copy(update=settled)

        steps = [step.with_parts([decided(part) for part in step.parts]) for step in steps]
        return [shown_step(step, None) for step in steps] if to_a_guest else steps

    def _agent(self, script, parent):
        """Each of these generators yields its changes, and None while it can only wait."""
        for calls in [*script, []]:
            id = f"step{next(self._numbers)}"
            parts = [ToolCallPart(id=f"{id}-{n}", name="t", args={}) for n in range(len(calls))]
            about = {"id": id, "role": "assistant", "reply_id": "r", "parent_call_id": parent}
            yield changes.MessageAdded(message=Message(parts=(TextPart(text=id), *parts), **about))
            yield from self._together(
                [self._call(id, part.id, *call) for part, call in zip(parts, calls, strict=True)]
            )

    def _together(self, lives):
        while lives:
            for life in self._random.sample(lives, len(lives)):
                change = next(life, "over")
                if change:
                    break
            if change == "over":
                lives.remove(life)
            else:
                yield change

    def _call(self, step, id, verdict, work):
        is_gated = verdict is not None and work != "client"
        if is_gated:
            yield from self._wait(ApprovalWait, step, id, {"granted": verdict}, input={})
        if is_denied := is_gated and not verdict:
            work = None
        elif work != "client":
            yield changes.CallStarted(call_id=id, at=1)
        if isinstance(work, list):
            yield from self._agent(work, id)
        elif work in WAITS:
            gate = {"input": {}} if work == "client" else {}
            yield from self._wait(WAITS[work], step, id, {"status": "ok"}, **gate)
        elif work == "emits":
            yield changes.PartAdded(message_id=step, part=SourcePart(source_id=id, title="Guide"))
            yield changes.PartAdded(message_id=step, part=DataPart(name="row", data=id))
        result = ToolResult(status="denied" if is_denied else "ok", output="Done.")
        yield changes.CallEnded(call_id=id, result=result)

    def _wait(self, kind, step, call, resolution, **fields):
        id = f"wait{next(self._numbers)}"
        self.verdicts[id] = resolution
        wait = kind(hook_id=id, label="t", asked_at=0, tool_call_id=call, **fields)
        yield changes.PartAdded(message_id=step, part=wait)
        while id not in self.answered:
            yield None
        yield changes.WaitSettled(hook_id=id, resolution=resolution)


def answer(reader, wait, resolution):
    [part] = [part for part in reader.parts if part.get("toolCallId") == wait.tool_call_id]
    if wait.kind == "client":
        assert part["state"] == "input-available"
        part.update(state="output-available", output="Done.")
    else:
        assert (part["state"], part["approval"]) == ("approval-requested", {"id": wait.hook_id})
        part.update(state="approval-responded")
        part["approval"]["approved"] = resolution["granted"]


def in_any_order(parts, calls, guest):
    """For a guest, who can't see that a call is open, its step may go on after an empty one."""
    steps = [sorted(map(_comparable, step)) for step in seen(parts, calls)]
    return sorted(chain(*steps)) if guest else steps


def _comparable(part):
    """A reload holds back a denial that a tab may have been given while a job ran."""
    text = str(sorted(part.items()) if isinstance(part, dict) else part)
    return text.replace("approval-responded", "output-denied")


@settings(max_examples=150)
@given(trees, st.booleans(), st.randoms(use_true_random=True))
def test_a_reader_holds_the_history_at_each_pause_and_sends_only_its_answers(tree, guest, random):
    run, reader, was_away = Run(tree, random), Reader(), False

    while True:
        moments = [(run.shown(steps, guest), {}) for steps in run.to_a_pause()]
        at = random.randrange(len(moments))
        if was_cut := random.random() < 0.5:
            reader.read(moments[random.randint(0, at) : at + 1], limit=random.randint(0, 20))
        reader.read([*moments[at:-1][:: random.randint(1, 3)], moments[-1]])
        [stored] = from_chat_messages(moments[-1][0])
        calls = {call.id for step in run.history.all for call in step.calls}
        assert in_any_order(reader.parts, calls, guest) == in_any_order(
            stored["parts"], calls, guest
        )
        assert not reader.would_send

        waits = list(run.history.pending.values())
        if not waits:
            break
        asked = [wait for wait in waits if not wait.needs_others]
        if was_away or was_cut or random.random() < 0.2:
            reader.parts = stored["parts"]
        for wait in asked:
            answer(reader, wait, run.verdicts[wait.hook_id])
        assert reader.would_send or not asked
        was_away = was_away or not asked
        run.answered.update(wait.hook_id for wait in asked or [random.choice(waits)])
