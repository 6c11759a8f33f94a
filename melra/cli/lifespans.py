"""A command that runs the steps of `--app` gives them what a worker would."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from melra.cli import app_logs
from melra.cli.text import stdout_to_stderr
from melra.engine.interruption import Interruption


@contextmanager
def lifespans_of_apps(stop: Interruption | None = None) -> Iterator[None]:
    """What they print goes to stderr. In between, stdout is the command's own."""
    stack = ExitStack()
    # Otherwise there are none, and a command with no Python code is spared the imports.
    if "melra.effects.python.lifespans" in sys.modules:
        from melra.api.lifespans import in_lifespans

        with stdout_to_stderr():
            stack.enter_context(in_lifespans(stop))
    app_logs.set_up_unless_the_app_has()
    try:
        yield
    finally:
        with stdout_to_stderr():
            stack.close()
