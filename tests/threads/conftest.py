from tests.support.desk import desk  # noqa: F401
from tests.support.two_servers import scene  # noqa: F401
