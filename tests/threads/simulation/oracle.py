"""The promises, checked against what people did, what tools did, and the raw stored JSON.

It shares no code with the fold that it checks.
"""

import json
import time
from collections import Counter, defaultdict

#: Whose votes count, and how many are needed.
RULES = {
    **dict.fromkeys(("refund", "sync", "deploy"), ({"ann", "rev"}, 1)),
    "wire": ({"bob", "cy"}, 2),
    "tip": ({"bob", "cy"}, 1),
}
AGENTS = ("team", "crew")
#: The most that the clocks of two instances differ by.
SKEW = 1


class Oracle:
    def __init__(self):
        self.broken = []
        self.calls = {}
        self.hooks = {}
        self.approval_of = {}
        self.votes = defaultdict(list)
        self.closed = set()
        self.started = set()
        self.results = {}
        self.runs = Counter()
        #: (person, hook id, the arguments that they saw or wrote)
        self.consents = set()
        self.verdicts = {}
        self.noticed = set()
        #: The call that each of a sub-agent's calls is inside.
        self.parents = {}
        self.grant_of = {}
        self.paid_under = defaultdict(list)
        self.revoked = set()
        self.callbacks = {}
        self.reported = set()
        self._begin_again()

    def _begin_again(self):
        #: Since the last deletion.
        self.living = set()
        self.prompts = set()
        self.answered = set()

    def expect(self, holds, promise):
        if not holds:
            self.broken.append(promise)

    def stored(self, batch):
        batch = json.loads(batch)
        is_cut = any(record["type"] == "cut" for record in batch["records"])
        for record in batch["records"]:
            match record:
                case {"type": "prompted", "message": {"id": id} as message}:
                    self.expect(is_cut or id not in self.prompts, "3: one message made two turns")
                    self.prompts.add(id)
                    reports = message.get("reports", ())
                    self.expect(self.reported.isdisjoint(reports), "3: a call was reported twice")
                    self.expect(self.results.keys() >= {*reports}, "4: an open call was reported")
                    self.reported.update(reports)
                case {"type": "message", "message": message}:
                    self._stored_message(message)
                case {"type": "part", "part": {"type": "hook", "hook_id": id} as hook}:
                    self._stored_hook(id, hook)
                case {"type": "voted", "hook_id": id}:
                    in_time = batch["at"] < self.hooks[id].get("expires_at", float("inf"))
                    self.expect(
                        in_time and id not in self.closed, "3: a closed approval took a vote"
                    )
                    is_for_people = self.hooks[id]["kind"] in ("approval", "question")
                    self.expect(is_for_people, "6: a person answered for a callback or a time")
                    self.votes[id].append(record)
                    if record.get("granted") is False or self._consenting(id):
                        self.closed.add(id)
                case {"type": "expired", "hook_id": id}:
                    self.expect(id not in self.closed, "3: a decided approval expired")
                    self.closed.add(id)
                case {"type": "settled" | "withdrawn" | "callback", "hook_id": id}:
                    self.closed.add(id)
                case {"type": "revoked", "grant_id": id}:
                    self.revoked.add(id)
                case {"type": "started", "call_id": id}:
                    self.expect(id not in self.results, "2: a call started after its end")
                    self.started.add(id)
                    if (grant := record.get("cleared_by", "rule")) != "rule":
                        self.expect(grant not in self.revoked, "1: a revoked grant was used")
                        self.grant_of[id] = grant
                case {"type": "ended", "call_id": id, "result": result}:
                    self.expect(id not in self.results, "4: a result was replaced")
                    self.results[id] = result
                case {"type": "deleted"}:
                    self._begin_again()

    def _stored_message(self, message):
        for part in message["parts"]:
            if part["type"] == "tool-call":
                self.calls[part["id"]] = part
                self.living.add(part["id"])
                self.parents[part["id"]] = message.get("parent_call_id")
        if message.get("finish_reason") in ("stop", "tool-calls"):
            agent = message.get("parent_call_id") or message["reply_id"]
            step = (agent, message["usage"]["input_tokens"])
            self.expect(step not in self.answered, "4: a finished step was asked for again")
            self.answered.add(step)

    def _stored_hook(self, id, hook):
        self.hooks[id] = hook
        self.living.add(id)
        if hook["kind"] == "approval":
            self.expect(hook["tool_call_id"] not in self.approval_of, "4: a call was asked twice")
            self.approval_of[hook["tool_call_id"]] = id

    def _consenting(self, hook_id):
        """The arguments that enough entitled people have agreed to, if any."""
        hook = self.hooks[hook_id]
        if hook["kind"] != "approval":
            return True
        (entitled, needed), arguments, people = RULES[hook["label"]], hook["input"], set()
        for vote in self.votes[hook_id]:
            if not vote["granted"]:
                return None
            if "input" in vote:
                arguments, people = vote["input"], set()
            if (name := vote["by"]["id"], hook_id, repr(arguments)) in self.consents:
                people.add(name)
        return arguments if len(people & entitled) >= needed else None

    def ran(self, tool, call_id, arguments):
        self.runs[call_id] += 1
        self.expect(call_id in self.started, "2: a tool ran before its start was stored")
        self.expect(self.runs[call_id] == 1 or tool == "sync", "2: a call ran twice")
        approval = self.approval_of.get(call_id)
        if tool == "nap":
            (slept,) = (hook for hook in self.hooks.values() if hook["tool_call_id"] == call_id)
            self.expect(time.time() > slept["asked_at"] + 3 - SKEW, "a sleep was cut short")
        elif tool == "tip" and not approval:
            self._ran_under(self.grant_of.get(call_id), arguments)
        elif tool in RULES:
            approved = approval and self._consenting(approval)
            self.expect(approved == arguments, "1: what ran was not approved")

    def _ran_under(self, grant, arguments):
        first = grant and self._consenting(grant)
        is_made = first and self.votes[grant][-1].get("remember")
        self.expect(is_made, "1: what ran was under no grant")
        if is_made:
            self.paid_under[grant].append(arguments["amount"])
            paid = [first["amount"], *self.paid_under[grant]]
            self.expect(sum(paid) <= 100 and len(paid) <= 3, "1: a grant was overspent")

    def called_back(self, call_id, output):
        self.expect(call_id not in self.callbacks, "3: two callbacks were taken")
        self.callbacks[call_id] = output

    def left_alone(self):
        """Each call that is still open waits for a person, and has no deadline."""
        waiting = set()
        for id in self.living & self.hooks.keys() - self.closed:
            self.expect("expires_at" not in self.hooks[id], "7: a wait outlived its deadline")
            call_id = self.hooks[id]["tool_call_id"]
            while call_id:
                waiting.add(call_id)
                call_id = self.parents[call_id]
        open = self.living & self.calls.keys() - self.results.keys()
        self.expect(open <= waiting, "7: a call waits for nothing")

    def heard_verdict(self, approval):
        if approval["status"] != "pending":
            first = self.verdicts.setdefault(approval["id"].partition(".")[0], approval["status"])
            self.expect(first == approval["status"], "3: a decision changed")

    def heard_hook(self, hook_id):
        self.expect(hook_id.partition(".")[0] in self.hooks, "4: a pause was told and not stored")

    def heard_result(self, call_id, status):
        stored = self.results.get(call_id, {}).get("status")
        self.expect(stored == status, "4: a result was told and not stored")

    def _is_answered_for(self, id, history):
        """It is inside a sub-agent whose own answer the model still has."""
        while self.parents[id]:
            id = self.parents[id]
        return self.results[id]["status"] == "ok" and id in history

    def at_the_end(self, last_request):
        history = repr(last_request.messages)
        for id, call in self.calls.items():
            status = self.results.get(id, {}).get("status")
            self.expect(status, "5: a call was left open")
            has_run = self.runs[id] or call["name"] in AGENTS
            self.expect(status != "ok" or has_run, "2: a call that never ran has a result")
            if id in self.callbacks:
                output = self.results[id].get("output")
                self.expect(output == self.callbacks[id], "4: a callback's result was lost")
            if self.runs[id] and call["name"] != "ship":
                self.expect(status in ("ok", "unknown"), "2: a call that ran is said not to have")
            if self.runs[id] and call["name"] in RULES and id in self.living:
                is_told = call["args"]["order"] in history or self._is_answered_for(id, history)
                self.expect(is_told, "a cut hid a gated call")
        for id in self.living & self.hooks.keys():
            is_asked = self.hooks[id]["kind"] in ("approval", "question")
            self.expect(is_asked == (("approval.asked", id) in self.noticed), "a notice was lost")
        for id in self.living & self.results.keys():
            is_unknown = self.results[id]["status"] == "unknown"
            self.expect(not is_unknown or ("call.unknown", id) in self.noticed, "a notice was lost")
