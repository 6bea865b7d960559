"""Copies of validated arguments."""

import copy
import dataclasses
from collections import deque
from typing import Any

from pydantic import BaseModel


def detached(value: Any) -> Any:
    """A copy that can be changed or read to its end without changing `value`.

    Objects of other kinds are shared, since one may be a sentinel or a connection. What pydantic
    gives for an `Iterable` validates as it is read, and only once, so that becomes a list.
    """
    kind = type(value)
    if kind is list or kind.__name__ == "ValidatorIterator":
        return [detached(item) for item in value]
    if kind is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return tuple.__new__(kind, map(detached, value))
    if isinstance(value, dict):
        twin = copy.copy(value)
        for key, item in value.items():
            twin[key] = detached(item)
        return twin
    if isinstance(value, BaseModel):
        model = copy.copy(value)
        vars(model).update(detached(vars(value)))
        return model
    if dataclasses.is_dataclass(kind):
        record = copy.copy(value)
        for name in (each.name for each in dataclasses.fields(kind) if hasattr(value, each.name)):
            object.__setattr__(record, name, detached(getattr(value, name)))
        return record
    return copy.copy(value) if isinstance(value, set | deque | bytearray) else value
