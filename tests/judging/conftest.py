from tests.cli.conftest import cli, terminal  # noqa: F401
