"""Which records owe a notice."""

from collections.abc import Mapping

from sayso.conversation import changes
from sayso.conversation.history import History
from sayso.messages import Wait
from sayso.threads import records
from sayso.threads.ballots import Ballot
from sayso.threads.records import NoticeType, Record


def notice_of(
    record: Record, history: History, ballots: Mapping[str, Ballot], reply_id: str | None
) -> tuple[NoticeType, str] | None:
    """Its type and subject, for a record that has just been applied."""
    match record:
        case changes.PartAdded(part=Wait(hook_id=id)):
            kind: NoticeType = "approval.asked"
        case records.Voted(hook_id=id) if ballots[id].verdict:
            kind = "approval.decided"
        case records.Expired(hook_id=id):
            kind = "approval.expired"
        case changes.WaitSettled(hook_id=id, status="cancelled"):
            kind = "approval.withdrawn"
        case changes.WaitSettled(hook_id=id) if id in history.grants:
            return "grant.made", id
        case changes.CallStarted(call_id=id) if _is_first_start_under_a_grant(history, id):
            return "grant.used", id
        case records.Revoked(grant_id=id):
            return "grant.revoked", id
        case changes.CallEnded(call_id=id, result=result) if result.status == "unknown":
            return "call.unknown", id
        case records.Released(unwatched=True, earlier=None, ending="done" | "failed") if reply_id:
            return "turn.ended", reply_id
        case _:
            return None
    return (kind, id) if history.wait(id).asks_people else None


def _is_first_start_under_a_grant(history: History, call_id: str) -> bool:
    call = history.call(call_id)
    return call.grant_id is not None and not call.waits
