"""`dying.py FUNCTION N ARGS…` is `melra ARGS…`, killed when that function's Nth call returns."""

import os
import signal
import sys
from itertools import count
from pkgutil import resolve_name

from melra.cli import main
from melra.log import pruning


def die_after(reference, fatal):
    holder, _, name = reference.rpartition(".")
    function, calls = resolve_name(reference), count(1)

    def deadly(*args, **options):
        result = function(*args, **options)
        if next(calls) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(resolve_name(holder), name, deadly)


if __name__ == "__main__":
    pruning._BATCH_EVENTS = 1
    die_after(sys.argv.pop(1), int(sys.argv.pop(1)))
    main()
