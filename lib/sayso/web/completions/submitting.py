"""Which turn a request belongs to. These clients name no message, and often no thread.

A prompt is known by its request's digest. Each time that it is asked is numbered, and has a message
id of its own. Many end users may share one key and one first message, so a request joins the
latest asking only if it is marked as a retry, or names its conversation.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sayso.conversation.calls import calls_of
from sayso.conversation.submissions import ClientResult, Continuation, Decision, Prompt
from sayso.errors import ConflictError, NotFoundError
from sayso.ids import now
from sayso.messages import Message
from sayso.principal import Principal
from sayso.protocols.openai import CompletionRequest, answer_to
from sayso.threads import Threads, access
from sayso.threads.state import Thread
from sayso.threads.watch import Watch

#: How long after a turn's end an SDK's own retry gets its answer. A retry's first try may never
#: have arrived, and then an older turn is not the one that it means.
RETRY_SECONDS = 3600
#: How long a turn whose tools ran, but whose answer nobody got, is kept for whoever asks again.
UNDELIVERED_SECONDS = 900

#: Each may cost a read of the store.
_MAX_IDS_TRIED = 8


class Asking(NamedTuple):
    thread: Thread
    message: Message


async def submit_prompt(
    threads: Threads, principal: Principal, asked: CompletionRequest, *, is_retry: bool
) -> Watch:
    thread_id, thread = await _named_thread(threads, principal, asked)
    if thread_id is None:
        made, number = await _askings_in_own_threads(threads, principal, asked.digest)
    else:
        made = _askings_in(thread, asked.digest) if thread else []
        number = len(made)
    latest = max(reversed(made), key=lambda asking: asking.message.created_at, default=None)
    if latest and latest.thread.id and (is_retry or thread_id) and _is_joined(latest, is_retry):
        return await threads.submit(
            principal, latest.thread.id, Prompt(latest.message), asked.extra
        )
    new = _count_unheard(thread, asked) if thread else 1
    parts = tuple(part for _, parts in asked.said[-new:] for part in parts)
    earlier = [] if thread else asked.messages[:-1]
    while True:
        message = Message(id=_asking_id(asked.digest, number), role="user", parts=parts)
        prompt = Prompt(message, earlier=earlier, must_be_new=not (is_retry or thread_id))
        try:
            id = message.id if thread_id is None else thread_id
            return await threads.submit(principal, id, prompt, asked.extra)
        except ConflictError as error:
            if error.code != "taken":
                raise
            number += 1


async def submit_answers(threads: Threads, owner: Principal, asked: CompletionRequest) -> Watch:
    thread = await threads.read_own(owner, next(iter(asked.answers)))
    if thread.id is None or asked.conversation_id not in (None, thread.id):
        raise access.no_such_approval()
    decisions: list[Decision] = []
    results: list[ClientResult] = []
    for id, content in asked.answers.items():
        wait = access.any_wait(thread, id)
        answer = answer_to(wait, content)
        if isinstance(answer, ClientResult):
            results.append(answer)
        else:
            decisions.append(answer._replace(approval_id=id))
    sent = Continuation(thread.history.step_of(wait.hook_id).reply_id, decisions, results)
    watch = await threads.submit(owner, thread.id, sent, asked.extra)
    # For these two the response says who is awaited, or asks again with the edited arguments.
    # For any other, a 200 would pass for agreement.
    for refusal in watch.refusals.values():
        if refusal.code not in ("forbidden", "edited"):
            raise refusal
    return watch


def has_acted(steps: Sequence[Message]) -> bool:
    return any(call.has_begun for step in steps for call in calls_of(step))


def _count_unheard(thread: Thread, asked: CompletionRequest) -> int:
    """How many of the user's last messages in a row are new to a stored thread.

    A client that got no answer to one still posts it, and its tools must not be asked for again.
    """
    prompts = (m for m in reversed(thread.history.messages) if m.is_prompt and not m.parent_call_id)
    heard = next((prompt.parts for prompt in prompts), ())
    for count in range(1, asked.unanswered):
        _, before = asked.said[-count - 1]
        if heard[-len(before) :] == before:
            return count
    return asked.unanswered


async def _named_thread(
    threads: Threads, principal: Principal, asked: CompletionRequest
) -> tuple[str | None, Thread | None]:
    """An approval in the history names its thread, where the model can see what really ran."""
    if asked.conversation_id is not None:
        return asked.conversation_id, await _stored(threads, principal, asked.conversation_id)
    for id in asked.call_ids[:_MAX_IDS_TRIED]:
        with suppress(NotFoundError):
            thread = await threads.read_own(principal, id)
            access.any_wait(thread, id)
            return thread.id, thread
    return None, None


async def _askings_in_own_threads(
    threads: Threads, principal: Principal, digest: str
) -> tuple[list[Asking], int]:
    """Some earlier askings, and a number that is free, in about 2 log n reads.

    The next search takes the same path as far as that number, so it meets the asking made there,
    whatever gaps deletion has left.
    """
    made: list[Asking] = []
    taken, free = -1, None
    while free is None or free - taken > 1:
        number = max(2 * taken + 1, 0) if free is None else (taken + free) // 2
        if thread := await _stored(threads, principal, _asking_id(digest, number)):
            made += _askings_in(thread, digest)
            taken = number
        else:
            free = number
    return made, free


def _askings_in(thread: Thread, digest: str) -> list[Asking]:
    prefix = _asking_id(digest, "")
    return [
        Asking(thread, message) for message in thread.history.all if message.id.startswith(prefix)
    ]


def _is_joined(asking: Asking, is_retry: bool) -> bool:
    thread, message = asking
    if message.id not in thread.replies:
        return False
    reply_id = thread.replies[message.id]
    steps = thread.history.reply(reply_id)
    if reply_id != thread.reply_id:
        return is_retry and now() - [message, *steps][-1].created_at < RETRY_SECONDS
    if thread.status(now()) != "idle":
        return True
    is_undelivered = thread.ending == "failed" or (thread.unwatched and thread.ending == "done")
    age = now() - thread.used_at
    return (is_retry and age < RETRY_SECONDS) or (
        has_acted(steps) and is_undelivered and age < UNDELIVERED_SECONDS
    )


async def _stored(threads: Threads, principal: Principal, thread_id: str) -> Thread | None:
    try:
        return await threads.read(principal, thread_id)
    except NotFoundError:
        return None


def _asking_id(digest: str, number: int | str) -> str:
    return f"v1-{digest}-{number}"
