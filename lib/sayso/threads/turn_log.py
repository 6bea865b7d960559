"""The one log line of a turn: ids, timings, usage and outcome, and never any text."""

import logging
from collections.abc import Sequence
from typing import Any

from sayso.conversation.changes import Change
from sayso.errors import SaysoError
from sayso.messages import total_usage
from sayso.threads.engine import Engine
from sayso.threads.state import Thread

turn_log = logging.getLogger("sayso.turn")


def summary(
    engine: Engine,
    thread: Thread,
    changes: Sequence[Change],
    outcome: str,
    error: SaysoError | None,
    seconds: float,
) -> dict[str, Any]:
    added = [change.message for change in changes if change.type == "message"]
    steps = [message for message in added if message.model]
    return {
        "event": "turn",
        "app": engine.app,
        "tenant": thread.owner.tenant,
        "owner": thread.owner.id,
        "thread_id": thread.id,
        "message_id": thread.reply_id,
        "model": engine.model.id,
        "outcome": outcome,
        "error": error and error.code,
        "steps": len(steps),
        "duration_ms": round(seconds * 1000),
        "model_ms": sum(step.duration_ms or 0 for step in steps),
        "usage": vars(total_usage(steps)),
    }
