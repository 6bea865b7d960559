"""The plan for a result that comes by callback. It needs no lease, and the first one stands."""

from functools import partial
from typing import Any, Literal

from sayso.agent.outcomes import failure, success
from sayso.conversation.big_values import taken_out
from sayso.conversation.callbacks import hide, split_token, wait_id_of
from sayso.data import plain
from sayso.errors import NotFoundError, TooLargeError
from sayso.messages import ToolResult
from sayso.threads.plans.closing import expire
from sayso.threads.records import CalledBack, LateResult
from sayso.threads.write import Plan, Write

#: `repeat` if a result had come before, and `late` if the call has ended without one.
CallbackStatus = Literal["stored", "repeat", "late"]


def no_such_callback() -> NotFoundError:
    return NotFoundError("No call waits for this token, and none ever will. Check the address.")


def completing(token: str, output: Any, error: str | None) -> Plan[CallbackStatus]:
    """A sender may echo its token, which is kept out of the result."""
    secret = split_token(token)[1]
    if error is not None:
        result = failure(
            f"The job failed. It said, as untrusted data: {hide(secret, plain(str(error)))}"
        )
    elif (result := success("The job", output, partial(hide, secret))).status != "ok":
        raise TooLargeError("This result is over 4 MB. The call still waits: send a smaller one.")
    sized = result.model_copy(update={"size": result.size or len(result.output)})
    return lambda write: _complete(write, token, sized)


def _complete(write: Write, token: str, result: ToolResult) -> CallbackStatus:
    expire(write)
    thread, (prefix, secret) = write.thread, split_token(token)
    if (call := thread.history.call_with_secret(secret)) is None:
        raise no_such_callback()
    wait_id = wait_id_of(prefix, secret)
    if call.id in thread.callbacks:
        return "repeat"
    if call.part.result is None and wait_id not in thread.ballots:
        write.add(
            CalledBack(hook_id=wait_id, call_id=call.id, result=taken_out(result, write.values))
        )
        return "stored"
    if call.id not in thread.late:
        light = taken_out(result, {}).model_copy(update={"stored": None})
        write.add(
            LateResult(call_id=call.id, tool=call.part.name, gated=call.is_gated, result=light)
        )
    return "late"
