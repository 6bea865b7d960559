"""Which parameters can't be shown to an approver as they will run, and what to do about it."""

from collections.abc import Iterator
from itertools import combinations

from sayso.tools.shapes import RECORDS, Schema, Shapes, runs_own_code

_AS_TEXT = {"str", "bytes", "date", "datetime", "decimal", "time", "timedelta", "url", "uuid"}


def obstacles(shapes: Shapes) -> Iterator[str]:
    for record in shapes.choices(shapes.root):
        members = shapes.members(record) if record["type"] in RECORDS else []
        for member in members:
            for why in _obstacles(shapes, member.field):
                yield f"an approver can't be shown its parameter {member.key!r}, since {why}"
        # What is left is in the record itself, where that is the author's own class.
        for why in _obstacles(shapes, shapes.root):
            yield f"an approver can't be shown its arguments, since {why}"


def _obstacles(shapes: Shapes, schema: Schema) -> Iterator[str]:
    found = list(shapes.reachable(schema))
    for node in found:
        serializer = node.get("serialization", {}).get("function")
        if getattr(serializer, "__name__", "").startswith("_serialize_secret"):
            yield (
                "it holds a secret. Make it a str if approvers may read it. If not, bind it with "
                "functools.partial, or look it up in the tool"
            )
        if node.get("serialization_exclude") and "default_factory" in node["schema"]:
            yield (
                "a field with exclude=True gets its value from a default_factory, which may be a "
                "secret. Drop exclude=True, or get that value in the tool"
            )
        if node.get("init_only"):
            yield f"the InitVar {node['name']!r} is used and not kept. Make it a field"
        private = node["type"] == "model" and node["cls"].__private_attributes__
        if private and any(map(runs_own_code, found)):
            yield (
                f"a validator could fill {node['cls'].__name__}.{min(private)} unseen. Make that "
                "a field or a property"
            )
        if node["type"] == "union":
            yield from _lookalikes(shapes, node)


def _lookalikes(shapes: Shapes, union: Schema) -> Iterator[str]:
    classes = [each for each in shapes.choices(union) if each["type"] in ("model", "dataclass")]
    for one, other in combinations(classes, 2):
        if one["cls"] is not other["cls"] and _outline(shapes, one) == _outline(shapes, other):
            yield (
                f"{one['cls'].__name__} and {other['cls'].__name__} look the same as JSON. "
                "Give each a Literal field that says which it is"
            )


def _outline(shapes: Shapes, record: Schema) -> dict[str, list[object]]:
    """What tells one class's JSON from another's: its keys, and the kind of value under each."""
    if record.get("root_model"):
        return {"": [_kind(shapes, each) for each in shapes.choices(record["schema"])]}
    return {
        member.key: [_kind(shapes, each) for each in shapes.choices(member.schema)]
        for member in shapes.members(record)
    }


def _kind(shapes: Shapes, schema: Schema) -> object:
    if schema["type"] in ("int", "float"):
        return "number"
    if schema["type"] in _AS_TEXT:
        return "text"
    inner = [each.get("cls", each["type"]) for each in shapes.contents([schema])]
    return schema["type"], schema.get("cls"), schema.get("expected"), inner
