"""The `melra` command, killed at one system call: dying.py before|after CALL NAME ARGS...

CALL is a function of `os`, and only a call that names NAME counts. `.melra-` names a temporary
entry, and `begin` the file that is to replace an attempt's trace.
"""

import os
import shutil  # noqa: F401 (it decides what `os` can do on import, so it must see the real calls)
import signal
import sys
from functools import partial

from melra.cli import main
from melra.effects.file import changes

when, call, name = sys.argv[1:4]
del sys.argv[1:4]


def counts(args):
    if name == "begin":
        return str(args[0]).endswith(".next")
    return any(isinstance(arg, str) and arg.startswith(name) for arg in args)


def deadly(real, *args, **options):
    if not counts(args):
        return real(*args, **options)
    if when == "after":
        real(*args, **options)
    return os.kill(os.getpid(), signal.SIGKILL)


setattr(os, call, partial(deadly, getattr(os, call)))
if call == "rename":
    changes.rename_anew = partial(deadly, changes.rename_anew)
main()
