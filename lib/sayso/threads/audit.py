"""The audit trail: a view of the journal, so it can't disagree with what happened."""

from collections.abc import Sequence
from typing import Any

from sayso.data import present
from sayso.errors import ForbiddenError
from sayso.ids import iso
from sayso.messages import ToolResult, Wait
from sayso.principal import Principal
from sayso.threads import access
from sayso.threads.fold import apply, begin_batch
from sayso.threads.records import Batch, Record, Voted
from sayso.threads.state import Thread
from sayso.threads.views import View

AuditEntry = dict[str, Any]

_OUTPUT_CHARACTERS = 2_000


def fold(batches: Sequence[tuple[int, Batch]]) -> tuple[Thread, list[AuditEntry]]:
    """The thread that these batches make, and its trail."""
    thread, entries = Thread(), list[AuditEntry]()
    for position, batch in batches:
        begin_batch(thread, position, batch)
        for index, record in enumerate(batch.records):
            is_refused = (
                record.type == "held" and not thread.history.call(record.call_id).part.started_at
            )
            apply(thread, record, batch, index)
            if record.type == "deleted":
                entries = list(record.audit)
            elif not is_refused and (entry := _entry(thread, record)):
                entries.append({"at": iso(batch.at), **entry})
    return thread, entries


def of_approval(
    thread: Thread, wait: Wait, entries: Sequence[AuditEntry], person: Principal
) -> list[AuditEntry]:
    if not access.may_audit(thread, person, wait):
        raise ForbiddenError(
            "An approval's audit entries are for those who decided it, afterwards."
        )

    def is_about_it(entry: AuditEntry) -> bool:
        if "approval_id" in entry:
            return bool(entry["approval_id"] == wait.hook_id)
        return wait.tool_call_id is not None and entry.get("call_id") == wait.tool_call_id

    own = filter(is_about_it, entries)
    is_limited = thread.is_owned_by(person) and not person.holds("admin")
    return list(map(for_the_owner, own) if is_limited else own)


def for_the_owner(entry: AuditEntry) -> AuditEntry:
    """Without anyone's roles, or details that were meant for a role."""
    hidden = ("roles", "details") if entry.get("role") else ("roles",)
    return {name: value for name, value in entry.items() if name not in hidden}


def kept_after_deletion(
    entries: Sequence[AuditEntry], by: str, at: float
) -> tuple[AuditEntry, ...]:
    kept = [
        e
        for e in entries
        if e.get("gated") or e.get("unasked") or e["event"] in ("deleted", "read")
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
            return _of_vote(thread, record)
        case "expired":
            return _of_wait("expired", thread, record.hook_id)
        case "settled" if record.status == "cancelled":
            return _of_wait("withdrawn", thread, record.hook_id)
        case "settled" if record.hook_id in thread.history.grants:
            bounds = View(thread, None).approval(thread.history.wait(record.hook_id))["remember"]
            return _of_wait(
                "granted", thread, record.hook_id, grant_id=record.hook_id, remember=bounds
            )
        case "revoked":
            who = {"by": record.by.id, "source": record.by.source}
            return _of_wait("revoked", thread, record.grant_id, grant_id=record.grant_id, **who)
        case "started" | "held":
            return _of_call(record.type, thread, record.call_id)
        case "callback":
            return _of_call("called-back", thread, record.call_id)
        case "ended":
            return {**_of_call("ended", thread, record.call_id), **_outcome(record.result)}
        case "late":
            call = {"call_id": record.call_id, "tool": record.tool, "gated": record.gated}
            return {"event": "late-result", **call, **_outcome(record.result)}
        case "read":
            return {"event": "read", "by": record.by.id, "source": record.by.source}
        case "stop" | "cut":
            return {"event": {"stop": "stopped", "cut": "cut"}[record.type], "by": thread.owner.id}
    return None


def _of_vote(thread: Thread, vote: Voted) -> AuditEntry | None:
    event = {True: "approved", False: "denied", None: "answered"}[vote.granted]
    who = {"by": vote.by.id, "source": vote.by.source, "roles": list(vote.by.roles)}
    said = {"reason": vote.reason, "input": vote.input, "data": vote.data}
    if vote.input is not None:
        wait = thread.history.wait(vote.hook_id)
        voided = [each.cast.by.id for each in thread.ballot(wait).voided]
        said |= {"edited": True, "voided": voided, "details": vote.details, "role": wait.role}
    return _of_wait(event, thread, vote.hook_id, **who, **said, remember=vote.remember)


def _of_wait(event: str, thread: Thread, wait_id: str, **facts: Any) -> AuditEntry | None:
    wait = thread.history.wait(wait_id)
    if not wait.asks_people:
        return None
    return {
        "event": event,
        "approval_id": wait_id,
        "call_id": wait.tool_call_id,
        "tool": wait.label,
        "gated": bool(wait.tool_call_id and thread.history.call(wait.tool_call_id).is_gated),
        **present(agent=wait.agent, **facts),
    }


def _of_call(event: str, thread: Thread, call_id: str) -> AuditEntry:
    call = thread.history.call(call_id)
    about = {"call_id": call_id, "tool": call.part.name, "gated": call.is_gated}
    more = present(
        agent=next(iter(thread.history.agents_of(call_id)[-1:]), None),
        grant_id=call.grant_id,
        unasked=call.part.cleared_by == "rule" or None,
        input=call.input if event == "started" else None,
    )
    return {"event": event, **about, **more}


def _outcome(result: ToolResult) -> AuditEntry:
    text = result.output_text
    cut = {"output_truncated": True} if len(text) > _OUTPUT_CHARACTERS else {}
    return {"outcome": result.status, "output": text[:_OUTPUT_CHARACTERS], **cut}
