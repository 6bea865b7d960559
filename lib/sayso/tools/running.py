"""Calling code that may or may not be async."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import Any, NamedTuple

Manager = AbstractContextManager[Any] | AbstractAsyncContextManager[Any]


class _Around(NamedTuple):
    make: Callable[[], Manager]
    #: The code that is running is already inside one, on the event loop.
    is_entered: bool = False


_around: contextvars.ContextVar[_Around | None] = contextvars.ContextVar("around", default=None)


@contextmanager
def surrounded_by(make: Callable[[], Manager] | None) -> Iterator[None]:
    """In this block, `call_off_loop` runs each function inside a context manager from `make`."""
    token = _around.set(_Around(make) if make else None)
    try:
        yield
    finally:
        _around.reset(token)


async def awaited(value: Any) -> Any:
    """The value of a call to a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value


async def call_off_loop(function: Callable[[], Any]) -> Any:
    """Await an async function, or run a plain one in a thread."""
    around, is_async = _around.get(), inspect.iscoroutinefunction(function)
    if around is None or (is_async and around.is_entered):
        return await (function() if is_async else _in_a_thread(function))
    manager = around.make()
    if not is_async and isinstance(manager, AbstractContextManager):
        return await _in_a_thread(functools.partial(_inside, manager, function))
    token = _around.set(around._replace(is_entered=True))
    try:
        if isinstance(manager, AbstractAsyncContextManager):
            async with manager:
                return await (function() if is_async else _in_a_thread(function))
        else:
            with manager:
                return await function()
    finally:
        _around.reset(token)


def _inside(manager: AbstractContextManager[Any], function: Callable[[], Any]) -> Any:
    with manager:
        return function()


async def _in_a_thread(function: Callable[[], Any]) -> Any:
    run = contextvars.copy_context().run
    return await awaited(await asyncio.get_running_loop().run_in_executor(_pool(), run, function))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # The loop's own pool is a few threads, which slow tools would take from each other.
    return ThreadPoolExecutor(256, thread_name_prefix="sayso-tool")
