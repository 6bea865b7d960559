"""What `ctx.emit` adds to a reply."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

from pydantic_core import to_json

from sayso import events
from sayso.data import plain
from sayso.messages import DataPart, FilePart, Part, SourcePart

MAX_EMITTED_BYTES = 1_000_000


def part_of(
    event: events.Emittable, call_id: str | None, clean: Callable[[Any], Any] = lambda value: value
) -> Part:
    if not isinstance(event, events.Emittable):
        raise TypeError(
            "ctx.emit takes a SourceEvent, FileEvent, DataEvent, SuggestionEvent or ProgressEvent."
        )
    fields = clean(plain(dict(event)))
    encoded = to_json(fields)
    if len(encoded) > MAX_EMITTED_BYTES:
        raise ValueError(f"An emitted event is at most {MAX_EMITTED_BYTES:,} bytes. Emit a link.")
    match event:
        case events.SourceEvent():
            source_id = fields["source_id"] or f"source-{crc32(encoded):08x}"
            return SourcePart(**{**fields, "source_id": source_id})
        case events.FileEvent():
            return FilePart(**fields)
        case events.DataEvent():
            return DataPart(name=event.data_type, data=fields["data"], id=fields["id"])
        case events.SuggestionEvent():
            return DataPart(name="suggestions", data=fields)
        case events.ProgressEvent():
            data = {**fields, "toolCallId": call_id}
            return DataPart(name="progress", data=data, id=call_id or "loop")
