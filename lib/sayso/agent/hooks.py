"""`ai.hook`, `ai.resolve_hook` and `ai.defer_hook`, which find their run by themselves."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from sayso.agent.answers import Answers
from sayso.agent.host import Host
from sayso.conversation.callbacks import hide, split_token, token_of, wait_id_of
from sayso.conversation.history import History
from sayso.data import MAX_DEPTH, plain
from sayso.errors import HookError
from sayso.messages import Settlement, ToolResult, Wait
from sayso.messages.seconds import MAX_WAIT_SECONDS, in_seconds

Payload = TypeVar("Payload", bound=BaseModel)


class Question(NamedTuple):
    label: str
    payload: type[BaseModel]
    metadata: dict[str, Any] | None
    role: str | None = None
    expires_in: float | None = None
    #: Why the last answer was refused, if it is being asked again.
    refusal: dict[str, Any] | None = None


#: Set by the loop or the tool call that is running.
asker: ContextVar[Callable[[Question], Awaitable[Any]] | None] = ContextVar("asker", default=None)


async def hook(
    label: str,
    *,
    payload: type[Payload],
    metadata: Mapping[str, Any] | None = None,
    role: str | None = None,
    expires_in: float | timedelta | None = None,
) -> Payload:
    """Ask a typed question, from a custom loop or a tool marked `reentrant=True`.

    The loop or tool may start again from the top once it is answered. The same label and metadata
    then give the answer at once. With `role`, only its holders may answer. After `expires_in`
    seconds, this raises `HookExpiredError`.
    """
    ask = asker.get()
    if ask is None:
        raise HookError("ai.hook works only in an agent's loop, or in a tool that it runs.")
    seconds = in_seconds(expires_in)
    if not (seconds is None or 0 < seconds <= MAX_WAIT_SECONDS):
        raise HookError("ai.hook's expires_in is a number of seconds above zero.")
    shown, role = plain(metadata and dict(metadata)), (role or "").strip() or None
    question = Question(label, payload, shown, role, seconds)
    answer: Payload = await ask(question)
    return answer


def resolve_hook(hook: Wait | str, data: Any, *, payload: type[BaseModel] | None = None) -> None:
    """Answer a hook, by itself, its id, a question's label or a callback's token. The first stands.

    Before `agent.run`, the answer is kept for this task's next run. One given by id also reaches
    a run in a task that this one starts, such as a streaming response's.
    """
    if payload is not None:
        payload.model_validate(data)  # Only checked: its validators convert when `hook` returns.
    key, answer = addressed(hook.hook_id if isinstance(hook, Wait) else hook, data)
    if answers := _answers_for(key):
        answers.give(key, answer)
    else:
        kept = [each for each in _registered.get() if each.is_available]
        _registered.set((*kept, _Registered(key, answer, _task())))


def defer_hook(hook: Wait | str) -> None:
    """Stop waiting for a hook. The run ends once its other work is done, and can be resumed."""
    key = hook.hook_id if isinstance(hook, Wait) else hook
    if answers := _answers_for(key):
        answers.defer(key)


def addressed(key: str, data: Any) -> tuple[str, Settlement]:
    """A callback is answered by its token, which is kept out of the result."""
    prefix, secret = split_token(key)
    answer = _settlement_of(data)
    if prefix != Host.id_prefix or key != token_of(prefix, secret):
        return key, answer
    result = answer.resolution
    result = result if isinstance(result, ToolResult) else ToolResult(status="ok", output=result)
    hidden = result.model_copy(update={"output": hide(secret, result.output)})
    return wait_id_of(prefix, secret), Settlement("resolved", hidden)


def _settlement_of(data: Any) -> Settlement:
    if isinstance(data, ToolResult):
        return Settlement("resolved", data.model_copy(update={"output": plain(data.output)}))
    if isinstance(data, BaseModel):
        data = data.model_dump(mode="json", by_alias=True)
    # Arguments and results sit one level down in it.
    return Settlement("resolved", plain(data, MAX_DEPTH + 1))


@dataclass
class _Registered:
    """An answer for a run that hasn't begun."""

    key: str
    settlement: Settlement
    #: None for plain code, which may go on to call `asyncio.run`.
    task: asyncio.Task[Any] | None
    is_taken: bool = False

    @property
    def is_available(self) -> bool:
        # Servers can pass a finished request's context on to the connection's next request.
        return not self.is_taken and not (self.task and self.task.done())


class _OpenRun(NamedTuple):
    history: History
    answers: Answers
    task: asyncio.Task[Any] | None


_registered: ContextVar[tuple[_Registered, ...]] = ContextVar("sayso_answers", default=())
_open_runs: list[_OpenRun] = []


@contextmanager
def answerable(history: History, answers: Answers) -> Iterator[None]:
    """Give a run the answers registered for it, and those that come during the block."""
    run = _OpenRun(history, answers, _task())
    for each in _registered.get():
        if each.is_available and (each.task in (run.task, None) or each.key in history.pending):
            each.is_taken = True
            answers.give(each.key, each.settlement)
    _open_runs.append(run)
    try:
        yield
    finally:
        _open_runs.remove(run)


def _answers_for(key: str) -> Answers | None:
    """Any task or thread may answer a run that waits, since a wait's id is unguessable."""
    task, runs = _task(), _open_runs[::-1]
    own = [run for run in runs if run.task is task]
    waiting = [run for run in runs if not run.answers.is_deferred(key)]
    asking = (run for run in (*own, *waiting) if key in run.history.pending)
    found = next(asking, own[0] if own else None)
    return found.answers if found else None


def _task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
