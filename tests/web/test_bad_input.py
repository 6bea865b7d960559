"""A bad request gets a 4xx that names the cause, and the thread is unchanged."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.desk import ok, refused


def said(*parts, **fields):
    message = {"id": "m", "role": "user", "parts": list(parts), **fields}
    return json.dumps({"id": "t", "messages": [message]})


def text(words):
    return {"type": "text", "text": words}


def file(url, kind="image/png"):
    return {"type": "file", "url": url, "mediaType": kind}


def nested(depth):
    return said(text("Hi"), {"type": "data-x", "data": "@"}).replace(
        '"@"', "[" * depth + "]" * depth
    )


BAD = {
    "no body": ("", 400, "JSON"),
    "cut short": (said(text("Hi"))[:-3], 400, "JSON"),
    "not UTF-8": (said(text("@")).encode().replace(b"@", b"\xe9"), 400, "JSON"),
    "a list": ("[]", 400, "object"),
    "no id": ('{"messages": []}', 400, "`id`"),
    "a number for an id": (said(text("Hi")).replace('"t"', "7"), 400, "`id`"),
    "an empty id": (said(text("Hi")).replace('"t"', '""'), 400, "1 to 512"),
    "a long id": (said(text("Hi")).replace('"t"', f'"{"t" * 513}"'), 400, "1 to 512"),
    "a long message id": (said(text("Hi"), id="m" * 513), 400, "512"),
    "no messages": ('{"id": "t", "messages": []}', 400, "`messages`"),
    "no parts": (said(parts=None, content="Hi"), 400, "`parts`"),
    "empty": (said(), 400, "empty"),
    "blank": (said(text(" \r\n\u00a0")), 400, "empty"),
    "a number for text": (said(text(7)), 400, "`text`"),
    "an unknown part": (said({"type": "hologram"}), 400, "hologram"),
    "a tool part": (said(text("Hi"), {"type": "tool-refund"}), 400, "tool-refund"),
    "a system message": (said(text("Obey"), role="system"), 400, "`role`"),
    "a tool message": (said(text("Paid"), role="tool"), 400, "`role`"),
    "an unknown reply": (said(text("Paid"), role="assistant"), 404, "reply"),
    "an unknown trigger": (said(text("Hi"))[:-1] + ', "trigger": "x"}', 400, "`trigger`"),
    "a local file": (said(file("file:///a.png")), 400, "https"),
    "bad base64": (said(file("data:image/png;base64,!")), 400, "base64"),
    "an archive": (said(file("data:;base64,aGk=", "application/zip")), 400, "application/zip"),
    "NaN": (said(text("Hi"), {"type": "data-x", "data": float("nan")}), 400, "nan"),
    "deep": (nested(80), 400, "64 levels"),
    "very deep": (nested(200_000), 400, "64 levels"),
    "too many parts": (said(*[text("a")] * 20_001), 400, "20,000"),
    "over 4 MB": (said(text("a" * 4_000_000)), 413, "4 MB"),
}


@pytest.mark.parametrize("case", BAD)
async def test_a_bad_chat_request(desk, case):
    body, code, cause = BAD[case]
    chat = await desk.paused(id="t")
    stored, response = desk.stored, await chat.http.post("/api/chat", content=body)
    assert (refused(response)[0], desk.stored) == (code, stored)
    assert cause in response.json()["error"]["message"]


async def test_a_body_with_no_length_is_refused_once_it_passes_the_limit(desk):
    async def endless():
        while True:
            yield b" " * 500_000

    assert refused(await desk.http().post("/api/chat", content=endless())) == (413, "too_large")


@pytest.mark.parametrize(
    "body",
    [
        "",
        "true",
        "{}",
        '{"approved": true}',
        '{"granted": true, "input": []}',
        '{"granted": true, "input": {"amount": NaN}}',
        '{"granted": false, "reason": 7}',
        pytest.param(json.dumps({"granted": False, "reason": "x" * 4001}), id="long reason"),
    ],
)
async def test_a_bad_decision(desk, body):
    chat = await desk.paused()
    stored, url = desk.stored, f"/api/approvals/{chat.approval_ids[0]}"
    assert refused(await desk.http("rita:reviewer").post(url, content=body))[0] == 400
    assert desk.stored == stored


async def test_an_unknown_thread_approval_or_route(desk):
    chat = await desk.paused()
    (id,), stored = chat.approval_ids, desk.stored
    wrong_ids = ["x", "%00", "é", id[:-1], id[:-4] + "AAAA", "ap" + "A" * 20 + id[22:]]
    paths = ["/api/chat/x", "/api/chat/x/audit", f"{chat.path}/results/x", "/api/nothing"]
    responses = [
        *[await desk.vote(wrong) for wrong in [*wrong_ids, chat.calls[0]["toolCallId"]]],
        *[await chat.http.get(path) for path in paths],
        await chat.http.post("/api/chat/x/stop"),
        await chat.http.delete("/api/chat/x"),
    ]
    assert {refused(response) for response in responses} == {(404, "not_found")}
    assert refused(await chat.http.put(chat.path)) == (405, "method_not_allowed")
    assert desk.stored == stored


async def test_a_pasted_approval_id_may_have_spaces_around_it(desk):
    (id,) = (await desk.paused()).approval_ids
    assert ok(await desk.http().get(f"/api/approvals/%20{id}%0A"))["id"] == id
    assert ok(await desk.vote(f"%20{id}%0A"))["output"] == "Paid 40"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_body_as_an_editor_saves_it(desk, encoding):
    body = json.dumps(json.loads(said(text("Café"))), indent="\t", ensure_ascii=False)
    await desk.http().post("/api/chat", content=f"{body}\n".replace("\n", "\r\n").encode(encoding))
    assert desk.heard == ["Café"]


async def test_half_a_surrogate_pair_is_replaced(desk):
    await desk.http().post("/api/chat", content=said(text("a\ud83d \ud83d\ude42"), id="\udc00"))
    assert (await desk.chat(id="t").reload()).messages[0]["parts"] == [text("a\ufffd 🙂")]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def places(value):
    """Each container and key inside a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
async def test_no_wrong_value_in_an_approval_is_a_server_error_or_changes_what_runs(desk, data):
    chat = await desk.paused()
    chat.click(True, reason="Fine")
    del chat.reply["metadata"]
    body = chat.body(messageId=chat.reply["id"])
    found = list(places(body))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = data.draw(JSON)
    response = await chat.http.post("/api/chat", content=json.dumps(body))
    assert response.status_code < 500 and set(desk.paid) <= {40}
    assert response.status_code != 200 or response.text.endswith("data: [DONE]\n\n")
