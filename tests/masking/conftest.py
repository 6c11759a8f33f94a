from tests.engine.conftest import machine  # noqa: F401
from tests.http.conftest import provider  # noqa: F401
