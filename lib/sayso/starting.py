"""Keeping the garbage collector out of a cold start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports. Nearly all they make lives on, and looking through it is a tenth of a start.

    What the block made goes straight to the oldest generation, where it can still be collected.
    """
    was_on = gc.isenabled()
    if was_on:
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.freeze()
            gc.unfreeze()
            gc.enable()
