"""Many readers of one thread, on one instance."""

import asyncio

import sayso as ai

ANN = ai.Principal("ann")


async def test_readers_share_a_read_but_never_one_that_began_before_them(desk, monkeypatch):
    writer, threads = desk.start().threads, desk.start().threads
    await writer.send(ANN, "t", "one")
    read, reads = desk.store.read, []

    async def slow_to_answer(*arguments):
        reads.append(tail := await read(*arguments))
        await desk.reach("store")
        return tail

    monkeypatch.setattr(desk.store, "read", slow_to_answer)
    async with desk.held("store", threads.read(ANN, "t")) as early:
        await writer.send(ANN, "t", "two")
        late = asyncio.gather(*(threads.read(ANN, "t") for _ in range(50)))
        await asyncio.sleep(0)
    assert {len(thread.prompts) for thread in await late} == {2}
    assert (len(early.result().prompts), len(reads)) == (1, 2)
