"""Each bundle is built once. Tests that use one are in the group that shares a worker."""

import pytest

from tests.platforms import building
from tests.platforms.on_vercel import FUNCTION, SUBSCRIBER
from tests.platforms.queues import offline_queue


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    return building.bare_python(tmp_path_factory.mktemp("runtime") / "python")


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A clone that has been worked in, and so holds secrets."""
    building.tool("bin")
    folder = building.clone(tmp_path_factory.mktemp("checkout") / "sayso")
    building.plant_secrets(folder)
    return folder


@pytest.fixture(scope="session")
def task(checkout, python):
    """The unpacked zip."""
    building.sayso("package", cwd=checkout)
    return building.unzip(checkout / "build/lambda.zip", checkout.parent / "task")


@pytest.fixture(scope="session")
def uploaded(checkout):
    folder = building.upload(checkout, checkout.parent / "uploaded")
    building.vercel_build(folder)
    return folder


@pytest.fixture(scope="session")
def function(uploaded):
    return uploaded / FUNCTION


@pytest.fixture(scope="session")
def subscriber(uploaded):
    return uploaded / SUBSCRIBER


@pytest.fixture
def queue():
    with offline_queue() as queue:
        yield queue
