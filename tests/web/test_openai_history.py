"""/v1 follows the history that a client posts."""

import pytest

import sayso as ai
from tests.support.caller import ids, refusal, tool

pytestmark = pytest.mark.timeout(60)

NAMED = {"metadata": {"conversation_id": "t"}}
ANSWER = {"role": "assistant", "content": "Fine."}
UNREADABLE = [
    {"type": "image_url", "image_url": {"url": "data:image/heic;base64,AAAA"}},
    {"type": "image_url", "image_url": {"url": "http://a.example/b.png"}},
    {"type": "image_url", "image_url": {"url": "/uploads/b.png"}},
    {"type": "file", "file": {"file_id": "f"}},
    {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
]


def answered(*prompts):
    return [message for prompt in prompts for message in (prompt, ANSWER)]


async def chat(ann, *prompts):
    for n, prompt in enumerate(prompts):
        await ann.ask(*answered(*prompts[:n]), prompt, **NAMED)


async def prompts_sent(ann, *history):
    return [text for role, text, *_ in await ann.sent(*history, **NAMED) if role == "user"][:-1]


@pytest.mark.parametrize(
    ("stored", "posted", "seen"),
    [
        pytest.param("a b c", "a b c", "a b c", id="unchanged"),
        pytest.param("a b c", "a b", "a b", id="the last is edited"),
        pytest.param("a b c", "a", "a", id="an earlier one is edited"),
        pytest.param("a b c", "a B c", "a B c", id="one is rewritten in place"),
        pytest.param("a b c", "A b c", "A b c", id="the first is rewritten in place"),
        pytest.param("a b c", "a c", "a c", id="one is deleted"),
        pytest.param("a b", "a b c", "a b c", id="one was said elsewhere"),
        pytest.param("a c", "a b c", "a c", id="one was refused"),
        pytest.param("a b c", "", "a b c", id="no history"),
        pytest.param("a b c", "b c", "a b c", id="the newest alone"),
        pytest.param("a b c", "b", "a b", id="an edit among the newest"),
        pytest.param("a b c d", "summary c d", "a b c d", id="a summary"),
        pytest.param("yes no yes", "yes", "yes no yes", id="the newest, said before"),
        pytest.param("yes " * 20, "yes " * 10, "yes " * 20, id="the newest, all alike"),
        pytest.param("a yes yes yes", "a yes", "a yes", id="an edit among the alike"),
    ],
)
async def test_the_model_sees_the_history_as_the_client_has_it(ann, stored, posted, seen):
    await chat(ann, *stored.split())
    assert await prompts_sent(ann, *answered(*posted.split())) == seen.split()


async def test_white_space_and_size_hide_no_match(ann):
    long = "x" * 70_000
    await chat(ann, "a", long, "c")
    assert await prompts_sent(ann, *answered(" a\r\n", long)) == ["a", long]


async def test_regenerating_takes_the_place_of_the_last_turn(ann):
    await chat(ann, "a")
    for _ in range(3):
        await ann.ask(*answered("a"), "Two ", "parts", **NAMED)
    assert await prompts_sent(ann) == ["a", "Two parts"]


async def test_an_edit_is_run_once_however_often_it_is_retried(ann):
    await chat(ann, "a", "look:1")
    for retries in (0, 1, 2):
        await ann.ask(*answered("a"), "look:2", retries=retries, **NAMED)
    assert ann.ran == ["look:1", "look:2"]


async def test_an_edit_hides_no_payment_and_withdraws_its_own_waits_alone(ann):
    kept = await ann.ask("wire:1")
    paid = await ann.ask("wire:1", kept, "pay:2 | wire:3")
    await ann.ask(tool(ids(paid)[0]))
    sent = await ann.sent("wire:1", kept)
    assert "pay 2 done" in str(sent) and "pay:2 | wire:3" not in str(sent)
    assert [wait["id"] for wait in (await ann.thread())["waits"]] == ids(kept)


async def test_a_turn_that_the_client_still_shows_keeps_its_job(ann):
    await chat(ann, "a", "With some context: b", "job:1")
    history = answered("a", "b", "job:1")
    await ann.ask(*history, "c", **NAMED)
    await ann.finish(1)
    assert (await ann.ask(*history, *answered("c"), "d", **NAMED))["content"] == "Report. \n\nd "


async def test_what_was_said_on_the_page_is_never_cut(ann):
    await chat(ann, "a", "b")
    await ann.app.threads.send(ai.Principal(ann.name), "t", "On the page")
    assert await prompts_sent(ann, *answered("a")) == ["a", "b", "On the page"]


@pytest.mark.parametrize("named", [{}, NAMED], ids=["new", "stored"])
@pytest.mark.parametrize("between", [[], [ANSWER]], ids=["unanswered", "answered"])
@pytest.mark.parametrize("file", UNREADABLE, ids=range(len(UNREADABLE)))
async def test_an_attachment_that_was_refused_blocks_nothing(ann, file, between, named):
    await ann.ask("a", **named)
    history = [*answered("a"), {"role": "user", "content": [{"type": "text", "text": "See"}, file]}]
    assert refusal(await ann.post(*history, **named))[0] == 400
    answer = await ann.ask(*history, *between, "Hi", **named)
    assert answer["notices"][0].startswith("An earlier attachment was left out.")
    sent = await ann.sent(*history, *between, "Hi", answer, **named)
    said = "".join(text for role, text, *_ in sent if role == "user")
    assert said.count("See[An attachment was left out") == 1


async def test_an_old_attachment_blocks_no_decision(ann):
    history = [{"role": "user", "content": UNREADABLE[:1]}, ANSWER, "pay:1"]
    asked = await ann.ask(*history)
    thinking = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}]}
    await ann.ask(*history, thinking, asked, tool(ids(asked)[0]))
    assert ann.ran == ["pay:1"]
