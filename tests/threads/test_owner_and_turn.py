"""A turn is its owner's own: nothing of whoever resumes it gets in, and one request is one turn."""

from contextvars import ContextVar

import pytest

import sayso as ai
from tests.support.chat import by_header
from tests.support.desk import REFUND, ok

token = ContextVar("token", default=None)


@pytest.mark.parametrize("way", ["one", "many", "edit", "code", "wake-up"])
async def test_an_approvers_context_variables_reach_none_of_the_owners_code(desk, way):
    seen = []

    def note(*_):
        seen.append(token.get())
        return ai.Approval(role="finance")

    async def authenticate(request):
        token.set(request.headers["authorization"])
        return by_header(request)

    desk.tools.clear()

    @desk.tool(require_approval=note)
    def refund(amount: float):
        desk.paid.append(note() and amount)

    def agent(tools):
        return ai.Agent(lambda ctx: note() and tools(ctx), lambda ctx: note() and "Be brief.")

    app = desk.start(agent, authenticate=authenticate)
    [id] = (await desk.paused(app=app)).approval_ids
    if way == "many":
        body = {"decisions": [{"id": id, "granted": True}]}
        ok(await desk.http("mia:finance", app).post("/api/approvals", json=body))
    elif way in ("one", "edit"):
        edit = {"input": {"amount": 4}} if way == "edit" else {}
        ok(await desk.vote(id, "mia:finance", app, granted=True, **edit))
    else:
        token.set("mia's")
        mia = ai.Principal("mia", ["finance"])
        await app.threads.decide(mia, id, granted=True, drive=way == "code")
        await desk.wake(app)
    assert (len(desk.paid), set(seen)) == (1, {None})


@pytest.mark.parametrize("edited", [0, 2])
async def test_editing_a_message_that_came_through_v1_is_one_turn(desk, edited):
    desk.rule = False
    said = [("user", "Hello"), ("assistant", "Hi"), ("user", "Thanks")]
    messages = [{"role": role, "content": content} for role, content in said]
    body = {"messages": messages, "metadata": {"conversation_id": "1"}}
    ok(await desk.http().post("/v1/chat/completions", json=body))
    chat = await desk.chat(id="1").reload()
    del chat.messages[edited + 1 :]
    chat.messages[-1]["parts"] = [{"type": "text", "text": REFUND}]
    for _ in range(2):
        assert (await desk.http().post("/api/chat", json=chat.body())).is_success
    assert desk.paid == [40]
    assert len((await chat.reload()).messages) == edited + 2


async def test_end_users_behind_one_key_never_get_each_others_approval(desk):
    async def ask():
        body = {"messages": [{"role": "user", "content": REFUND}]}
        answer = ok(await desk.http().post("/v1/chat/completions", json=body))
        return answer["choices"][0]["message"]["tool_calls"][0]["id"]

    first, second = await ask(), await ask()
    yes = {"role": "tool", "tool_call_id": second, "content": "true"}
    ok(await desk.http().post("/v1/chat/completions", json={"messages": [yes]}))
    assert (desk.paid, await desk.inbox("ann")) == ([40], [first])
