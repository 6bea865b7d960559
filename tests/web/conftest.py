import pytest

from tests.support import puppet
from tests.support.caller import Caller
from tests.support.desk import desk  # noqa: F401


@pytest.fixture
def ann():
    """A caller of /v1."""
    return Caller(puppet.make())
