"""The request parsers: what they take, what they refuse, and that nothing else happens."""

import asyncio
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.errors import BadRequestError
from sayso.messages import Message
from sayso.protocols import openai, vercel
from tests.support import puppet
from tests.support.chat import client

PNG = "data:image/png;base64,aGk="
FILE = {"type": "file", "mediaType": "image/png", "filename": "a.png", "url": PNG}
USER = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "look:1"}, FILE]}
CALL = {"type": "tool-pay", "toolCallId": "c", "input": {"n": 1}}
REPLY = {
    "id": "r",
    "role": "assistant",
    "parts": [
        {"type": "step-start"},
        {"type": "text", "text": "Sure"},
        {**CALL, "state": "approval-responded", "approval": {"id": "a", "approved": True}},
        {**CALL, "state": "output-error", "errorText": "No"},
        {**CALL, "state": "output-available", "output": {"a": [1]}},
        {**CALL, "state": "output-available", "output": vercel.WAITING},
        {"type": "data-row", "data": 1},
        {"type": "data-agent", "id": "s", "data": {"agent": "clerk", "calls": []}},
        {"type": "source-url", "sourceId": "s", "url": "https://a.example"},
    ],
}
CONTENT = [
    {"type": "text", "text": "look:1"},
    {"type": "image_url", "image_url": {"url": PNG}},
    {"type": "file", "file": {"file_data": "aGk=", "filename": "a.pdf"}},
]
ASKED = {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "type": "function"}]}
WAITS = {"role": "assistant", "content": "[Reference: a]", "waiting_for": ["a"]}
ANSWER = {"role": "tool", "tool_call_id": "a", "content": '{"approved": true}'}
OPTIONS = {
    "stream": False,
    "stream_options": {"include_usage": True},
    "metadata": {"conversation_id": "t"},
    "tools": [{"type": "function", "function": {"name": "locate"}}],
    "n": 1,
}
VERCEL_BODIES = [
    {"id": "t", "message": {**USER, "parts": [*USER["parts"], {"type": "data-x", "data": 1}]}},
    {"id": "t", "messages": [USER, REPLY], "trigger": "submit-message", "messageId": "r"},
    {"id": "t", "messages": [USER], "trigger": "regenerate-message", "messageId": "r"},
]
OPENAI_BODIES = [
    {"messages": [{"role": "system", "content": "x"}, {"role": "user", "content": CONTENT}]},
    {"messages": [{"role": "user", "content": "pay:1"}, ASKED, ANSWER], **OPTIONS},
    {"messages": [ASKED, ANSWER, {"role": "user", "content": "Hi"}], **OPTIONS},
    {"messages": [{"role": "user", "content": CONTENT}, WAITS, {"role": "user", "content": "Hi"}]},
]

names = st.sampled_from(
    [*("user", "assistant", "tool", "text", "file", "image_url", "data-", "tool-", "refusal"), ""]
)
texts = names | st.text(st.characters() | st.sampled_from("\ud800\udc00\0,:"), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def damaged(draw, bodies):
    """A good body, with a few of its values replaced, removed or given a neighbour."""
    body = json.loads(json.dumps(draw(st.sampled_from(bodies))))
    for _ in range(draw(st.integers(1, 3))):
        holder, key = draw(st.sampled_from(list(_places(body)) or [(body, "id")]))
        change = draw(st.sampled_from(["replace", "replace", "remove", "add"]))
        if change == "remove" and holder:
            del holder[key]
        else:
            is_new = change == "add" and isinstance(holder, dict)
            holder[draw(texts) if is_new else key] = draw(values)
    return body


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)


def survives_json(message):
    return Message.model_validate_json(message.model_dump_json()) == message


@settings(max_examples=300)
@given(damaged(VERCEL_BODIES))
def test_a_vercel_body_is_read_or_refused(body):
    before = copy.deepcopy(body)
    try:
        submission = vercel.parse_request(body).submission
    except BadRequestError as error:
        assert error.message.encode()
    else:
        if message := getattr(submission, "message", None):
            assert message.role == "user" and survives_json(message)
        else:
            assert all(type(decision.granted) is bool for decision in submission.decisions)
    assert repr(body) == repr(before)


@settings(max_examples=300)
@given(damaged(OPENAI_BODIES))
def test_an_openai_body_is_read_or_refused(body):
    try:
        asked = openai.parse_request(body)
    except BadRequestError as error:
        assert error.message.encode()
    else:
        assert bool(asked.answers) != bool(asked.unanswered)
        assert all(survives_json(m) and not m.calls for m in asked.messages)
        assert {message.role for message in asked.messages} <= {"user", "assistant"}


@given(
    st.tuples(st.just("/api/chat"), damaged(VERCEL_BODIES))
    | st.tuples(st.just("/v1/chat/completions"), damaged(OPENAI_BODIES))
)
def test_no_body_is_a_server_error(request):
    path, body = request

    async def post():
        http = client(puppet.make(), "fuzz")
        await http.post("/api/chat", json={"id": "t", "message": USER})
        return await http.post(path, content=json.dumps(body))

    response = asyncio.run(post())
    assert response.status_code < 500, response.text
    assert "internal_error" not in response.text


def chat(**parameters):
    return {"model": "any", "messages": [{"role": "user", "content": "Hi"}], **parameters}


def content(*parts):
    return chat(messages=[{"role": "user", "content": list(parts)}])


@pytest.mark.parametrize(
    ("name", "default", "other"),
    [
        ("n", 1, 2),
        ("logprobs", False, True),
        ("response_format", {"type": "text"}, {"type": "json_object"}),
        ("tool_choice", "auto", "none"),
        ("functions", [], [{"name": "f"}]),
        ("modalities", ["text"], ["text", "audio"]),
    ],
)
def test_a_parameter_that_asks_for_another_kind_of_response_is_refused(name, default, other):
    assert openai.parse_request(chat(**{name: default}, user="u", store=False)).notices == []
    with pytest.raises(BadRequestError, match=f"`{name}`"):
        openai.parse_request(chat(**{name: other}))


@pytest.mark.parametrize(
    "parameter",
    [
        *({"temperature": 0}, {"top_p": 0.5}, {"frequency_penalty": 1}, {"seed": 0}),
        *({"max_tokens": 100}, {"max_completion_tokens": 100}, {"stop": ["\n"]}),
        *({"parallel_tool_calls": False}, {"reasoning_effort": "high"}, {"logit_bias": {"1": 1}}),
        *({"top_k": 5}, {"repetition_penalty": 1.1}, {"chat_id": "c"}),
    ],
    ids=str,
)
def test_any_other_parameter_is_ignored_and_named(parameter):
    [notice], [name] = openai.parse_request(chat(**parameter)).notices, parameter
    assert f"`{name}`" in notice


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (chat(messages=[]), "must end in"),
        (chat(messages=[{"role": "assistant", "content": "Hi"}]), "must end in"),
        (chat(messages=[{"role": "robot"}]), "`role`"),
        (chat(messages=[ANSWER] * 10_001), "10,000"),
        (chat(messages=[ANSWER, {**ANSWER, "content": "false"}]), "two answers"),
        (chat(stream="true"), "`stream`"),
        (chat(metadata={"conversation_id": 1}), "`conversation_id`"),
        (content({"type": "text", "text": " \n"}), "empty"),
        (content(*[CONTENT[1]] * 101), "message holds at most 100 files"),
        (chat(messages=content(*[CONTENT[1]] * 91)["messages"] * 11), "at most 1,000 files"),
        (content({"type": "input_audio"}), "input_audio"),
        (content({"type": "file", "file": {"file_id": "f"}}), "file_id"),
        (content({"type": "file", "file": {"file_data": "aGk=", "filename": "a.zip"}}), "zip"),
        (content({"type": "image_url", "image_url": {"url": "http://a.example/b.png"}}), "https"),
        (content({"type": "image_url", "image_url": {"url": PNG + "!"}}), "base64"),
    ],
)
def test_an_openai_refusal_names_its_cause(body, cause):
    with pytest.raises(BadRequestError, match=cause):
        openai.parse_request(body)


def test_a_message_with_too_many_files_is_refused_and_blocks_no_later_one():
    with pytest.raises(BadRequestError, match="at most 100 files"):
        vercel.parse_request({"id": "t", "message": {**USER, "parts": [FILE] * 101}})
    refused = content(CONTENT[0], *[CONTENT[1]] * 2_000)["messages"]
    asked = openai.parse_request(chat(messages=[*refused, *chat()["messages"]]))
    assert asked.messages[0].text.startswith("look:1[An attachment was left out")
    assert "at most 100 files" in asked.notices[0]


def test_images_and_files_go_in():
    addresses = ("https://a.example/b.PNG?c=d.e", " https://a.example/b ")
    images = [{"type": "image_url", "image_url": {"url": url}} for url in addresses]
    [message] = openai.parse_request(content(*CONTENT, *images)).messages
    kinds = ["image/png", "application/pdf", "image/png", "image/jpeg"]
    assert [part.media_type for part in message.parts[1:]] == kinds


@pytest.mark.parametrize(
    ("name", "said", "kind"),
    [
        ("README.MD", "", "text/markdown"),
        ("a.csv", "application/vnd.ms-excel", "text/csv"),
        ("a.yml", "application/x-yaml", "text/plain"),
        ("a.yaml", "", "text/plain"),
        ("a.xml", "application/xml", "text/plain"),
        ("a.jpg", " Image/JPG ", "image/jpeg"),
        ("a.txt", "text/plain; charset=utf-8", "text/plain"),
    ],
)
def test_a_file_as_browsers_describe_it(name, said, kind):
    url = "data:application/octet-stream;base64,aG\r\nk="
    file = {**FILE, "filename": name, "mediaType": said, "url": url}
    [message] = vercel.to_chat_messages([{**USER, "parts": [file]}])
    assert message.parts[0].url == f"data:{kind};base64,aGk="


def test_a_digest_ignores_streaming_and_the_order_of_fields():
    bodies = (chat(), dict(reversed(chat(stream=True).items())), chat(user="bo"))
    first, same, other = (openai.parse_request(body).digest for body in bodies)
    assert first == same != other


@pytest.mark.parametrize("approved", ["true", "false", 1, None])
def test_only_json_true_or_false_decides(approved):
    part = {**CALL, "state": "approval-responded", "approval": {"id": "a", "approved": approved}}
    with pytest.raises(BadRequestError, match="JSON true or false"):
        vercel.approval_responses([{**REPLY, "parts": [part]}])


def test_a_posted_history_gives_text_and_decisions_alone():
    posted = [{**USER, "role": "system"}, USER, REPLY]
    messages = vercel.to_chat_messages(posted)
    assert [(m.role, m.text, m.calls) for m in messages] == [
        ("user", "look:1", []),
        ("assistant", "Sure", []),
    ]
    [decision] = vercel.approval_responses(posted)
    assert (decision.approval_id, decision.resolution) == ("a", {"granted": True, "reason": None})
