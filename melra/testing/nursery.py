"""Real processes, cheaply: a server imports the engine once, and forks for each order.

The server has one thread and none of the user's code, so each child is as good as a new process.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn, Self

from melra.errors import MelraError

_PRELOADED = (
    "anyio._backends._asyncio",
    "melra.api.embedded.async_engine",
    "melra.effects.registry",
    "melra.evidence.verifiers",
    "melra.pipeline.async_body",
    "melra.pipeline.maps",
    "melra.pipeline.runner",
    "melra.spec.compiler",
    "melra.spec.policy_file",
)
_SERVE = "import sys; sys.path[:] = {!r}; from melra.testing.nursery import serve; serve()"


class Nursery:
    """Calls `function(order)` in a new process each time. It is named as `module:function`."""

    def __init__(self, function: str, env: Mapping[str, str] | None = None) -> None:
        self._server = subprocess.Popen(
            [sys.executable, "-c", _SERVE.format(list(map(os.path.abspath, sys.path))), function],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            text=True,
            # Ctrl-C is for the caller, who then ends the whole group.
            start_new_session=True,
        )

    def call(self, order: Any, output: os.PathLike[str]) -> int:
        """Gives the exit code, or minus the signal. What the child prints is added to `output`."""
        assert self._server.stdin
        assert self._server.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([order, os.fspath(output)]), file=self._server.stdin, flush=True)
        if not (reply := self._server.stdout.readline()):
            raise MelraError("crashtest_broken", "the process that starts trials has ended")
        return int(reply)

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._server.pid, signal.SIGKILL)
        self._server.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def warm_up() -> None:
    """Does once what each child would otherwise do for itself."""
    from melra.effects.programs import NO_WORKSPACE
    from melra.effects.sandbox import finding
    from melra.policy.model import Policy
    from melra.spec.definition import Definition, Node
    from melra.spec.request import Predicates, Request
    from melra.spec.validation import adapter_for

    for each in _PRELOADED:
        with suppress(ImportError):
            import_module(each)
    for shape in (Definition, Node, Policy, Predicates, Request):
        adapter_for(shape)
    finding.find(NO_WORKSPACE)
    # A collection in a child would copy every page that it looked at.
    gc.freeze()


def serve() -> None:
    module, _, name = sys.argv[1].partition(":")
    function = getattr(import_module(module), name)
    warm_up()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            _be_the_child(function, *json.loads(line))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with suppress(BrokenPipeError):
            os.write(1, b"%d\n" % code)


def _be_the_child(function: Any, order: Any, output: str) -> NoReturn:
    code = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        log = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(log, 1)
        os.dup2(log, 2)
        function(order)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
