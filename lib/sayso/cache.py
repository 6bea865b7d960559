"""A cache that is bounded by the size of what it holds."""

import math
from collections import OrderedDict
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """Drops what was put longest ago. The newest value always stays, whatever its size."""

    def __init__(self, *, max_bytes: float = math.inf, max_items: float = math.inf) -> None:
        self._max_bytes, self._max_items = max_bytes, max_items
        self._items: OrderedDict[str, tuple[Value, int]] = OrderedDict()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: str) -> Value | None:
        return self._items.get(key, (None, 0))[0]

    def put(self, key: str, value: Value, size: int = 0) -> None:
        self._bytes += size - self._items.pop(key, (None, 0))[1]
        self._items[key] = (value, size)
        while len(self._items) > (1 if self._bytes > self._max_bytes else self._max_items):
            self._bytes -= self._items.popitem(last=False)[1][1]

    def drop(self, key: str) -> None:
        self._bytes -= self._items.pop(key, (None, 0))[1]
