"""Tools with random signatures, the same in every process, and an app that serves them.

Each tool returns what it was passed, written out by the generator that made its types. That owes
nothing to how Sayso shows arguments.
"""

import dataclasses
import inspect
import json
import os
import random
import uuid
from collections.abc import Callable, Iterable
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, PlainSerializer, computed_field, create_model
from typing_extensions import TypedDict

import sayso as ai
from sayso.testing import ScriptedModel, call
from tests.support.chat import by_header

SEED = int(os.environ.get("SIGNATURES_SEED", "1"))
COUNT = int(os.environ.get("SIGNATURES", "60"))


class Kind(NamedTuple):
    hint: Any
    #: Makes an input, from a `Random`.
    sample: Callable
    #: Writes a validated value as JSON.
    write: Callable = lambda value: value
    #: Makes a default that differs each time.
    factory: Callable | None = None
    converts: bool = False


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


def number(rng):
    return rng.choice([0, 1, -7, 2**62 + 1])


def word(rng):
    return rng.choice(["", "a", "[1]", "null", "é\n"])


def anything(rng):
    return rng.choice([0, False, 1, True, None, 1.5, "0", [0], [False], {"a": {"b": True}}])


def fresh_word():
    return uuid.uuid4().hex


LEAVES = [
    Kind(int, lambda rng: rng.choice([number(rng), "12"]), factory=lambda: uuid.uuid4().int >> 80),
    Kind(bool, lambda rng: rng.choice([True, False, "yes"]), factory=lambda: random.random() < 0.5),
    Kind(str, word, factory=fresh_word),
    Kind(Any, anything),
    Kind(bool | int, lambda rng: rng.choice([0, 1, False, True])),
    Kind(Annotated[float, PlainSerializer(round)], lambda rng: rng.choice([10.49, 3])),
    Kind(Decimal, lambda rng: rng.choice(["1.10", "19.99"]), str),
    Kind(date, lambda rng: f"2030-01-{rng.randint(10, 28)}", date.isoformat),
    Kind(uuid.UUID, lambda rng: f"{rng.getrandbits(128):032X}", str, uuid.uuid4),
    Kind(Size, lambda rng: rng.choice("sl"), lambda size: size.value),
    Kind(set[str], lambda rng: rng.choices("abcd", k=3), sorted),
    Kind(Annotated[str, AfterValidator(str.lower)], lambda rng: rng.choice(["Ab", "CD"])),
    Kind(Annotated[int, AfterValidator(lambda n: n * 100 + 1)], number, converts=True),
    Kind(
        Annotated[str, AfterValidator(lambda s: f"<{s}>")], word, factory=fresh_word, converts=True
    ),
]


def listed(rng, item):
    outer = rng.choice([list[item.hint], Iterable[item.hint], tuple[item.hint, ...]])
    return Kind(
        outer,
        lambda rng: [item.sample(rng) for _ in range(rng.randint(0, 3))],
        lambda values: [item.write(value) for value in values],
        converts=item.converts,
    )


def mapped(rng, item):
    return Kind(
        dict[int, item.hint],
        lambda rng: {str(key): item.sample(rng) for key in rng.sample(range(5), 2)},
        lambda values: {str(key): item.write(value) for key, value in values.items()},
        converts=item.converts,
    )


def optional(rng, item):
    return Kind(
        item.hint | None,
        lambda rng: rng.choice([None, item.sample(rng)]),
        lambda value: None if value is None else item.write(value),
        converts=item.converts,
    )


class Slot(NamedTuple):
    name: str
    key: str
    kind: Kind
    hint: Any
    is_required: bool


def slots_of(rng, depth):
    slots = []
    for name in rng.sample(["amount", "to", "order_id", "when"], rng.randint(1, 3)):
        kind, key, options = kind_of(rng, depth), name, {}
        if rng.random() < 0.4:
            key = options[rng.choice(["alias", "validation_alias"])] = name.upper()
        if rng.random() < 0.2:
            options["serialization_alias"] = f"other_{name}"
        if kind.factory and rng.random() < 0.7:
            options["default_factory"] = kind.factory
        elif rng.random() < 0.3:
            options["exclude"] = True
        hint = Annotated[kind.hint, Field(**options)]
        slots.append(Slot(name, key, kind, hint, "default_factory" not in options))
    return slots


def of_slots(hint, slots, read):
    return Kind(
        hint,
        lambda rng: {
            s.key: s.kind.sample(rng) for s in slots if s.is_required or rng.random() < 0.3
        },
        lambda value: {s.key: s.kind.write(read(value, s.name)) for s in slots},
        converts=any(slot.kind.converts for slot in slots),
    )


def record(rng, depth):
    slots, name = slots_of(rng, depth), f"Record{rng.getrandbits(32)}"
    hints = {slot.name: slot.hint for slot in slots}
    match rng.choice(["model", "model", "dataclass", "dict"]):
        case "dict":
            return of_slots(TypedDict(name, hints), slots, dict.get)
        case "dataclass":
            return of_slots(
                dataclasses.make_dataclass(name, hints.items(), kw_only=True), slots, getattr
            )
    extra = {"fee": computed_field(lambda self: 1, return_type=int)}
    return of_slots(type(name, (create_model(name, **hints),), extra), slots, getattr)


def kind_of(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(LEAVES)
    if rng.random() < 0.5:
        return record(rng, depth - 1)
    return rng.choice([listed, mapped, optional])(rng, kind_of(rng, depth - 1))


def generated(index):
    """A tool, and the kind of its arguments."""
    slots = slots_of(random.Random(f"{SEED} {index}"), depth=3)
    kind = of_slots(None, slots, dict.get)

    def act(**values):
        return kind.write(values)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(slot.name, keyword, annotation=slot.hint) for slot in slots]
    act.__signature__ = inspect.Signature(parameters)
    return ai.tool(act, name=f"tool_{index}", require_approval=ai.Approval(role="ops")), kind


def script(request):
    if request.messages[-1].role != "user":
        return "Done."
    name, *calls = json.loads(request.messages[-1].text)
    return [call(name, **args) for args in calls]


TOOLS = [generated(index) for index in range(COUNT)]


app = ai.create_app(
    ai.Agent([tool for tool, _ in TOOLS]), model=ScriptedModel(script), authenticate=by_header
)
