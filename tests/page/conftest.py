import fcntl
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from uuid import uuid4

import pytest

from tests.page.browsing import chromium, desk, open_tab
from tests.page.proxy import Proxy
from tests.support.needs import program

HERE = Path(__file__).parent


# Playwright keeps an event loop running, which must be gone before another module's async tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(tmp_path_factory, other_site):
    host = f"http://localhost:{other_site}"
    with desk(tmp_path_factory.mktemp("desk"), DESK_HOST=host) as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.url) as proxy:
        yield proxy


@pytest.fixture
def visit(browser, proxy):
    tabs = []

    def visit(name="ann", path="/", origin=proxy.url, **options):
        tabs.append(open_tab(browser, origin, name, path, **options))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def team(visit):
    """Like `visit`, in a tenant whose lists no other test adds to."""
    tenant = uuid4().hex
    return lambda name, path="/own/", **options: visit(name, path, tenant=tenant, **options)


@pytest.fixture
def ann(visit):
    return visit()


@pytest.fixture(scope="session")
def node_modules():
    npm = program("npm")
    # Several workers may get here at once.
    with open(HERE / "package.json") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (HERE / "node_modules").exists():
            command = [npm, "install", "--no-package-lock", "--no-audit", "--no-fund"]
            subprocess.run(command, cwd=HERE, check=True)
    return HERE / "node_modules"


@pytest.fixture(scope="session")
def other_site(tmp_path_factory):
    """The port of someone else's blank page, on this machine."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("<!doctype html><title>Another site</title>")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.02]).start()
        yield server.server_port
        server.shutdown()
