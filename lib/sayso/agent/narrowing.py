"""Choosing a smaller window, when the provider refuses a request.

Each function gives the next window to try, or None if it has nothing to offer. Sizes are in
characters, and only compared with each other: the provider alone knows what fits.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic_core import to_json

from sayso.agent.view import item_key, recorded_in, selected, start_of
from sayso.messages import Message, Part, Window

#: Nothing shorter counts as oversized.
_OVERSIZED = 1_000
_SHORTEST_CLIP = 200
#: An image or a PDF takes far fewer tokens than a text of its length would.
_BYTES_A_CHARACTER = 50


class Item(NamedTuple):
    key: str
    size: int
    #: It is in the turn that is being answered.
    is_current: bool


def items_in(messages: Sequence[Message], window: Window) -> list[Item]:
    """What can be clipped: each text, file, result and call's arguments, at its present size."""
    kept = [message for message in selected(messages, window) if message.role != "system"]
    turn = max((at for at, message in enumerate(kept) if message.is_prompt), default=0)
    return [
        Item(key, min(size, window.clipped.get(key, size)), at >= turn)
        for at, message in enumerate(kept)
        for index, part in enumerate(message.parts)
        if part.type != "file" or message.role == "user"
        for key, size in _sizes(item_key(message, index), part)
        if key not in window.withheld
    ]


def _sizes(key: str, part: Part) -> Iterator[tuple[str, int]]:
    if part.type == "text":
        yield key, part.stored.size if part.stored else len(part.text)
    elif part.type == "file":
        size = part.stored.size if part.stored else len(part.url)
        yield key, size if part.media_type.startswith("text/") else size // _BYTES_A_CHARACTER
    elif part.type == "tool-call":
        yield f"{key}/args", len(to_json(part.args))
        if result := part.result:
            yield key, result.stored.size if result.stored else len(result.output_text)


def without_oversized(messages: Sequence[Message], window: Window) -> Window | None:
    """Clip one item that outweighs the rest, or the current turn's if together they do."""
    items = items_in(messages, window)
    total, largest = sum(item.size for item in items), max(items, key=_size, default=None)
    if largest and largest.size > max(_OVERSIZED, total / 3):
        return _clipping(window, [largest], largest.size // 3)
    current = [item for item in items if item.is_current]
    if sum(map(_size, current)) > total / 2 and (most := max(map(_size, current))) > _OVERSIZED:
        return _clipping(window, current, most // 3)
    return None


def next_start(messages: Sequence[Message], window: Window) -> str | None:
    """The message to begin at, less the older half of the turns, or else of this turn's steps."""
    kept = [m for m in messages[start_of(messages, window.first) :] if m.role != "system"]
    starts = [m for at, m in enumerate(kept) if m.is_prompt or at == 0]
    if len(starts) < 2:
        starts = [m for m in kept if m.role == "assistant" and m.finish_reason != "interrupted"]
    return starts[len(starts) // 2].id if len(starts) > 1 else None


def starting_at(messages: Sequence[Message], window: Window, first: str) -> Window:
    """The clips of older messages are dropped with them. The record needs what was withheld."""
    window = window.model_copy(update={"first": first})
    ids = {message.id for message in selected(messages, window)}

    def is_kept(key: str) -> bool:
        return key.removesuffix("/args").rpartition("/")[0] in ids

    clipped = {key: size for key, size in window.clipped.items() if is_kept(key)}
    return window.model_copy(update={"clipped": clipped})


def last_resort(messages: Sequence[Message], window: Window) -> Window | None:
    """Only the last step is left. Clip it, drop the summary, and count more of the record."""
    items = items_in(messages, window)
    most = max(map(_size, items), default=0)
    if (recorded := recorded_in(window)) > 1 and most <= _OVERSIZED:
        return window.model_copy(update={"recorded": max(recorded // 4, 1)})
    if most > _SHORTEST_CLIP:
        return _clipping(window, items, most // 2)
    if window.summary:
        return window.model_copy(update={"summary": None})
    return window.model_copy(update={"recorded": 0}) if recorded and window.first else None


def unanswered(messages: Sequence[Message], *, with_prompt: bool = False) -> list[str]:
    """The keys of what no model has taken yet: the likeliest cause of a refusal."""
    keys, is_prompt_passed = list[str](), with_prompt
    for message in reversed(messages):
        is_answer = message.role == "assistant" and message.finish_reason != "interrupted"
        kinds = ("tool-call",) if is_answer else ("text", "file") if message.role == "user" else ()
        if is_prompt_passed or not message.is_prompt:
            keys += [item_key(message, at) for at, p in enumerate(message.parts) if p.type in kinds]
        if is_answer:
            break
        is_prompt_passed |= message.is_prompt
    return keys


def withholding(window: Window, keys: Sequence[str]) -> Window | None:
    new = [key for key in keys if key not in window.withheld]
    return window.model_copy(update={"withheld": (*window.withheld, *new)}) if new else None


def without_the_newest(messages: Sequence[Message], window: Window) -> Iterator[Window]:
    """First what came from outside, and then also the arguments that the model wrote."""
    keys = unanswered(messages)
    calls = {
        item_key(message, index)
        for message in messages
        for index, part in enumerate(message.parts)
        if part.type == "tool-call"
    }
    arguments = [f"{key}/args" for key in keys if key in calls]
    tries = [keys, [*keys, *arguments]] if arguments else [keys]
    yield from filter(None, (withholding(window, each) for each in tries))


def without_a_file(messages: Sequence[Message], window: Window) -> Iterator[Window]:
    """When the provider doesn't say which: each of the newest alone, and then more and more."""
    files = [
        item_key(message, index)
        for message in reversed(selected(messages, window))
        for index, part in enumerate(message.parts)
        if part.type == "file" and message.role == "user"
    ]
    files = [key for key in files if key not in window.withheld]
    tries = [[key] for key in files[:8]] + [
        files[: 2**n] for n in range(1, len(files[1:]).bit_length() + 1)
    ]
    yield from filter(None, (withholding(window, keys) for keys in tries))


def _size(item: Item) -> int:
    return item.size


def _clipping(window: Window, items: Sequence[Item], limit: int) -> Window:
    limit = max(limit, _SHORTEST_CLIP)
    clipped = {item.key: limit for item in items if item.size > limit}
    return window.model_copy(update={"clipped": {**window.clipped, **clipped}})
