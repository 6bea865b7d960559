"""Many streams at once on one instance, and how long a token takes from model to client."""

import asyncio
import json
import re
import time
from urllib.parse import urlsplit
from uuid import uuid4

from tests.bench.wide.model import LAST_WORD, order
from tests.bench.wide.sites import SECRETS, instance, model_url

LIMIT_MS = 40
#: How many streams, each one's tokens a second, and whether the limit applies. The last load takes
#: a whole core, so its tokens wait for the CPU. Its streams must still all arrive whole.
LOADS = ((1, 200, True), (20, 100, True), (200, 10, True), (200, 50, False))
#: The streams begin over this many seconds, and each lasts five.
RAMP_SECONDS = 2


async def _delays(url, path, secret, rate, wait):
    """Each token's milliseconds on the way. A bare socket, so that the client adds little."""
    await asyncio.sleep(wait)
    parts = [{"type": "text", "text": order("tick", rate)}]
    message = {"id": "1", "role": "user", "parts": parts}
    body = json.dumps({"id": uuid4().hex, "messages": [message]})
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    writer.write(
        f"POST {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n"
        f"authorization: Bearer {secret}\r\ncontent-type: application/json\r\n"
        f"content-length: {len(body)}\r\n\r\n{body}".encode()
    )
    delays, unread = [], b""
    while data := await reader.read(2**16):
        now = time.monotonic_ns()
        whole, _, unread = (unread + data).rpartition(b">")
        delays += [(now - int(written)) / 1e6 for written in re.findall(rb"<(\d+)", whole)]
    writer.close()
    assert LAST_WORD.encode() in unread, unread[-500:]
    assert len(delays) == 5 * rate
    return delays


async def _load(url, path, count, rate):
    each = (_delays(url, path, SECRETS[n], rate, n * RAMP_SECONDS / count) for n in range(count))
    return sorted(delay for delays in await asyncio.gather(*each) for delay in delays)


def _row(title, delays, rest=""):
    figures = (delays[len(delays) // 2], delays[len(delays) * 99 // 100], delays[-1])
    print(f"  {title:44}", *(f"{figure:10.1f}" for figure in figures), rest)


async def streams():
    """With no Sayso between model and client, what is left is the machine's own delay.

    The last two columns are CPU time: a token's, and that of the longest full garbage collection.
    """
    faults = []
    titles = ("median ms", "99%", "longest", "µs a token", "GC ms")
    print(f"\n{'streams':46}", *(f"{title:>10}" for title in titles))
    async with instance() as site:
        for count, rate, is_limited in LOADS:
            title = f"{count} at once, {rate} tokens a second each"
            before = site.cpu()
            delays = await _load(site.url, "/api/chat", count, rate)
            cpu = (site.cpu() - before) / len(delays) * 1e6
            collection = (await site.http.get("/bench/longest_collection")).json()
            _row(title, delays, f"{cpu:10.0f} {collection:10.0f}")
            direct = await _load(model_url(), "/chat/completions", count, rate)
            _row("  straight from the model", direct)
            if is_limited and delays[-1] > LIMIT_MS + direct[-1]:
                faults.append(f"{title}: a token took {delays[-1]:.0f} ms")
    return faults
