import asyncio
from unittest.mock import patch

import pytest

from sayso.threads.pace import Pace


async def looks(news_at, until):
    """The milliseconds at which a watcher looks, on a clock that moves only when told."""
    seen, now = [], 0

    async def watch():
        while True:
            await pace.wait()
            seen.append(now)

    with patch.object(asyncio.get_running_loop(), "time", lambda: now / 1000):
        pace, watching = Pace(), asyncio.create_task(watch())
        while (now := now + 1) <= until:
            if now in news_at:
                pace.soon()
            for _ in range(5):
                await asyncio.sleep(0)
        watching.cancel()
        pace.close()
    return seen


async def test_a_trickle_goes_out_together():
    assert await looks(range(1, 60, 3), until=100) == [20, 40, 60]


@pytest.mark.parametrize("first", [3, 9, 14])
async def test_news_that_comes_on_a_beat_is_not_held_again(first):
    beats = range(first, 100, 20)

    assert await looks(beats, until=110) == [20, *beats[1:]]
