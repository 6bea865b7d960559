"""A typed answer is read as models write it, and one that doesn't fit is asked for again."""

import pytest
from pydantic import BaseModel, RootModel

import sayso as ai
from tests.support.chat import Chat, client, make_app

ANN = ai.Principal("ann")
JSON = '{"amount": 40, "why": "It said ```{}``` twice"}'
PLAIN = '{"amount": 40, "why": "Broken"}'


class Verdict(BaseModel):
    amount: int
    why: str


def judge(*answers, output=Verdict):
    model = ai.testing.ScriptedModel(answers)
    return make_app(ai.Agent(output=output), model), model


@pytest.mark.parametrize(
    "answer",
    [
        JSON,
        f"\n {PLAIN}\n",
        f"```\n{PLAIN}\n```",
        f"```JSON\r\n{PLAIN}\r\n```\r\n",
        f"``` json\n{PLAIN}\n```",
        f"```json\n{JSON}\n```",
        f"```json\n{PLAIN}",
        f'Not this:\n```json\n{{"amount": 1}}\n```\nbut this:\n\n```json\n{PLAIN}\n```\nBye!',
    ],
)
async def test_it_is_read_the_first_time(answer):
    app, _ = judge(answer)
    reply = await app.threads.send(ANN, "1", "Judge")
    assert (reply.error, reply.output.amount) == (None, 40)


async def test_a_list_in_a_fence():
    app, _ = judge("```json\n[1, 2]\n```", output=RootModel[list[int]])
    reply = await app.threads.send(ANN, "1", "Judge")
    assert (reply.error, reply.output.root) == (None, [1, 2])


@pytest.mark.parametrize("wrong", ['{"amount": "lots", "why": ""}', "Forty.", "", PLAIN[:-9]])
async def test_a_wrong_one_goes_back_with_the_reason(wrong):
    app, model = judge(wrong, PLAIN)
    reply = await app.threads.send(ANN, "1", "Judge")
    assert (reply.text, reply.output) == (PLAIN, Verdict(amount=40, why="Broken"))
    assert "doesn't fit Verdict" in model.requests[-1].messages[-1].text


async def test_the_tries_are_bounded_and_the_next_message_has_its_own():
    app, model = judge(*["No."] * 4, PLAIN)
    for _ in range(2):
        reply = await app.threads.send(ANN, "1", "Judge", message_id="m1")
        assert (reply.error.code, reply.output, len(model.requests)) == ("invalid_output", None, 3)
    assert (await app.threads.send(ANN, "1", "Try again")).output.amount == 40


async def test_v1_gives_the_answer_that_fits_and_no_other():
    app, _ = judge("Forty.", PLAIN)
    body = {"messages": [{"role": "user", "content": "Judge"}]}
    answer = (await client(app).post("/v1/chat/completions", json=body)).json()
    assert answer["choices"][0]["message"]["content"] == PLAIN


async def test_a_reader_is_told_that_the_first_answer_was_wrong():
    app, _ = judge("Forty.", PLAIN)
    chat = await (await Chat(client(app)).say("Judge")).reload()
    kinds = [part["type"] for part in chat.reply["parts"] if part["type"] != "step-start"]
    assert kinds == ["text", "data-notice", "text"]
