"""The next model takes a step when one is down, and what a broken step wrote is marked."""

import pytest

import sayso as ai
from tests.providers.asking import turn
from tests.support.chat import Chat, chunks_of, client, make_app
from tests.support.desk import ok
from tests.support.model_server import ModelServer, Reply, calls, chunk, fails, says

CUT = Reply([chunk(content="The total is 4"), 0.05], cut=True)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent(paid):
    @ai.tool(require_approval=True)
    async def refund(amount: float):
        paid.append(amount)

    return ai.Agent([refund])


def models(*servers):
    return [
        server.model(f"openai-compatible:{name}")
        for server, name in zip(servers, "ab", strict=False)
    ]


@pytest.mark.parametrize(
    "outage",
    [
        fails(503),
        fails(529, "Overloaded"),
        fails(429, headers={"retry-after": "20"}),
        fails(429, "You exceeded your current quota.", code="insufficient_quota"),
        fails(400, "Your credit balance is too low."),
        Reply(status=0, cut=True),
    ],
)
async def test_the_next_model_takes_the_step_at_once(agent, outage):
    with ModelServer(outage) as a, ModelServer(calls(("nothing", {})), says("Hi")) as b:
        run = await turn(agent, models(a, b), [ai.user_message("Hello")])
    assert [step.model for step in run.messages[1:]] == ["openai-compatible:b"] * 2
    assert (run.text, len(a.requests)) == ("Hi", 1)


@pytest.mark.parametrize(
    "refusal", [fails(401), fails(404), fails(400, "It was filtered.", code="content_filter")]
)
async def test_a_refusal_is_not_taken_to_the_next_model(agent, refusal):
    with ModelServer(refusal) as a, ModelServer(says("Hi")) as b:
        chat = await Chat(client(make_app(agent, models(a, b)))).say("Hello")
    assert (bool(chat.error), b.requests) == (True, [])


async def test_a_payment_is_told_to_the_next_model_and_the_first_is_asked_again_later(agent, paid):
    first = [calls(("refund", {"amount": 40})), fails(503), says("Back.")]
    with ModelServer(*first) as a, ModelServer(says("Paid.")) as b:
        chat = Chat(client(make_app(agent, models(a, b)), "ann:admin"))
        assert ((await (await chat.say("Refund")).decide(True)).text, paid) == ("Paid.", [40])
        assert (await chat.say("Thanks")).text == "Back."
    assert b.requests[0].json["messages"][-1]["role"] == "tool"
    usage = ok(await chat.http.get("/api/usage"))["usage"]
    assert [(row["model"][-1], row["output_tokens"]) for row in usage] == [("a", 10), ("b", 5)]


async def test_with_every_model_down_a_retry_goes_on(agent):
    spent = fails(402)
    with ModelServer(fails(503), says("Hi")) as a, ModelServer(spent) as b:
        chat = Chat(client(make_app(agent, models(a, b))))
        assert (await chat.say("Hello")).error
        chat.messages.pop()
        assert (await chat.send()).text == "Hi"


async def test_the_setting_lists_models(agent, monkeypatch):
    with ModelServer(fails(503), says("Hi")) as server:
        listed = {"SAYSO_MODEL": " openai-compatible:a , OpenAI-compatible:b,"}
        for name, value in (server.env | listed).items():
            monkeypatch.setenv(name, value)
        assert (await Chat(client(make_app(agent, None))).say("Hello")).text == "Hi"
    assert [request.json["model"] for request in server.requests] == ["a", "b"]


def is_marked(parts):
    """Something stands between the fragment and the answer, or the fragment is gone."""
    shown = [part.get("text") or part["type"] for part in parts if part["type"] != "step-start"]
    return shown[-1] == "The total is 42." and shown[-2:-1] != ["The total is 4"]


@pytest.mark.parametrize("by", ["a retry", "the next model"])
async def test_a_fragment_never_reads_as_part_of_the_answer(agent, by):
    with ModelServer(CUT, says("The total is 42.")) as server:
        listed = models(server) if by == "a retry" else models(server, server)
        chat = await Chat(client(make_app(agent, listed))).say("Total?")
        if by == "a retry":
            assert chat.error
            await chat.send()
        assert is_marked(chat.reply["parts"]), chat.reply
        assert is_marked((await chat.reload()).reply["parts"]), chat.reply
        await chat.say("Thanks")
    assert [m["content"] for m in server.requests[-1].json["messages"]][1] == "The total is 42."


@pytest.mark.parametrize("stream", [False, True])
async def test_nor_does_it_on_v1(agent, stream):
    with ModelServer(CUT, says("The total is 42.")) as server:
        body = {"messages": [{"role": "user", "content": "Total?"}], "stream": stream}
        http = client(make_app(agent, models(server, server)))
        response = await http.post("/v1/chat/completions", json=body)
    if stream:
        text = "".join(c["choices"][0]["delta"].get("content", "") for c in chunks_of(response))
    else:
        text = ok(response)["choices"][0]["message"]["content"]
    fragment, whole, _ = text.rpartition("The total is 42.")
    assert whole and not fragment.strip().endswith("The total is 4"), text
