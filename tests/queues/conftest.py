from tests.api.conftest import _scratch, anyio_backend, cli, either, engine, world  # noqa: F401
