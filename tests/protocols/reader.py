"""A reader of the Vercel protocol, for properties that need too many runs for the real one."""

import json
from itertools import groupby

from sayso.conversation.replay import Replay
from sayso.protocols.vercel import VercelProtocolHandler, parse_request


class Reader:
    """Keeps a message as `useChat` does, and fails where it would."""

    def __init__(self):
        self.parts = []

    def read(self, timeline, limit=None, resumes=False):
        message = {"id": "r", "role": "assistant", "parts": self.parts}
        posted = json.loads(json.dumps({"id": "t", "message": message}))
        replay, handler = Replay(parse_request(posted).submission.known), VercelProtocolHandler()
        told = [event for moment in timeline for event in replay.advance(*moment)]
        told += replay.finish(resumes=resumes) if limit is None else ()
        self._open = {}
        for wire in [wire for event in told for wire in handler.wires(event)][:limit]:
            self._take(wire["type"], wire)

    @property
    def would_send(self):
        """By the stock helpers of `ai` 6.0.0, which are the strictest."""
        states = [part["state"] for part in self._last_step if "toolCallId" in part]
        complete = ("approval-responded", "output-available", "output-error")
        return bool(states) and all(state in complete for state in states)

    @property
    def _last_step(self):
        starts = [n for n, part in enumerate(self.parts) if part["type"] == "step-start"]
        return self.parts[starts[-1] :]

    def _take(self, kind, wire):
        if kind == "start-step":
            self.parts.append({"type": "step-start"})
        elif kind in ("text-start", "reasoning-start"):
            self._open[wire["id"]] = {"type": kind.removesuffix("-start"), "text": ""}
            self.parts.append(self._open[wire["id"]])
        elif kind in ("text-delta", "reasoning-delta"):
            self._open[wire["id"]]["text"] += wire["delta"]
        elif "toolCallId" in wire:
            self._take_call(kind, wire)
        elif kind.startswith(("data-", "source-")):
            same = (p for p in self.parts if "id" in wire and p.get("id") == wire["id"])
            (next(same, None) or self._add({})).update(wire)

    def _take_call(self, kind, wire):
        id = wire["toolCallId"]
        # Arguments are looked for in the last step alone, and anything else in the whole message.
        among = self._last_step if "toolName" in wire else self.parts
        part = next((part for part in among if part.get("toolCallId") == id), None)
        part = part or self._add({"type": f"tool-{wire['toolName']}", "toolCallId": id})
        if kind in ("tool-output-error", "tool-input-error"):
            part.pop("output", None)
        part["state"] = _STATES.get(kind, kind.removeprefix("tool-"))
        if kind == "tool-approval-request":
            part["approval"] = {"id": wire["approvalId"]}
        elif kind == "tool-input-available":
            part.pop("output", None)
        part.update({key: wire[key] for key in ("input", "output", "errorText") if key in wire})

    def _add(self, part):
        self.parts.append(part)
        return part


_STATES = {
    "tool-input-start": "input-streaming",
    "tool-input-delta": "input-streaming",
    "tool-input-error": "output-error",
    "tool-approval-request": "approval-requested",
}


def seen(parts, stored_calls):
    """Each step that shows something. A block that was cut is continued in a new one."""
    shown = []
    for kind, run in groupby(parts, lambda part: part["type"]):
        if kind == "step-start":
            shown.append([])
        elif kind in ("text", "reasoning"):
            shown[-1] += [(kind, letter) for part in run for letter in part["text"]]
        else:
            kept = (p for p in run if "toolCallId" not in p or p["toolCallId"] in stored_calls)
            shown[-1] += [{k: v for k, v in part.items() if k != "approval"} for part in kept]
    return [step for step in shown if step]
