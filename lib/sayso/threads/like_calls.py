"""The calls that an approver should know of before agreeing to another, so as not to pay twice."""

from itertools import islice
from typing import Any, NamedTuple

from sayso.conversation.calls import Call
from sayso.conversation.history import History
from sayso.messages import Wait

MAX_LISTED = 10
#: Each approval lists its own, so where there are many they share this bound.
_MAX_LISTED_TOGETHER = 200
_MAX_SEARCHED = 1_000


class _Found(NamedTuple):
    position: int
    input: dict[str, Any]
    call: Call


class LikeCalls:
    """Calls to the same tool that have started or still wait, and any that a cut has hidden."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._found: dict[str, list[_Found]] = {}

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
        found = [each for each in self._found[wait.label] if own != each.position < up_to]
        beside = len(history.positions_of(step.reply_id)) if step.parent_call_id else 0
        limit = min(MAX_LISTED, 1 + _MAX_LISTED_TOGETHER // (len(step.parts) + beside))
        equal = [n for n, each in enumerate(found) if each.input == wait.input][:limit]
        chosen = list(dict.fromkeys([*equal, *range(min(limit, len(found)))]))[:limit]
        return [found[n].call for n in sorted(chosen, reverse=True)], len(found) - len(chosen)

    def removed(self) -> list[Call]:
        history = self._history
        cut = (id for id in reversed(history.gated) if history.position_of(id) in history.cut)
        begun = (call for call in map(history.call, cut) if call.has_begun)
        return list(islice(begun, _MAX_LISTED_TOGETHER))[::-1] if history.cut else []

    def _search(self, tool: str) -> list[_Found]:
        """Newest first."""
        history = self._history
        gated = reversed(history.gated.items())
        ids = (id for id, name in gated if name == tool or history.position_of(id) in history.cut)
        return [
            _Found(history.position_of(call.id), call.input, call)
            for call in map(history.call, islice(ids, _MAX_SEARCHED))
            if call.has_begun or call.part.result is None
        ]
