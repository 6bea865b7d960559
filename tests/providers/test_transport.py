import asyncio
import itertools
import json
import os
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from email.utils import formatdate

import pytest

from sayso.conversation.draft import Draft
from sayso.invocation import Invocation
from sayso.net import connections
from sayso.providers import transport
from tests.providers.asking import ask, failure
from tests.support import needs
from tests.support.model_server import (
    ModelServer,
    Reply,
    chunk,
    ending,
    fails,
    says,
)
from tests.support.provider_wires import MODELS, WRITERS, Step


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize("dropped", [True, False])
async def test_a_cut_is_retried_only_before_any_output(wire, dropped):
    whole = list(WRITERS[wire](Step(text=["One", " two", " three"])))
    with ModelServer(Reply(whole[:1], cut=dropped), Reply(whole)) as server:
        assert (await ask(server.model(MODELS[wire]))).text == "One two three"
    with ModelServer(Reply([*whole[:3], whole[3][:30]], cut=dropped), Reply(whole)) as server:
        error = await failure(server.model(MODELS[wire]))
    assert (error.code, error.retryable, len(server.requests)) == ("cut_stream", True, 1)


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "7"}, 7, 7),
        ({"retry-after-ms": "1500", "retry-after": "2"}, 1.5, 1.5),
        ({"Retry-After": "date"}, 15, 20),
        ({"Retry-After": "soon"}, 0, 1),
        ({"Retry-After": "nan"}, 0, 1),
    ],
)
async def test_retry_after_is_honoured(headers, least, most, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    date = formatdate(time.time() + 20, usegmt=True)
    headers = {name: value.replace("date", date) for name, value in headers.items()}
    with ModelServer(fails(429, headers=headers), says("Hi")) as server:
        assert (await ask(server.model())).text == "Hi"
    assert least <= max(waits) <= most


@pytest.mark.parametrize(("wait", "seconds_left"), [("3600", None), ("20", 10)])
async def test_a_wait_that_does_not_fit_is_left_to_the_caller(wait, seconds_left):
    with ModelServer(fails(429, headers={"retry-after": wait})) as server:
        async with Invocation(seconds_left):
            error = await failure(server.model())
    assert f"in {wait} s" in error.message
    assert len(server.requests) == 1


async def test_silence_and_endless_keep_alives_end_but_slow_output_does_not():
    keep_alives = Reply(itertools.cycle([b": ping\n\n", chunk(content=""), 0.02]))
    slow = says(*["a", 0.1] * 8)
    with ModelServer(says(threading.Event())) as silent, ModelServer(keep_alives) as endless:
        errors = [failure(server.model(timeout=0.6)) for server in (silent, endless)]
        with ModelServer(slow) as server:
            first, second, answer = await asyncio.gather(*errors, ask(server.model(timeout=0.6)))
    assert (first.code, second.code, answer.text) == ("model_timeout", "endless_stream", "a" * 8)
    assert len(silent.requests) == len(endless.requests) == 1


async def test_with_a_fallback_a_server_must_begin_soon_but_may_then_take_its_time(monkeypatch):
    monkeypatch.setattr(transport, "FALLBACK_SECONDS", 0.3)
    with ModelServer(lambda _: server.closing.wait() and says("Late")) as server:
        error = await failure(server.model(), has_fallback=True)
    assert (error.code, error.is_outage) == ("model_timeout", True)
    with ModelServer(says(0.5, "Slow")) as server:
        assert (await ask(server.model(), has_fallback=True)).text == "Slow"


@pytest.mark.parametrize(
    "piece", [b"x" * 60_000, chunk(content="x" * 60_000)], ids=["line", "text"]
)
async def test_an_endless_line_or_answer_is_refused(piece):
    with ModelServer(Reply(itertools.repeat(piece))) as server:
        assert (await failure(server.model())).code == "endless_stream"


async def test_an_endless_error_body_is_not_read_to_its_end():
    with ModelServer(Reply(itertools.repeat(b"x" * 9000), status=400)) as server:
        assert len((await failure(server.model())).message) < 500


async def test_a_finished_answer_does_not_wait_for_its_body_to_end():
    whole = [chunk(content="Hi"), ending("stop")]
    for reply in Reply([*whole, threading.Event()]), Reply([*whole, b"data: junk\n\n"], cut=True):
        with ModelServer(reply) as server:
            assert (await ask(server.model())).text == "Hi"


async def test_a_server_that_is_down_is_named():
    with socket.socket() as unused, ModelServer() as server:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        error = await failure(server.model(base_url=url))
    assert (error.code, error.retryable) == ("model_unreachable", True)
    assert "127.0.0.1" in error.message


async def test_a_token_is_passed_on_at_once_and_cancelling_hangs_up():
    heard = asyncio.Event()
    with ModelServer(says("First", threading.Event()), says("Again")) as server:
        model = server.model()
        task = asyncio.create_task(ask(model, draft=Draft(lambda _: heard.set())))
        await heard.wait()
        [held] = server.sockets
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(held.recv, 1) == b""
        assert (await ask(model)).text == "Again"


async def test_cancelling_at_any_await_leaves_the_model_usable():
    with ModelServer(says("a", "b")) as server:
        model = server.model()
        for turns in range(40):
            task = asyncio.create_task(ask(model))
            for _ in range(turns):
                await asyncio.sleep(0)
            was_running = task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() == was_running
            assert (await ask(model)).text == "ab"


@pytest.mark.parametrize("wire", MODELS)
async def test_a_connection_is_used_again(wire):
    with ModelServer(fails(503), Reply(list(WRITERS[wire](Step(text=["Hi"]))))) as server:
        for _ in range(3):
            await ask(server.model(MODELS[wire]))
    assert len({request.port for request in server.requests}) == 1


async def test_closing_a_model_hangs_up_and_leaves_it_usable():
    with ModelServer(says("Hi")) as server:
        model = server.model()
        await ask(model)
        await model.aclose()
        while server.sockets:
            await asyncio.sleep(0.01)
        assert (await ask(model)).text == "Hi"


async def test_dead_and_stale_connections_cost_no_attempt(monkeypatch):
    monkeypatch.setattr(transport, "ATTEMPTS", 1)
    with ModelServer(says("1"), says("2"), Reply(status=0, cut=True), says("3")) as server:
        model = server.model()
        await ask(model)
        server.drop_connections()
        assert [(await ask(model)).text for _ in range(2)] == ["2", "3"]
        monkeypatch.setattr(connections, "IDLE_SECONDS", -1)
        await ask(model)
    assert server.requests[-1].port != server.requests[-2].port


@pytest.mark.filterwarnings("error")
def test_one_model_serves_many_event_loops():
    with ModelServer(says("Hi")) as server:
        model, answers = server.model(), []
        threads = [
            threading.Thread(target=lambda: answers.extend(asyncio.run(ask(model)) for _ in "ab"))
            for _ in range(3)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [answer.text for answer in answers] == ["Hi"] * 6


async def test_two_hundred_streams_run_at_once():
    everyone = threading.Barrier(200, timeout=60)

    def once_all_have_asked(request):
        everyone.wait()
        return says("Hi")

    with ModelServer(once_all_have_asked) as server:
        model = server.model()
        answers = await asyncio.gather(*(ask(model) for _ in range(200)))
    assert {answer.text for answer in answers} == {"Hi"}


async def test_proxy_variables_are_honoured(monkeypatch):
    with ModelServer(says("Proxy")) as proxy, ModelServer() as far, ModelServer() as near:
        monkeypatch.setenv("http_proxy", proxy.origin.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", f"127.0.0.1:{near.server_port}")
        assert (await ask(far.model())).text == "Proxy"
        assert (await ask(near.model())).text == "You said: Hi"
    [request] = proxy.requests
    assert request.path == f"{far.url}/chat/completions"
    assert request.headers["proxy-authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("listed", "is_direct"),
    [("a.test, 127.0.0.0/8", True), ("127.0.0.9/24 ::1", True), ("10.0.0.0/8,::/0,x/y", False)],
)
async def test_no_proxy_takes_ranges(listed, is_direct, monkeypatch):
    with ModelServer(says("Proxy")) as proxy, ModelServer(says("Direct")) as server:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", listed)
        assert (await ask(server.model())).text == ("Direct" if is_direct else "Proxy")


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.server.used = True
        with socket.create_connection(self.server.target) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.pipe, args=(far, self.request), daemon=True).start()
            self.pipe(self.request, far)

    def pipe(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


async def test_tls_is_checked_directly_and_through_a_proxy(tmp_path, monkeypatch):
    pem = str(tmp_path / "server.pem")
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    more = ["subjectAltName=IP:127.0.0.1", "-keyout", pem + ".key", "-out", pem]
    subprocess.run(
        [needs.program("openssl"), *make.split(), *more], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, pem + ".key")
    server = ModelServer(says(*["x" * 50_000] * 20))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    model = server.model(base_url=server.url.replace("http", "https"))

    def start_afresh(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(connections, "_pools", {})
        connections._ssl_context.cache_clear()

    with server, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        start_afresh(no_proxy="*")
        error = await failure(model)
        assert "certificate" in error.message
        assert not error.retryable
        start_afresh(SSL_CERT_FILE=pem)
        assert [len((await ask(model)).text) for _ in range(2)] == [1_000_000] * 2
        assert server.requests[0].port == server.requests[1].port

        proxy.daemon_threads, proxy.target = True, server.server_address
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        start_afresh(https_proxy=f"127.0.0.1:{proxy.server_address[1]}", no_proxy="other.test")
        assert [len((await ask(model)).text) for _ in range(2)] == [1_000_000] * 2
        assert proxy.used
    connections._ssl_context.cache_clear()


@pytest.mark.parametrize(
    ("name", "absent"),
    [("demo", {"httpcore"}), ("openai-compatible:m", {"sayso.providers.anthropic"})],
)
def test_an_unused_provider_is_not_imported(name, absent):
    code = (
        "import json, sys; from sayso.providers import get_model;"
        f"get_model({name!r}, base_url='http://127.0.0.1', api_key='k');"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ))
    assert not set(loaded) & {"botocore", "openai", "anthropic", *absent}
