"""OpenAI's Python and JavaScript SDKs against a running server."""

import json
import re

import httpx
import openai
import pytest

from tests.clients.remote import ClientError, User
from tests.support.docs import blocks
from tests.support.server import Server

pytestmark = pytest.mark.timeout(60)


class Sdk:
    """Either SDK, streamed or not. It keeps the history as a program would, extras and all."""

    def __init__(self, node, user, stream):
        self.user, self.messages = user, []
        self._node, self._stream = node, stream

    def say(self, text, **options):
        self.messages.append({"role": "user", "content": text})
        return self.send(**options)

    def answer(self, *contents):
        calls = self.messages[-1]["tool_calls"]
        for call, content in zip(calls, contents, strict=True):
            said = {"tool_call_id": call["id"], "content": json.dumps(content)}
            self.messages.append({"role": "tool", **said})
        return self.send()

    def again(self):
        self.messages.pop()
        return self.send()

    def send_again(self):
        """After an error, naming the conversation that it happened in."""
        headers = {"authorization": f"Bearer {self.user.name}"}
        newest = httpx.get(f"{self.user.url}/api/chat", headers=headers).json()["threads"][0]
        return self.send(metadata={"conversation_id": newest["id"]})

    def send(self, seconds=30, **parameters):
        body = {"model": "sayso", "messages": self.messages, **parameters}
        self.completion = (self._javascript if self._node else self._python)(body, seconds)
        self.messages.append(self.completion["choices"][0]["message"])
        return self.messages[-1]

    def _javascript(self, body, seconds):
        where = {"url": self.user.url, "token": self.user.token}
        options = {"timeout": int(seconds * 1000), "maxRetries": 4}
        return self._node("complete", **where, options=options, stream=self._stream, body=body)

    def _python(self, body, seconds):
        plain = openai.DefaultHttpxClient(verify=False)  # Loading certificates is slow.
        where = {"base_url": f"{self.user.url}/v1", "api_key": self.user.token, "max_retries": 4}
        try:
            with openai.OpenAI(**where, timeout=seconds, http_client=plain) as client:
                if not self._stream:
                    return client.chat.completions.create(**body).model_dump()
                options = {"include_usage": True}
                with client.chat.completions.stream(**body, stream_options=options) as stream:
                    return stream.get_final_completion().model_dump()
        except openai.APIError as error:
            status = getattr(error, "status_code", None)
            raise ClientError(error.message, status, error.code) from error


@pytest.fixture(params=["python", "javascript"])
def runtime(request):
    return request.getfixturevalue("node") if request.param == "javascript" else None


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def sdk(runtime, user, stream):
    return Sdk(runtime, user, stream)


@pytest.mark.parametrize("approved", [True, False])
def test_a_decision_and_its_repeat(sdk, approved):
    asked = sdk.say("~hm Looking look:1 | Sure. pay:2 | ?")
    [call] = asked["tool_calls"]
    assert (asked["role"], asked["content"]) == ("assistant", "Looking \n\nSure. ")
    assert (call["type"], call["function"]["name"]) == ("function", "request_approval")
    assert json.loads(call["function"]["arguments"]) == {"tool": "pay", "input": {"n": 2}}
    assert sdk.completion["choices"][0]["finish_reason"] == "tool_calls"
    assert (sdk.completion["usage"]["total_tokens"], sdk.user.ran) == (26, ["look:1"])

    told = sdk.answer({"approved": approved, "reason": "As agreed"})["content"]
    assert ("pay ok pay 2 done" if approved else "Their reason: As agreed") in told
    assert sdk.completion["choices"][0]["finish_reason"] == "stop"
    assert sdk.completion["usage"]["total_tokens"] == 13
    assert sdk.again()["content"] == told
    assert sdk.user.ran == ["look:1"] + ["pay:2"] * approved


def test_a_batch_and_a_follow_up(sdk):
    sdk.say("pay:1 locate:2 paint:3 pay:4")
    names = [call["function"]["name"] for call in sdk.messages[-1]["tool_calls"]]
    assert sorted(names) == ["locate", "request_approval", "request_approval", "request_input"]
    answers = {"locate": "Oslo", "request_input": {"colour": "teal"}, "request_approval": True}
    assert sdk.answer(*map(answers.get, names))["content"] == "Done. "
    thread_id = sdk.completion["conversation_id"]
    told = sdk.say("?")["content"]
    assert all(result in told for result in ("pay 1 done", "Oslo", "teal", "pay 4 done"))
    assert sdk.completion["conversation_id"] == thread_id


def test_an_approval_that_needs_someone_else(sdk):
    [call] = sdk.say("wire:1")["tool_calls"]
    waiting = sdk.answer({"approved": True})
    assert (waiting["waiting_for"], waiting.get("tool_calls")) == ([call["id"]], None)
    sdk.user.decide(call["id"], granted=True)
    assert (sdk.again()["content"], sdk.user.ran) == ("Done. ", ["wire:1"])


@pytest.mark.parametrize("approved", [True, False])
def test_a_call_two_levels_down(sdk, approved):
    asked = sdk.say("Sure. clerk[Hm look:1 | teller[pay:2]] | Paid")
    [call] = asked["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {
        "tool": "pay",
        "input": {"n": 2},
        "agent": "teller",
        "agents": [
            {"name": "clerk", "task": "Hm look:1 | teller[pay:2]"},
            {"name": "teller", "task": "pay:2"},
        ],
    }
    assert (asked["content"], sdk.completion["usage"]["total_tokens"]) == ("Sure. ", 4 * 13)
    assert sdk.answer({"approved": approved})["content"] == sdk.again()["content"] == "Paid "
    assert sdk.completion["usage"]["total_tokens"] == 3 * 13
    assert sdk.user.ran == ["look:1"] + ["pay:2"] * approved


@pytest.mark.parametrize("script", ["wire:1", "job:1", "clerk[teller[wire:1]]"])
def test_the_chat_goes_on_and_the_next_completion_begins_with_the_later_reply(sdk, script):
    first = sdk.say(script)
    thread_id = sdk.completion["conversation_id"]
    assert sdk.say("Meanwhile", temperature=0.7)["content"] == "Meanwhile "
    assert "`temperature`" in sdk.messages[-1]["notices"][0]
    if "wire" in script:
        sdk.user.decide(first["tool_calls"][0]["id"], granted=True)
    else:
        sdk.user.finish(1, thread_id=thread_id)
    assert sdk.say("Next")["content"] == "Report. \n\nNext "
    assert (sdk.say("Last")["content"], len(sdk.user.ran)) == ("Last ", 1)


def test_a_guest_is_told_that_a_request_waits_and_how_it_ended(runtime, guest, stream):
    sdk = Sdk(runtime, guest, stream)
    waiting = sdk.say("clerk[wire:1]")
    assert waiting["content"].startswith("[Your request waits for staff.")
    guest.decide(waiting["waiting_for"][0], granted=False, reason="Fraud")
    ended = "[Your request to staff has ended. This was not approved.]"
    assert sdk.say("Well?")["content"] == f"{ended}\n\nDone. \n\nWell? "
    assert not re.search("clerk|wire|finance|Fraud", str(sdk.messages[1:]))


def test_errors_parse(sdk, stream):
    with pytest.raises(ClientError, match="`n`") as refused:
        sdk.say("Hello", n=2)
    assert (refused.value.status, refused.value.code) == (400, "unsupported_parameter")
    with pytest.raises(ClientError, match="The model is down") as failed:
        sdk.say("look:1 | ! Done.")
    assert (failed.value.status, failed.value.code) == (None if stream else 500, "model_failed")
    assert (sdk.send_again()["content"], sdk.user.ran) == ("Done. ", ["look:1"])


def test_the_sdks_retry_after_a_timeout_runs_no_tool_twice(runtime, user):
    # The first try gives up while the tool runs, and a later one comes when the turn is over.
    assert Sdk(runtime, user, stream=False).say("work:1", seconds=0.3)["content"] == "Done. "
    assert user.ran == ["work:1"]


@pytest.mark.parametrize(
    ("script", "answer", "content", "ran"),
    [
        ("pay:1 pay:2 | pay:3", {"approved": True}, "Done.", ["pay:1", "pay:2", "pay:3"]),
        ("pay:1", {"approved": False}, "Done.", []),
        ("clerk[teller[pay:1 | pay:2]] pay:3", True, "Done.", ["pay:1", "pay:2", "pay:3"]),
        ("job:1 clerk[pay:2]", True, "still at work", ["job:1", "pay:2"]),
        ("wire:1", {"approved": True}, "role 'finance'", []),
        ("pair:1 pay:2", {"approved": True}, "someone else", ["pay:2"]),
    ],
)
def test_run_tools_comes_to_an_end(node, user, stream, script, answer, content, ran):
    body = {"model": "sayso", "messages": [{"role": "user", "content": script}]}
    where = {"url": user.url, "token": user.name, "stream": stream}
    ended = node("runTools", **where, body=body, answers={"request_approval": answer})
    assert content in ended["content"]
    assert (ended["requests"], sorted(user.ran)) == (2 + script.count("|"), ran)


def test_run_tools_without_the_function_approves_nothing(node, user, stream):
    body = {"model": "sayso", "messages": [{"role": "user", "content": "pay:1"}]}
    where = {"url": user.url, "token": user.name, "stream": stream}
    with pytest.raises(ClientError, match="Nothing was decided"):
        node("runTools", **where, body=body, answers={"locate": "Oslo"})
    assert user.ran == []


def test_a_job_that_outlasts_its_function_goes_on_when_asked_again(node, brief_desk, http):
    sdk, steps = Sdk(node, User(brief_desk.url, http), False), [f"work:{n}" for n in range(5)]
    with pytest.raises(ClientError, match="same request again") as cut:
        sdk.say("|".join(steps))
    assert (cut.value.status, cut.value.code) == (504, "unfinished")
    again = sdk.send_again()
    assert (again["content"], sdk.user.ran) == ("Done. ", steps)


def test_the_models(user):
    with openai.OpenAI(base_url=f"{user.url}/v1", api_key=user.name) as client:
        assert [model.id for model in client.models.list()] == ["sayso"]
        assert client.models.retrieve("sayso").owned_by == "sayso"
        with pytest.raises(openai.NotFoundError):
            client.models.retrieve("other")


def test_the_docs_example(tmp_path, monkeypatch, capsys):
    secret = "s" * 43
    store = f"sqlite:///{tmp_path}/threads.db"
    env = {"SAYSO_MODEL": "demo", "SAYSO_KEYS": f"ann:user:{secret}", "SAYSO_STORE": store}
    with Server("api.index:app", env) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", secret)
        exec(blocks("docs/openai.md", "python")[0], {"input": lambda question: "y"})
    assert "Refunded 42.50" in capsys.readouterr().out
