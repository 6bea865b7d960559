"""A run's history and its unsaved changes, and whether the run may still start anything."""

import asyncio
from collections.abc import Callable, Iterable

from sayso.agent.host import Host, Status
from sayso.conversation.changes import Change
from sayso.conversation.history import History

_SOON_SECONDS = 0.2
_PRECEDENCE = ("error", "stopped", "handoff", "waiting")


class Halt(BaseException):
    """Unwinds a loop or a call that can't go on in this run. `except Exception` lets it pass."""

    def __init__(self, status: Status, error: Exception | None = None) -> None:
        self.status = status
        self.error = error

    @classmethod
    def of(cls, errors: Iterable[BaseException]) -> "Halt | None":
        """The one that stands for several, if they are all halts. Groups are looked into."""
        found = [cls.of(e.exceptions) if isinstance(e, BaseExceptionGroup) else e for e in errors]
        halts = [halt for halt in found if isinstance(halt, Halt)]
        if not halts or len(halts) < len(found):
            return None
        return min(halts, key=lambda halt: _PRECEDENCE.index(halt.status))


class Ledger:
    """Everything in a run records its changes here, and saves them before it acts on them."""

    def __init__(self, history: History, host: Host) -> None:
        self.history = history
        self.host = host
        #: The first error that ends the run. Nothing starts after it, or after a stop.
        self.failure: Exception | None = None
        self.stopped = False
        #: How many calls are being checked or run right now.
        self.working = 0
        #: How many sub-agents are at work right now.
        self.delegating = 0
        #: The calls that were open when the run began.
        self.open_at_first = list(history.open_calls)
        #: Each cuts one loop off.
        self.on_stop: list[Callable[[], None]] = []
        self._unsaved: list[Change] = []
        self._saving = asyncio.Lock()
        self._soon: asyncio.Task[None] | asyncio.TimerHandle | None = None

    def record(self, *changes: Change) -> None:
        for change in changes:
            change.apply(self.history)
            self._unsaved.append(change)

    def fail(self, error: Exception) -> Halt:
        self.failure = self.failure or error
        return Halt("error")

    def stop(self) -> None:
        """Cancel the loops. If a save is under way, that happens when it ends."""
        self.stopped = True
        for cut_off in self.on_stop if not self._saving.locked() else ():
            cut_off()

    def check(self) -> None:
        if self.failure or self.stopped:
            raise Halt("error" if self.failure else "stopped")

    async def save(self) -> None:
        """Return once what has been recorded is saved. Calls side by side share one save."""
        changes = self._unsaved
        if changes:
            await asyncio.sleep(0)
        async with self._saving:
            if changes and changes is self._unsaved:
                self._unsaved = []
                try:
                    await self.host.save(changes)
                except Exception as error:
                    self.fail(error)
        if self.stopped:
            self.stop()

    async def save_before_acting(self) -> None:
        self.check()
        await self.save()
        self.check()

    def save_soon(self, seconds: float = _SOON_SECONDS) -> None:
        """For what should show before long, and needs no write of its own if another comes."""
        if isinstance(self._soon, asyncio.TimerHandle) and seconds < _SOON_SECONDS:
            self._soon.cancel()
            self._soon = None
        if self._soon is None:
            self._soon = asyncio.get_running_loop().call_later(seconds, self._save_now)

    async def close(self) -> list[Change]:
        """The changes not yet saved. Nothing starts after this, even in a task that lives on."""
        self.stopped = True
        async with self._saving:
            if self._soon:
                self._soon.cancel()
        return self._unsaved

    def _save_now(self) -> None:
        self._soon = asyncio.create_task(self._save_and_look_again())

    async def _save_and_look_again(self) -> None:
        await self.save()
        self._soon = None
        if self._unsaved and not self.failure:
            self.save_soon()
