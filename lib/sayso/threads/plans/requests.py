"""The whole plan of each request that can start a turn. It ends in a claim if work is owed."""

from typing import Any, NamedTuple

from sayso.conversation.submissions import Continuation, Decision, Prompt
from sayso.errors import ConflictError, ForbiddenError, NotFoundError, SaysoError
from sayso.principal import Principal
from sayso.threads.access import find_wait
from sayso.threads.config import Config
from sayso.threads.plans import prompting, voting
from sayso.threads.plans.closing import existing, expire
from sayso.threads.plans.leasing import Lease, claim_for
from sayso.threads.state import Thread
from sayso.threads.write import Write


class Sender(NamedTuple):
    config: Config
    person: Principal
    #: The request's extra fields, for `create_app(context=)`.
    context: dict[str, Any] | None = None


class Taken(NamedTuple):
    """What came of a request."""

    #: The reply that it concerns.
    reply_id: str
    #: Why some of its decisions were not recorded.
    refusals: tuple[SaysoError, ...] = ()


def prompt(sender: Sender, thread_id: str, sent: Prompt, write: Write, lease: Lease) -> Taken:
    expire(write)
    sent = sent._replace(message=prompting.with_files_in_place(write.thread, sent.message))
    if prompting.is_repeat(write.thread, sent):
        _note_again(write, sender)
    else:
        prompting.note_caller(write, sender.config.caller(sender.person, sender.context))
        prompting.begin_reply(write, thread_id, sent)
    return _claim(write, lease, Taken(write.thread.replies[sent.message.id]))


def go_on(sender: Sender, sent: Continuation, write: Write, lease: Lease) -> Taken:
    """A chat client's answers. One that can't count doesn't keep the others from counting."""
    existing(write.thread)
    expire(write)
    voting.take_client_results(write, sent.results)
    refusals = []
    for decision in sent.decisions:
        try:
            voting.vote(write, sender.person, decision)
        except (ConflictError, ForbiddenError) as error:
            refusals.append(error)
    _note_again(write, sender)
    if sent.decisions:
        reply_id = _reply_of(write.thread, sender.person, sent.decisions[-1])
    elif sent.reply_id is not None and sent.reply_id in write.thread.replies.values():
        reply_id = sent.reply_id
    else:
        raise NotFoundError("This thread has no such reply to go on with. Reload it.")
    return _claim(write, lease, Taken(reply_id, tuple(refusals)))


def decide(sender: Sender, decision: Decision, write: Write, lease: Lease | None) -> Taken:
    """With no lease, the vote is only recorded."""
    expire(write)
    voting.vote(write, sender.person, decision)
    if write.thread.is_owned_by(sender.person):
        _note_again(write, sender)
    return _claim(write, lease, Taken(_reply_of(write.thread, sender.person, decision)))


def _claim(write: Write, lease: Lease | None, taken: Taken) -> Taken:
    if lease:
        claim_for(write, lease, taken.reply_id)
    return taken


def _note_again(write: Write, sender: Sender) -> None:
    caller = sender.config.caller_again(write.thread, sender.person, sender.context)
    prompting.note_caller(write, caller)


def _reply_of(thread: Thread, person: Principal, decision: Decision) -> str:
    wait = find_wait(thread, person, decision.approval_id)
    return thread.history.step_of(wait.hook_id).reply_id or ""
