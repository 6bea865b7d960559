"""The one way to move a thread that nobody is watching: wake it at a time."""

from abc import ABC, abstractmethod


class Waker(ABC):
    """Has `app.threads.wake(key)` called later, on any instance.

    The thread itself says what is owed, so a wake-up may be repeated, early or late. If one is
    lost, the sweep finds the same need.
    """

    @abstractmethod
    async def wake(self, key: str, at: float) -> None:
        """`at` is in seconds since the epoch, and may be past. Raises if it can't be arranged.

        Two for one key and one future time may be sent as one. An early wake-up waits for up to
        `EARLY_SECONDS`, and otherwise asks for itself again.
        """

    async def aclose(self) -> None:  # noqa: B027
        """Let go of connections and timers."""


EARLY_SECONDS = 5.0
