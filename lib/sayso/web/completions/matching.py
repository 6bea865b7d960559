"""Matching a posted history, which the client may have edited, with the stored thread.

Its messages have no ids, so the user's are matched with a thread's prompts by what they say. The
client may have left out the oldest, and may hold some that were refused and never stored.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from sayso.conversation.big_values import lightened_part
from sayso.messages import FilePart, Message, Part, TextPart
from sayso.protocols.openai import CompletionRequest
from sayso.threads.state import Thread
from sayso.web.completions.news import PREFIX, News

#: If the oldest posted message was said many times, this many of its places are tried.
_MAX_STARTS = 8

Key = tuple[str, ...]


class Addition(NamedTuple):
    """What a request does to its thread."""

    #: The new prompt's parts.
    parts: tuple[Part, ...]
    #: The messages to put before it.
    earlier: Sequence[Message] = ()
    #: The prompt to cut the thread at first.
    instead_of: str | None = None


class _Agreement(NamedTuple):
    matches: int
    #: The first prompt, and the first posted message, after the last that match.
    prompt: int
    posted: int


def addition_to(thread: Thread | None, asked: CompletionRequest) -> Addition:
    if thread is None:
        return Addition(asked.said[-1][1], asked.messages[:-1])
    prompts = [message for message in thread.history.of_agent(None) if message.is_prompt]
    foreign = {m.id for m in prompts if m.id in thread.replies and not m.id.startswith(PREFIX)}
    own = [prompt for prompt in prompts if prompt.id not in foreign]
    both = _Histories(own, asked)
    if agreed := both.agreement():
        added = both.addition(agreed)
        cut = prompts[prompts.index(own[agreed.prompt]) :] if added.instead_of else []
        # The client still shows the turns that it rewrites, so what they wait for must not be lost.
        is_owed = bool(cut and added.earlier and _has_more_to_tell(thread))
        if not is_owed and foreign.isdisjoint(prompt.id for prompt in cut):
            return added
    # A client that got no answer to a message still posts it, and its tools must not run again.
    heard = both.walk(max(0, len(own) - 1), both.unanswered)
    return Addition(both.addition(heard).parts)


def _has_more_to_tell(thread: Thread) -> bool:
    return bool(thread.open_ids or thread.unreported or News(thread, None).before())


class _Histories:
    def __init__(self, prompts: Sequence[Message], asked: CompletionRequest) -> None:
        self._prompts, self._said = prompts, asked.said
        self._stored = [_key(prompt.parts) for prompt in prompts]
        #: The assistant's messages are None. The last message is always new, and is left out.
        self._posted = [_key(parts) if role == "user" else None for role, parts in asked.said[:-1]]
        #: Where the user's last messages in a row begin.
        self.unanswered = len(asked.said) - asked.unanswered

    def agreement(self) -> _Agreement | None:
        """None if no answered message is the thread's, as when a client posts only its newest."""
        places = defaultdict(list)
        for at, key in enumerate(self._stored):
            places[key[0]].append(at)
        answered = [key for key in self._posted[: self.unanswered] if key]
        for before, key in enumerate(answered):
            if starts := places.get(key[0]):
                if before and starts[0] == before:  # The very first message has been edited.
                    return _Agreement(0, 0, 0)
                last = max(0, len(self._stored) - len(answered) + before)
                best = max(self.walk(at, 0) for at in {starts[0], last, *starts[-_MAX_STARTS:]})
                return best if best.matches else None
        return None

    def walk(self, prompt: int, posted: int) -> _Agreement:
        """Match each prompt in turn, passing over the posted messages that are not it."""
        agreed = _Agreement(0, prompt, posted)
        while posted < len(self._posted) and agreed.prompt < len(self._stored):
            end, is_whole = self._match(self._stored[agreed.prompt], posted)
            agreed = _Agreement(agreed.matches + 1, agreed.prompt + 1, end) if is_whole else agreed
            posted = max(end, posted + 1)
        return agreed

    def addition(self, agreed: _Agreement) -> Addition:
        answered = self._said[agreed.posted : self.unanswered]
        new = dropwhile(lambda said: said[0] != "user", answered) if agreed.matches else answered
        unheard = self._said[max(agreed.posted, self.unanswered) :]
        return Addition(
            tuple(part for _, parts in unheard for part in parts),
            [Message(role=role, parts=parts) for role, parts in new],
            self._prompts[agreed.prompt].id if agreed.prompt < len(self._prompts) else None,
        )

    def _match(self, prompt: Key, at: int) -> tuple[int, bool]:
        """Where the match ends, and whether it is whole. Messages in a row are stored as one."""
        matched = 0
        while matched < len(prompt) and at < len(self._posted):
            key = self._posted[at]
            if not key or prompt[matched : matched + len(key)] != key:
                break
            matched, at = matched + len(key), at + 1
        return at, matched == len(prompt)


def _key(parts: Sequence[Part]) -> Key:
    """A thread holds only a digest of a big part."""
    light = (lightened_part(part, {}) for part in parts)
    return tuple(
        part.stored.id if part.stored else part.url if part.type == "file" else part.text.strip()
        for part in light
        if isinstance(part, TextPart | FilePart)
    )
