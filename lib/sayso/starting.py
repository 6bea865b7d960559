"""Keeping the garbage collector out of a cold start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: Python 3.12 freezes a few hundred objects itself. A program that has frozen more is left alone.
_FROZEN_BY_PYTHON = 1_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports. Nearly all they make lives on, and looking through it is a tenth of a start.

    What the block made goes straight to the oldest generation, where it can still be collected.
    """
    is_ours = gc.isenabled() and gc.get_freeze_count() < _FROZEN_BY_PYTHON
    if is_ours:
        gc.disable()
    try:
        yield
    finally:
        if is_ours:
            gc.freeze()
            gc.unfreeze()
            gc.enable()
