"""Keeping the garbage collector out of a cold start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: Python 3.12 freezes a few hundred objects itself. A program that has frozen more is left alone.
_FROZEN_BY_PYTHON = 1_000


@contextmanager
def collector_paused(*, for_good: bool = False) -> Iterator[None]:
    """For imports. Nearly all they make lives on, and looking through it is a tenth of a start.

    What is alive afterwards goes straight to the oldest generation. With `for_good`, it is never
    looked through again, since each such pass would hold every stream up for 60 ms.
    """
    is_ours = gc.isenabled() and gc.get_freeze_count() < _FROZEN_BY_PYTHON
    if is_ours:
        gc.disable()
    try:
        yield
    finally:
        if is_ours:
            gc.freeze()
            if not for_good:
                gc.unfreeze()
            gc.enable()
