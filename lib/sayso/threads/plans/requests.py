"""The whole plan of each request that can start a turn. It ends in a claim if work is owed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sayso.conversation.submissions import Continuation, Decision, Prompt
from sayso.errors import ConflictError, ForbiddenError, NotFoundError, SaysoError
from sayso.principal import Principal
from sayso.threads.access import find_wait
from sayso.threads.config import Config
from sayso.threads.plans import prompting, voting
from sayso.threads.plans.closing import existing, expire
from sayso.threads.plans.leasing import Lease, claim_for
from sayso.threads.records import Caller
from sayso.threads.state import Thread
from sayso.threads.write import Write


class Sender(NamedTuple):
    config: Config
    person: Principal
    #: The request's extra fields, for `create_app(context=)`.
    context: dict[str, Any] | None = None
    #: They have a limit of tokens a day, and the refusal of a new message if it is used up.
    is_metered: bool = False
    refusal: SaysoError | None = None


class Taken(NamedTuple):
    """What came of a request."""

    #: The reply that it concerns.
    reply_id: str
    #: Why some of its decisions were not recorded, by their place in the request.
    refusals: Mapping[int, SaysoError] = {}
    #: The reply's calls still waited when the chat went on, so any turn may be for them.
    follows_all: bool = False
    person: Principal | None = None


def prompt(sender: Sender, thread_id: str, sent: Prompt, write: Write, lease: Lease) -> Taken:
    expire(write)
    sent = sent._replace(message=prompting.with_files_in_place(write.thread, sent.message))
    if prompting.is_repeat(write.thread, sent):
        _note_again(write, sender)
    elif sender.refusal:
        raise sender.refusal
    else:
        caller = sender.config.caller(sender.person, sender.context)
        prompting.note_caller(write, _metered(caller, sender.is_metered))
        prompting.begin_reply(write, thread_id, sent)
    return _claim(write, sender, lease, Taken(write.thread.replies[sent.message.id]))


def go_on(sender: Sender, sent: Continuation, write: Write, lease: Lease) -> Taken:
    """A chat client's answers. One that can't count doesn't keep the others from counting."""
    existing(write.thread)
    expire(write)
    voting.take_client_results(write, sent.results)
    refusals: dict[int, SaysoError] = {}
    for at, decision in enumerate(sent.decisions):
        try:
            voting.vote(write, sender.person, decision)
        except (ConflictError, ForbiddenError) as error:
            refusals[at] = error
    _note_again(write, sender)
    if sent.decisions:
        reply_id = _reply_of(write.thread, sender.person, sent.decisions[-1])
    elif sent.reply_id is not None and sent.reply_id in write.thread.replies.values():
        reply_id = sent.reply_id
    else:
        raise NotFoundError("This thread has no such reply to go on with. Reload it.")
    return _claim(write, sender, lease, Taken(reply_id, refusals))


def decide(sender: Sender, decision: Decision, write: Write, lease: Lease | None) -> Taken:
    """With no lease, the vote is only recorded."""
    expire(write)
    voting.vote(write, sender.person, decision)
    if write.thread.is_owned_by(sender.person):
        _note_again(write, sender)
    return _claim(write, sender, lease, Taken(_reply_of(write.thread, sender.person, decision)))


def decide_many(
    sender: Sender,
    decisions: Sequence[Decision],
    unrunnable: Mapping[int, SaysoError],
    write: Write,
    lease: Lease,
) -> Taken:
    """Each decision fails alone. `unrunnable` says why a yes, unless it repeats one, is refused."""
    expire(write)
    refusals, reply_id = dict[int, SaysoError](), None
    for at, decision in enumerate(decisions):
        try:
            voting.vote(write, sender.person, decision, unrunnable.get(at))
            reply_id = _reply_of(write.thread, sender.person, decision)
        except SaysoError as error:
            refusals[at] = error
    if reply_id is None:
        return Taken("", refusals)
    if write.thread.is_owned_by(sender.person):
        _note_again(write, sender)
    return _claim(write, sender, lease, Taken(reply_id, refusals, follows_all=True))


def _claim(write: Write, sender: Sender, lease: Lease | None, taken: Taken) -> Taken:
    taken = taken._replace(person=sender.person)
    thread, id = write.thread, taken.reply_id
    if id != thread.reply_id and any(
        thread.history.step_of(each).reply_id == id for each in thread.open_ids
    ):
        taken = taken._replace(follows_all=True)
    if lease:
        claim_for(write, lease, id)
    return taken


def _metered(caller: Caller, is_metered: bool) -> Caller:
    return caller.model_copy(update={"metered": True}) if is_metered else caller


def _note_again(write: Write, sender: Sender) -> None:
    caller = sender.config.caller_again(write.thread, sender.person, sender.context)
    prompting.note_caller(write, _metered(caller, write.thread.is_metered))


def _reply_of(thread: Thread, person: Principal, decision: Decision) -> str:
    wait = find_wait(thread, person, decision.approval_id)
    return thread.history.step_of(wait.hook_id).reply_id or ""
