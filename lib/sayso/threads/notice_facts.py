"""What a notice says, read from its thread."""

from typing import Any, NotRequired, TypedDict

from sayso.conversation.grants import grant
from sayso.data import present
from sayso.threads.records import NoticeFacts, OwedNotice
from sayso.threads.state import Thread
from sayso.threads.views import CallView, View, call_view


class CallFacts(CallView):
    call_id: str
    #: Present if the call ran under a grant.
    grant_id: NotRequired[str]


class FailureFacts(TypedDict):
    code: str
    message: str


class TurnFacts(TypedDict):
    message_id: str
    text: str
    error: FailureFacts | None


def facts_of(thread: Thread, owed: OwedNotice) -> NoticeFacts:
    if owed.facts:
        return owed.facts
    history, data = thread.history, dict[str, Any]()
    if owed.type == "turn.ended":
        failure, text = thread.failures.get(owed.subject), history.last_text(owed.subject)
        data = {"message_id": owed.subject, "text": text, "error": failure and dict(failure)}
    elif owed.type in ("call.unknown", "grant.used"):
        call = history.call(owed.subject)
        data = {"call_id": call.id, **call_view(call), **present(grant_id=call.grant_id)}
    elif owed.type.startswith("grant.") and owed.subject in history.grants:
        data.update(View(thread, None).grant(grant(history, owed.subject)))
    else:
        data.update(View(thread, None).approval(history.wait(owed.subject)))
    owner = thread.owner
    return NoticeFacts(tenant=owner.tenant, owner=owner.id, thread_id=thread.id or "", data=data)


def kept_after_deletion(thread: Thread) -> dict[str, OwedNotice]:
    """The notices that a thread owes. Like its audit trail, they keep the words of gated calls."""
    kept = {}
    for id, owed in thread.notices.items():
        facts = facts_of(thread, owed)
        if not owed.facts and facts.data.get("call_id") not in thread.history.gated:
            blank: dict[str, Any] = {"text": "", "input": {}, "details": None, "votes": []}
            data = {name: blank.get(name, value) for name, value in facts.data.items()}
            facts = facts.model_copy(update={"data": data})
        kept[id] = owed.model_copy(update={"facts": facts})
    return kept
