"""The calls that an approver should know of before agreeing to another, so as not to pay twice."""

from itertools import islice
from typing import Any, cast

from sayso.conversation.calls import Call
from sayso.conversation.history import History
from sayso.messages import ToolCallPart, Wait

MAX_LISTED = 10
#: Each approval lists its own, so where there are many they share this bound.
_MAX_LISTED_TOGETHER = 200
_MAX_SEARCHED = 1_000


class LikeCalls:
    """Calls to the same tool that have started or still wait, and any that a cut has hidden."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._found: dict[str, list[tuple[int, str]]] = {}
        self._inputs: dict[str, dict[str, Any]] = {}

    def of(self, wait: Wait, up_to: int) -> tuple[list[Call], int]:
        """The most telling of those before position `up_to`, in order, and how many are left out.

        Calls in the wait's own step are shown beside it anyway.
        """
        history, step = self._history, self._history.step_of(wait.hook_id)
        if history.gated.keys() <= {wait.tool_call_id}:
            return [], 0
        if wait.label not in self._found:
            self._found[wait.label] = self._search(wait.label)
        own = history.position_of(wait.hook_id)
        found = [id for at, id in self._found[wait.label] if own != at < up_to]
        beside = len(history.positions_of(step.reply_id)) if step.parent_call_id else 0
        limit = min(MAX_LISTED, 1 + _MAX_LISTED_TOGETHER // (len(step.parts) + beside))
        equal = islice((n for n, id in enumerate(found) if self._input(id) == wait.input), limit)
        chosen = list(dict.fromkeys([*equal, *range(min(limit, len(found)))]))[:limit]
        calls = [history.call(found[n]) for n in sorted(chosen, reverse=True)]
        return calls, len(found) - len(chosen)

    def removed(self) -> list[Call]:
        history = self._history
        cut = (id for id in reversed(history.gated) if history.position_of(id) in history.cut)
        begun = (call for call in map(history.call, cut) if call.has_begun)
        return list(islice(begun, _MAX_LISTED_TOGETHER))[::-1] if history.cut else []

    def _search(self, tool: str) -> list[tuple[int, str]]:
        """Their positions and ids, newest first."""
        history = self._history
        gated = reversed(history.gated.items())
        ids = (id for id, name in gated if name == tool or history.position_of(id) in history.cut)
        parts = (cast(ToolCallPart, history.find(id)) for id in islice(ids, _MAX_SEARCHED))
        return [
            (history.position_of(part.id), part.id)
            for part in parts
            if part.result is None or part.started_at or history.call(part.id).has_begun
        ]

    def _input(self, id: str) -> dict[str, Any]:
        if id not in self._inputs:
            self._inputs[id] = self._history.call(id).input
        return self._inputs[id]
