"""The audit trail: a view of the journal, so it can't disagree with what happened."""

from collections.abc import Sequence
from typing import Any

from sayso.data import present
from sayso.ids import iso
from sayso.messages import ToolResult, Wait
from sayso.threads.records import Batch, Record
from sayso.threads.state import Thread

AuditEntry = dict[str, Any]

_OUTPUT_CHARACTERS = 2_000


def trail(batches: Sequence[Batch]) -> list[AuditEntry]:
    thread, entries = Thread(), list[AuditEntry]()
    for batch in batches:
        for index, record in enumerate(batch.records):
            thread.apply(record, batch, index)
            if record.type == "deleted":
                entries = list(record.audit)
            elif entry := _entry(thread, record):
                entries.append({"at": iso(batch.at), **entry})
    return entries


def for_the_owner(entry: AuditEntry) -> AuditEntry:
    """Without anyone's roles, or details that were meant for a role."""
    hidden = ("roles", "details") if entry.get("role") else ("roles",)
    return {name: value for name, value in entry.items() if name not in hidden}


def kept_after_deletion(
    entries: Sequence[AuditEntry], by: str, at: float
) -> tuple[AuditEntry, ...]:
    kept = [
        entry
        for entry in entries
        if entry.get("gated") or entry.get("cleared_by") or entry["event"] == "deleted"
    ]
    return (*kept, {"at": iso(at), "event": "deleted", "by": by})


def _entry(thread: Thread, record: Record) -> AuditEntry | None:
    match record.type:
        case "part" if isinstance(wait := record.part, Wait):
            rule = {"role": wait.role, "count": wait.count}
            expires_at = wait.expires_at and iso(wait.expires_at)
            asked = {"by": thread.owner.id, "input": wait.input, "details": wait.metadata}
            return _of_wait("asked", thread, wait.hook_id, **asked, **rule, expires_at=expires_at)
        case "voted":
            event = {True: "approved", False: "denied", None: "answered"}[record.granted]
            who = {"by": record.by.id, "source": record.by.source, "roles": list(record.by.roles)}
            said = {"reason": record.reason, "input": record.input, "data": record.data}
            return _of_wait(event, thread, record.hook_id, **who, **said)
        case "expired":
            return _of_wait("expired", thread, record.hook_id)
        case "settled" if record.status == "cancelled":
            return _of_wait("withdrawn", thread, record.hook_id)
        case "started" | "held":
            return _of_call(record.type, thread, record.call_id)
        case "ended":
            return {**_of_call("ended", thread, record.call_id), **_outcome(record.result)}
        case "late":
            call = {"call_id": record.call_id, "tool": record.tool, "gated": record.gated}
            return {"event": "late-result", **call, **_outcome(record.result)}
        case "stop" | "cut":
            return {"event": {"stop": "stopped", "cut": "cut"}[record.type], "by": thread.owner.id}
    return None


def _of_wait(event: str, thread: Thread, wait_id: str, **facts: Any) -> AuditEntry | None:
    wait = thread.history.wait(wait_id)
    if not wait.asks_people:
        return None
    return {
        "event": event,
        "approval_id": wait_id,
        "call_id": wait.tool_call_id,
        "tool": wait.label,
        "gated": bool(wait.tool_call_id and thread.history.call(wait.tool_call_id).approval),
        **present(**facts),
    }


def _of_call(event: str, thread: Thread, call_id: str) -> AuditEntry:
    call = thread.history.call(call_id)
    about = {"call_id": call_id, "tool": call.part.name, "gated": call.approval is not None}
    if call.part.cleared_by:
        about["cleared_by"] = call.part.cleared_by
    return {"event": event, **about, **({"input": call.input} if event == "started" else {})}


def _outcome(result: ToolResult) -> AuditEntry:
    text = result.output_text
    cut = {"output_truncated": True} if len(text) > _OUTPUT_CHARACTERS else {}
    return {"outcome": result.status, "output": text[:_OUTPUT_CHARACTERS], **cut}
