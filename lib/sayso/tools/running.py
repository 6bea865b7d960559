"""Calling code that may or may not be async."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


async def awaited(value: Any) -> Any:
    """The value of a call to a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value


async def call_off_loop(function: Callable[[], Any]) -> Any:
    """Await an async function, or run a plain one in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function()
    run = contextvars.copy_context().run
    return await awaited(await asyncio.get_running_loop().run_in_executor(_pool(), run, function))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # The loop's own pool is a few threads, which slow tools would take from each other.
    return ThreadPoolExecutor(256, thread_name_prefix="sayso-tool")
