"""Which turn a request belongs to. These clients name no message, and often no thread.

A prompt is known by its request's digest. Each use of it is numbered, which gives it its own
message id. Many end users may share one key and one first message, so a request joins the latest
use only if it is marked as a retry, or names its conversation.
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
from sayso.protocols.openai.hooks import is_asked_of_clients
from sayso.threads import Threads, access
from sayso.threads.state import Thread
from sayso.threads.views import View
from sayso.threads.watch import Watch
from sayso.web.completions.matching import addition_to
from sayso.web.completions.news import PREFIX, News

#: How long after a turn's end an SDK's own retry gets its answer. A retry's first try may never
#: have arrived, and then an older turn is not the one that it means.
RETRY_SECONDS = 3600
#: How long a turn whose tools ran, but whose answer nobody got, is kept for whoever asks again.
UNDELIVERED_SECONDS = 900

#: Each may cost a read of the store.
_MAX_IDS_TRIED = 8


class Use(NamedTuple):
    """One time that a request was made, as its thread has stored it."""

    thread: Thread
    message: Message


async def submit_prompt(
    threads: Threads, principal: Principal, asked: CompletionRequest, *, is_retry: bool
) -> Watch:
    thread_id, thread = await _named_thread(threads, principal, asked)
    if thread_id is None:
        uses, number = await _uses_in_own_threads(threads, principal, asked.digest)
    else:
        uses = _uses_in(thread, asked.digest) if thread else []
        number = len(uses)
    latest = max(reversed(uses), key=lambda use: use.message.created_at, default=None)
    if latest and latest.thread.id and (is_retry or thread_id) and _should_join(latest, is_retry):
        return await threads.submit(
            principal, latest.thread.id, Prompt(latest.message), asked.extra
        )
    parts, earlier, instead_of = addition_to(thread, asked)
    is_own = not (is_retry or thread_id)
    while True:
        message = Message(id=_message_id(asked.digest, number), role="user", parts=parts)
        prompt = Prompt(message, earlier=earlier, instead_of=instead_of, must_be_new=is_own)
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
        if not is_asked_of_clients(wait):
            raise access.no_such_approval()
        answer = answer_to(wait, content)
        if isinstance(answer, ClientResult):
            results.append(answer)
        else:
            decisions.append(answer._replace(approval_id=id))
    sent = Continuation(thread.history.step_of(wait.hook_id).reply_id, decisions, results)
    watch = await threads.submit(owner, thread.id, sent, asked.extra)
    # After `forbidden` the response says who is awaited, and after `edited` it asks again. After
    # any other refusal, a 200 would look as if the answer had been taken.
    for refusal in watch.refusals.values():
        if refusal.code not in ("forbidden", "edited"):
            raise refusal
    return watch


async def finish_later_reply(
    threads: Threads, owner: Principal, watch: Watch, asked: CompletionRequest
) -> None:
    """A repeat waits for the reply that tells of its calls, and tries a failed one again."""
    thread = watch.journal.state
    news = News(thread, watch.reply_id)
    if thread.id and news.unfinished in news.chain[1:]:
        later = await threads.submit(owner, thread.id, Continuation(news.unfinished), asked.extra)
        await later.wait()
        if later.error:
            raise View(thread, owner).error(later.error)


def has_acted(steps: Sequence[Message]) -> bool:
    return any(call.has_begun for step in steps for call in calls_of(step))


async def _named_thread(
    threads: Threads, principal: Principal, asked: CompletionRequest
) -> tuple[str | None, Thread | None]:
    """A wait in the history names its thread, where the model can see what really ran."""
    if asked.conversation_id is not None:
        return asked.conversation_id, await _stored(threads, principal, asked.conversation_id)
    for id in asked.call_ids[:_MAX_IDS_TRIED]:
        with suppress(NotFoundError):
            thread = await threads.read_own(principal, id)
            access.any_wait(thread, id)
            return thread.id, thread
    return None, None


async def _uses_in_own_threads(
    threads: Threads, principal: Principal, digest: str
) -> tuple[list[Use], int]:
    """Some earlier uses, and a number that is free, in about 2 log n reads.

    The next search takes the same path as far as that number, so it meets the use made there,
    whatever gaps deletion has left.
    """
    uses: list[Use] = []
    taken, free = -1, None
    while free is None or free - taken > 1:
        number = max(2 * taken + 1, 0) if free is None else (taken + free) // 2
        if thread := await _stored(threads, principal, _message_id(digest, number)):
            uses += _uses_in(thread, digest)
            taken = number
        else:
            free = number
    return uses, free


def _uses_in(thread: Thread, digest: str) -> list[Use]:
    prefix = _message_id(digest, "")
    return [Use(thread, message) for message in thread.history.all if message.id.startswith(prefix)]


def _should_join(use: Use, is_retry: bool) -> bool:
    thread, message = use
    if message.id not in thread.replies:
        return False
    history, news = thread.history, News(thread, thread.replies[message.id])
    is_last, pieces = thread.reply_id in news.chain, news.own()
    is_open = any(history.step_of(id).reply_id in news.chain for id in thread.open_ids)
    if is_open or (is_last and thread.owes_reply) or news.untold_ends():
        return True
    if not all(map(news.told_in, pieces)):
        return True
    steps = [step for id in news.chain for step in history.reply(id)]
    age = now() - (thread.used_at if is_last else [message, *steps][-1].created_at)
    is_unseen = thread.ending == "failed" or (thread.unwatched and thread.ending == "done")
    may_lack_it = bool(pieces) or (is_last and is_unseen and has_acted(steps))
    return (is_retry and age < RETRY_SECONDS) or (may_lack_it and age < UNDELIVERED_SECONDS)


async def _stored(threads: Threads, principal: Principal, thread_id: str) -> Thread | None:
    try:
        return await threads.read(principal, thread_id)
    except NotFoundError:
        return None


def _message_id(digest: str, number: int | str) -> str:
    return f"{PREFIX}{digest}-{number}"
