"""Taking a big value out of its part, so that it can be stored apart, and putting it back.

The part keeps a `Stored` reference and, where it has one, the start of its text.
"""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import TypeVar, cast

from pydantic_core import from_json, to_json

from sayso.data import text_of
from sayso.messages import DataPart, FilePart, Message, Part, TextPart, ToolResult
from sayso.messages.parts import Stored

BIG_BYTES = 64_000
PREVIEW_CHARACTERS = 8_000

Holder = TypeVar("Holder", bound=TextPart | FilePart | DataPart | ToolResult)
#: The JSON of big values, by the id of their reference.
Values = dict[str, bytes]

_FIELDS: dict[type, str] = {
    TextPart: "text",
    FilePart: "url",
    DataPart: "data",
    ToolResult: "output",
}


def taken_out(holder: Holder, values: Values) -> Holder:
    """`holder` itself if its value is small. Otherwise the value is added to `values`."""
    field = _FIELDS[type(holder)]
    value = getattr(holder, field)
    if holder.stored or (type(value) is str and len(value) < BIG_BYTES // 6):
        return holder
    if len(encoded := to_json(value)) <= BIG_BYTES:
        return holder
    stored = Stored(id=blake2b(encoded, digest_size=12).hexdigest(), size=len(encoded))
    values[stored.id] = encoded
    start = "" if field == "url" else text_of(value)[:PREVIEW_CHARACTERS]
    return cast(Holder, holder.model_copy(update={field: start, "stored": stored}))


def put_back(holder: Holder, values: Mapping[str, bytes]) -> Holder:
    if holder.stored is None or holder.stored.id not in values:
        return holder
    value = from_json(values[holder.stored.id])
    return cast(Holder, holder.model_copy(update={_FIELDS[type(holder)]: value, "stored": None}))


def lightened(message: Message, values: Values) -> Message:
    """A model's own words stay, since they have been streamed."""
    if message.role == "assistant":
        return message
    return message.with_parts([lightened_part(part, values) for part in message.parts])


def lightened_part(part: Part, values: Values) -> Part:
    return taken_out(part, values) if isinstance(part, TextPart | FilePart | DataPart) else part


def references(message: Message) -> Iterator[Stored]:
    for part in message.parts:
        holder = part.result if part.type == "tool-call" else part
        if stored := getattr(holder, "stored", None):
            yield stored


def filled(message: Message, values: Mapping[str, bytes]) -> Message:
    def fill(part: Part) -> Part:
        if part.type == "tool-call" and part.result and part.result.stored:
            return part.model_copy(update={"result": put_back(part.result, values)})
        return put_back(part, values) if isinstance(part, TextPart | FilePart | DataPart) else part

    return message.with_parts([fill(part) for part in message.parts])
