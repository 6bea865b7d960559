"""Wherever a reader was cut off, what it holds and then the rest make the history."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.conversation import changes
from sayso.conversation.draft import Draft
from sayso.conversation.history import History
from sayso.messages import ApprovalWait, DataPart, QuestionWait, SourcePart, ToolResult
from sayso.protocols.vercel import from_chat_messages
from tests.protocols.reader import Reader, seen

# Few words, so that one step often begins as another does.
words = st.tuples(st.sampled_from(["text", "reasoning"]), st.sampled_from(["a", "b", "ab", "é"]))
calls = st.tuples(st.just("call"), st.sampled_from(["free", "granted", "denied", "emits", "asks"]))
steps = st.tuples(st.lists(words | calls, min_size=1, max_size=5), st.booleans())
replies = st.lists(steps, min_size=1, max_size=4)


def moments(reply):
    """The saved steps and the drafts, at each moment of writing a reply."""
    saved, drafts = [], {}
    for blocks, breaks_off in reply:
        draft = Draft()
        for kind, value in blocks:
            if kind == "call":
                draft.arguments(draft.call(value), "{}")
            else:
                getattr(draft, kind)(value)
            drafts = {**drafts, draft.id: _as_it_is(draft)}
            yield saved, drafts
        draft.finish_reason = "stop"
        step = draft.remains("m", "interrupted") if breaks_off else draft.message("m")
        if step:
            added = changes.MessageAdded(message=step.model_copy(update={"reply_id": "r"}))
            for change in (added, *(c for call in step.calls for c in _life_of(call, step.id))):
                change.apply(history := History(saved))
                saved = history.all
                yield saved, drafts


def _as_it_is(draft):
    twin = Draft()
    twin.id, twin.events = draft.id, list(draft.events)
    return twin


def _life_of(call, step_id):
    def add(part):
        return changes.PartAdded(message_id=step_id, part=part)

    hook = {"hook_id": f"ap{call.id}", "label": call.name, "asked_at": 0, "tool_call_id": call.id}
    if call.name in ("granted", "denied"):
        yield add(ApprovalWait(input={"n": 1}, **hook))
        verdict = {"granted": call.name == "granted"}
        yield changes.WaitSettled(hook_id=hook["hook_id"], resolution=verdict)
    if call.name != "denied":
        yield changes.CallStarted(call_id=call.id, at=1)
    if call.name == "emits":
        yield add(DataPart(name="progress", id="shared", data=0))
        yield add(SourcePart(source_id=call.id, title="Guide"))
        yield add(DataPart(name="progress", id="shared", data=1))
        yield add(DataPart(name="row", data=1))
    if call.name == "asks":
        yield add(QuestionWait(**hook))
        yield changes.WaitSettled(hook_id=hook["hook_id"], resolution="teal")
    status = "denied" if call.name == "denied" else "ok"
    yield changes.CallEnded(call_id=call.id, result=ToolResult(status=status, output="x"))


@settings(max_examples=400)
@given(replies, st.data())
def test_a_readers_place_and_the_rest_make_the_history(reply, data):
    timeline, reader = list(moments(reply)), Reader()
    places = st.integers(0, len(timeline) - 1)
    final, at = timeline[-1][0], 0
    for until in sorted(data.draw(st.lists(places, max_size=3), label="cuts")):
        at = data.draw(st.integers(at, until), label="rejoins at")
        reader.read(
            _view(timeline[at : until + 1], data), data.draw(st.integers(0, 30), label="reads")
        )
        at = until
    reader.read(
        _view(timeline[data.draw(st.integers(at, len(timeline) - 1), label="last") :], data)
    )
    stored = {call.id for step in final for call in step.calls}
    history = [part for message in from_chat_messages(final) for part in message["parts"]]
    assert seen(reader.parts, stored) == seen(history, stored)


def _view(timeline, data):
    """A reader misses moments, and sees no drafts when another instance has the turn."""
    stride, is_near = (
        data.draw(st.integers(1, 4), label="stride"),
        data.draw(st.booleans(), label="near"),
    )
    moments = [*timeline[:-1:stride], timeline[-1]]
    return [(saved, drafts if is_near else {}) for saved, drafts in moments]


def test_a_block_cut_before_its_first_word_stands_for_no_step():
    timeline = list(moments([([("text", "a")], False), ([("call", "free")], False)]))
    reader, (final, _) = Reader(), timeline[-1]
    reader.read(timeline[:1], limit=2)
    reader.read(timeline[-1:])
    stored = {final[-1].calls[0].id}
    assert seen(reader.parts, stored) == seen(from_chat_messages(final)[0]["parts"], stored)


def test_a_call_shown_as_cut_off_is_put_right_if_it_ran():
    timeline, reader = list(moments([([("call", "free")], False)])), Reader()
    reader.read(timeline[:1], resumes=True)
    assert reader.parts[1]["state"] == "output-error"
    reader.read(timeline[-1:])
    assert (reader.parts[1]["state"], reader.parts[1]["output"]) == ("output-available", "x")
