"""The Python end of remote.js."""

import json
import subprocess
import time
import uuid
from itertools import groupby
from pathlib import Path

HERE = Path(__file__).parent
VERSIONS = ("ai-6-first", "ai-6", "ai-7")
#: The stock helpers for `sendAutomaticallyWhen`.
BOTH = ["approvals", "tools"]


class ClientError(Exception):
    def __init__(self, message, status=None, code=None):
        super().__init__(message)
        self.status, self.code = status, code


class Node:
    def __init__(self, program):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([program, "remote.js"], cwd=HERE, **pipes)

    def __call__(self, command, **given):
        self.process.stdin.write(json.dumps({"command": command, **given}).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise ClientError(**answer["error"])
        return answer["value"]


class User:
    """A new person on a running desk, with the routes that the clients don't call themselves."""

    def __init__(self, url, http, role="user"):
        self.url, self.name, self._http = url, uuid.uuid4().hex, http
        self.token = f"{self.name}:{role}"

    def call(self, method, path, token=None, **options):
        headers = {"authorization": f"Bearer {token or self.token}"}
        response = self._http.request(method, self.url + path, headers=headers, **options)
        return response.raise_for_status().json()

    @property
    def ran(self):
        return self.call("GET", f"/desk/{self.name}")

    def release(self):
        self.call("POST", f"/desk/{self.name}")

    def decide(self, approval_id, by="rita:reviewer+finance", **verdict):
        return self.call("POST", f"/api/approvals/{approval_id}", by, json=verdict)

    def call_back(self, job, result=""):
        token = self.call("GET", f"/desk/{self.name}/jobs")[str(job)]
        self.call("POST", f"/api/callbacks/{token}", json=result)

    def finish(self, job, result="", thread_id="chat"):
        """Call back, and wait for all that follows from it."""
        self.call_back(job, result)
        self.wait_until(("idle", "waiting"), thread_id)

    def wait_until(self, statuses, thread_id="chat"):
        while self.call("GET", f"/api/chat/{thread_id}")["status"] not in statuses:
            time.sleep(0.01)


class Tab:
    """A real `AbstractChat`, which is all of `useChat` but React."""

    def __init__(self, node, version, user, when, messages=()):
        self.user = user
        self._node, self._version, self._when = node, version, when
        where = {"url": user.url, "token": user.token, "id": "chat"}
        self._handle = node("open", version=version, when=when, messages=messages, **where)
        self.act(None)

    def act(self, method, until=None, **argument):
        given = {"method": method, "argument": argument or None, "until": until}
        state = self._node("act", handle=self._handle, **given)
        self.messages, self.error = state["messages"], state["error"]
        self.requests, self.announced = state["requests"], state["toolCalls"]
        assert "looping" not in (self.error or "")
        return self

    def say(self, text, **options):
        return self.act("sendMessage", text=text, **options)

    def decide(self, which, approved, **options):
        id = self.call(which)["approval"]["id"]
        return self.act("addToolApprovalResponse", id=id, approved=approved, **options)

    def output(self, which, **result):
        call = self.call(which)
        named = {"tool": call["type"].removeprefix("tool-"), "toolCallId": call["toolCallId"]}
        return self.act("addToolOutput", **named, **result)

    def copy(self, messages=None):
        held = self.messages if messages is None else messages
        return Tab(self._node, self._version, self.user, self._when, held)

    def history(self):
        """The stored thread, once this version's `validateUIMessages` has accepted it."""
        thread = self.user.call("GET", "/api/chat/chat")
        valid = self._node("validate", version=self._version, messages=thread["messages"])
        return {**thread, "messages": valid}

    def reloaded(self):
        return self.copy(self.history()["messages"])

    @property
    def parts(self):
        return self.messages[-1]["parts"]

    @property
    def calls(self):
        return [part for m in self.messages for part in m["parts"] if "toolCallId" in part]

    @property
    def states(self):
        return [call["state"] for call in self.calls]

    @property
    def text(self):
        return "".join(part["text"] for part in self.parts if part["type"] == "text").strip()

    def call(self, which):
        """By its index, or as `name:n`, or by a sub-agent's name."""
        if isinstance(which, int):
            return self.calls[which]
        name, _, n = which.partition(":")
        wanted = (f"tool-{name}", int(n) if n else None)
        return next(call for call in self.calls if (call["type"], call["input"].get("n")) == wanted)

    def data(self, name):
        parts = (part for message in self.messages for part in message["parts"])
        return [part["data"] for part in parts if part["type"] == f"data-{name}"]

    def check_reload(self, *, in_order=True):
        """What happens side by side reaches a live client in the order that it happens."""
        stored, held = shown(self.history()["messages"]), shown(self.messages)
        if not in_order:
            stored, held = _by_step(stored), _by_step(held)
        assert stored == held, next(_differences(stored, held), "Their lengths differ.")
        return self


def shown(messages):
    """Without empty steps, which no one sees, and the ids that a client gives to blocks."""
    return [(m["id"], m["role"], list(_shown_parts(m["parts"]))) for m in messages]


def _differences(stored, held):
    for one, other in zip(stored, held, strict=False):
        if one != other:
            yield from _differences(one, other) if isinstance(one, list | tuple) else [(one, other)]


def _by_step(messages):
    def steps(parts):
        runs = groupby(parts, lambda part: part["type"] == "step-start")
        return [sorted(run, key=_identity) for is_start, run in runs if not is_start]

    return [(id, role, steps(parts)) for id, role, parts in messages]


def _identity(part):
    return [part.get(key, "") for key in ("type", "toolCallId", "id", "sourceId")]


def _shown_parts(parts):
    for part, following in zip(parts, [*parts[1:], {"type": "step-start"}], strict=False):
        if part["type"] in ("text", "reasoning"):
            yield {"type": part["type"], "text": part["text"], "state": part.get("state")}
        elif part.get("state") == "input-available":
            # No part of a stream can take an approval back, and no valid history has one here.
            yield {key: value for key, value in part.items() if key != "approval"}
        elif (part["type"], following["type"]) != ("step-start", "step-start"):
            yield part
