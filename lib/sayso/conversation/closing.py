"""Ending calls: one with its result, or all that are open, each with the truth about it."""

from collections.abc import Callable

from sayso.conversation.call_record import outcome_of, record_of
from sayso.conversation.calls import Call
from sayso.conversation.changes import CallEnded, Change, WaitSettled
from sayso.conversation.history import History
from sayso.messages import ToolResult


def ending(history: History, call: Call, result: ToolResult) -> CallEnded:
    """The model also learns of an edit, and of what a sub-agent did that its answer can't say."""
    if call.edited_input is not None and call.has_begun:
        result = result.model_copy(update={"edited_input": call.edited_input})
    if history.inside(call.id):
        begun = [each for each in history.calls_inside(call.id) if each.has_begun]
        told = [each for each in begun if outcome_of(each) == "unknown"]
        if result.status != "ok":
            told = [each for each in begun if each.id in history.gated or each in told]
        if told:
            result = result.model_copy(update={"note": record_of(told, with_results=False)})
    return CallEnded(call_id=call.id, result=result)


def closing(history: History, cause: str, which: Callable[[str], bool]) -> list[Change]:
    """The changes that close the open calls and waits whose ids `which` picks."""
    changes: list[Change] = [
        WaitSettled(hook_id=id, status="cancelled") for id in history.pending if which(id)
    ]
    if ids := [id for id in history.open_calls if which(id)]:
        # A sub-agent's calls end first, since its own result tells of them.
        history = history.copy()
        for id in sorted(ids, key=lambda id: -len(history.ancestors(id))):
            call = history.call(id)
            result = call.result_if_closed(cause)
            if history.inside(id):  # A sub-agent does nothing by itself, so nothing is unknown.
                result = ToolResult(status="error", output=f"This agent did not finish: {cause}.")
            changes.append(ending(history, call, result))
            changes[-1].apply(history)
    return changes
