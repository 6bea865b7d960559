"""Moving Sayso's clock ahead. `time.time` and the event loop's clock are left alone."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch


class Clock:
    """One for the whole process. It is reset when the last `Chat` that uses it has closed."""

    def __init__(self) -> None:
        self.ahead = 0.0
        self._users = 0
        self._patched = ExitStack()

    def time(self) -> float:
        return time.time() + self.ahead

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if not self._users:
            self._patched.enter_context(patch("sayso.ids.time", self))
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._patched.close()
                self.ahead = 0


clock = Clock()
