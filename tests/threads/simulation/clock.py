"""An event loop whose clock jumps to the next timer, so that a seed decides everything."""

import asyncio

_LONGEST = 500_000


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector = self
        self._now = 0.0
        self._clock_resolution = 1e-6

    def time(self):
        return self._now

    def select(self, timeout):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self._now += timeout
        assert self._now < _LONGEST, "a request never ends"
        return ()

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass
