"""`python -m crash_tests.kills.command_line POINT ARGS…` is `melra ARGS…`, killed at that point.

The point is written as a `CrashPoint` prints, such as `after dispatch in charge`.
"""

import os
import signal
import sys
from functools import partialmethod

from melra.cli import main
from melra.engine.runtime import Runtime
from melra.testing.points import Tripwire


def _open_and_watch(runtime, open_runtime, fatal, settings, **options):
    wire = Tripwire()

    def observer(crossing):
        wire(crossing)
        if fatal in map(str, wire.passed):
            os.kill(os.getpid(), signal.SIGKILL)

    open_runtime(runtime, settings, **options | {"observer": observer})


if __name__ == "__main__":
    Runtime.__init__ = partialmethod(_open_and_watch, Runtime.__init__, sys.argv.pop(1))
    main()
