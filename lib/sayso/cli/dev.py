"""`sayso dev`. This process holds the port, and starts a new server on it after each change."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from importlib.util import cache_from_source
from multiprocessing.process import BaseProcess
from pathlib import Path

import uvicorn
import watchfiles
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.cli.local_only import LocalOnly
from sayso.cli.project import load_app, read_dotenv, uses_example
from sayso.errors import ConfigError, SaysoError
from sayso.platforms.address import serve_in_development
from sayso.settings import Settings, enter_development, text
from sayso.web.bodies import refusal

WATCHED = watchfiles.PythonFilter(extra_extensions=[".env", ".env.local"])


def dev(name: str | None, port: int) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ConfigError(f"Can't listen on port {port}: {reason}. Try another --port.") from None
    # Accepted sockets inherit this. Without it, each small chunk of a stream can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    server = _start(name, listener, first=True)
    try:
        for changes in watchfiles.watch(
            ".",
            watch_filter=WATCHED,
            ignore_permission_denied=True,
            rust_timeout=250,
            yield_on_timeout=True,
        ):
            if server.exitcode is not None:
                sys.exit(server.exitcode)
            for _, path in changes:
                print(f"{os.path.relpath(path)} changed. Reloading.", flush=True)
                # Python would trust its bytecode after an edit of the same size in the same second.
                Path(cache_from_source(path)).unlink(missing_ok=True)
            if changes:
                _stop(server)
                server = _start(name, listener, first=False)
    finally:
        _stop(server)


def _start(name: str | None, listener: socket.socket, first: bool) -> BaseProcess:
    spawn = multiprocessing.get_context("spawn")
    server = spawn.Process(target=_serve, args=(name, listener, first))
    server.start()
    return server


def _stop(server: BaseProcess) -> None:
    server.terminate()
    server.join()


def _serve(name: str | None, listener: socket.socket, first: bool) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            _load(name, origin, first), log_level="warning", timeout_graceful_shutdown=5
        )
        if first:
            what = "the example" if uses_example(name) else name or "api.index:app"
            print(f"Serving {what} at {origin}", flush=True)
        uvicorn.Server(config).run([listener])


def _load(name: str | None, origin: str, first: bool) -> ASGIApp:
    """The app. If an edit has broken it, a stand-in that answers with an error."""
    try:
        enter_development()
        usual_store = Settings.read().store_url()
        # The KV store that `vercel env pull` names is often production's, and callers here may
        # have every role. So it is used only if SAYSO_STORE asks for it.
        if read_dotenv() & {"KV_REST_API_URL", "UPSTASH_REDIS_REST_URL"}:
            os.environ["SAYSO_STORE"] = text("SAYSO_STORE") or usual_store
        serve_in_development(origin, app := load_app(name))
        return LocalOnly(app, Settings.read().cors_origins)
    except Exception as error:
        told = f"sayso: {error}" if isinstance(error, SaysoError) else traceback.format_exc()
        print(told.rstrip(), file=sys.stderr, flush=True)
        if first:
            sys.exit(1)
        return _broken


async def _broken(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] != "lifespan":
        response = refusal(ConfigError("The app can't start. The terminal says why."))
        await response(scope, receive, send)


def _die_with_parent() -> None:
    """Free the port if the parent gets SIGKILL, and so can't stop this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
