"""What an approver reads is what runs, also where JavaScript would misread it."""

import json

import pytest

import sayso as ai
from sayso.events import DataEvent
from tests.support.desk import ok

BIG = 2**63 - 1


def as_javascript_reads(text):
    """Fails where `JSON.parse` would round, or the AI SDK's parser would throw."""

    def integer(digits):
        assert abs(int(digits)) < 2**53, digits
        return int(digits)

    def safe(pairs):
        assert "__proto__" not in pairs
        assert not (
            isinstance(pairs.get("constructor"), dict) and "prototype" in pairs["constructor"]
        )
        return pairs

    return json.loads(text, parse_int=integer, object_hook=safe)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"id": BIG}, {"id": str(BIG)}),
        ({"ids": [-BIG, 2**53 - 1, 2**53]}, {"ids": [str(-BIG), 2**53 - 1, str(2**53)]}),
        ({"id": 10**30}, {"id": str(10**30)}),
        ({"__proto__": 1, "__proto___": 2}, {"__proto____": 1, "__proto___": 2}),
        ({"a": [{"constructor": {"prototype": 1}}]}, {"a": [{"constructor_": {"prototype": 1}}]}),
        ({"constructor": "Ada"}, {"constructor": "Ada"}),
    ],
)
async def test_use_chat_can_read_every_part_and_the_tool_gets_the_real_value(desk, value, shown):
    got = []

    @desk.tool(require_approval=ai.Approval(details=value, remember=ai.Remember()))
    async def update(fields: dict, ctx: ai.ToolContext):
        got.append(fields)
        ctx.emit(DataEvent(data_type="row", data=fields))
        return fields

    chat = await desk.paused(f"update(fields={value})")
    streamed = [*chat.chunks]
    assert chat.calls[0]["input"] == {"fields": shown}
    inbox = ok(await chat.http.get("/api/approvals"))["approvals"]
    assert (inbox[0]["input"], inbox[0]["details"]) == ({"fields": value}, value)

    streamed += (await chat.decide(True)).chunks
    assert (got, chat.calls[0]["output"]) == ([value], shown)
    streamed += (await chat.say(f"update(fields={value})")).chunks
    ok(await desk.vote(chat.approval_ids[0], granted=True, remember=True))
    as_javascript_reads(json.dumps([streamed, await chat.history()]))


async def test_an_edit_and_v1_keep_a_64_bit_id(desk):
    @desk.tool(require_approval=True)
    async def close(account: int, note: str = ""):
        desk.paid.append(account)

    asked = {"messages": [{"role": "user", "content": f"close(account={BIG})"}]}
    answer = ok(await desk.http().post("/v1/chat/completions", json=asked))
    [call] = answer["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"])["input"]["account"] == BIG
    ok(await desk.vote(call["id"], "rev:reviewer", granted=True, input={"account": BIG - 1}))
    assert desk.paid == [BIG - 1]
