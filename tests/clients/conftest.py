import fcntl
import subprocess

import httpx
import pytest

from tests.clients.remote import BOTH, HERE, VERSIONS, Node, Tab, User
from tests.support import needs
from tests.support.server import Server


@pytest.fixture(scope="session")
def node():
    program = needs.program("node")
    with (HERE / "package.json").open() as lock:
        # Several test workers may get here at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (HERE / "node_modules").exists():
            install = [
                "install",
                "--no-package-lock",
                "--no-audit",
                "--no-fund",
                "--ignore-scripts",
            ]
            subprocess.run([needs.program("npm"), *install], cwd=HERE, check=True)
    remote = Node(program)
    with remote.process:
        yield remote
        remote.process.kill()


@pytest.fixture(scope="session")
def http():
    with httpx.Client(timeout=30) as client:
        yield client


@pytest.fixture(scope="session")
def desk():
    with Server("tests.support.puppet:app", stderr=subprocess.DEVNULL) as server:
        yield server


@pytest.fixture(scope="session")
def brief_desk():
    """Its function may run for three seconds."""
    env = {"SAYSO_TIME_BUDGET_SECONDS": "3"}
    with Server("tests.support.puppet:app", env, stderr=subprocess.DEVNULL) as server:
        yield server


@pytest.fixture
def user(desk, http):
    return User(desk.url, http)


@pytest.fixture
def guest(desk, http):
    return User(desk.url, http, "guest")


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def when():
    return BOTH


@pytest.fixture
def tab(node, version, user, when):
    return Tab(node, version, user, when)
