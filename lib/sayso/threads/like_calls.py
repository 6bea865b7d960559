"""The calls that an approver should know of before agreeing to another, so as not to pay twice."""

from itertools import islice

from sayso.conversation.calls import Call
from sayso.conversation.history import History
from sayso.messages import Wait

MAX_LISTED = 10
#: Each of a step's approvals lists its own, so in a step with many they share this bound.
_MAX_LISTED_A_STEP = 200
_MAX_SEARCHED = 1_000


class LikeCalls:
    """Calls to the same tool that have started or still wait, and any that a cut has hidden."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._found: dict[tuple[str, int, int], list[tuple[Call, object]]] = {}

    def of(self, wait: Wait, up_to: int) -> tuple[list[Call], int]:
        """The most telling of those before position `up_to`, in order, and how many are left out.

        Calls in the wait's own step are shown beside it anyway.
        """
        history = self._history
        search = (wait.label, history.position_of(wait.hook_id), up_to)
        if search not in self._found:
            self._found[search] = [(call, call.input) for call in self._search(*search)]
        if not (found := self._found[search]):
            return [], 0
        limit = min(MAX_LISTED, 1 + _MAX_LISTED_A_STEP // len(history.step_of(wait.hook_id).parts))
        equal_first = sorted(range(len(found)), key=lambda n: found[n][1] != wait.input)[:limit]
        listed = [found[n][0] for n in sorted(equal_first, reverse=True)]
        return listed, len(found) - len(listed)

    def removed(self) -> list[Call]:
        history = self._history
        cut = (id for id in reversed(history.gated) if history.position_of(id) in history.cut)
        begun = (call for call in map(history.call, cut) if call.has_begun)
        return list(islice(begun, _MAX_LISTED_A_STEP))[::-1] if history.cut else []

    def _search(self, tool: str, own_step: int, up_to: int) -> list[Call]:
        """Newest first."""
        history = self._history
        ids = (
            id
            for id, name in reversed(history.gated.items())
            if own_step != (at := history.position_of(id)) < up_to
            and (name == tool or at in history.cut)
        )
        calls = map(history.call, islice(ids, _MAX_SEARCHED))
        return [call for call in calls if call.has_begun or call.part.result is None]
