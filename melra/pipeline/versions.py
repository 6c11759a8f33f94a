"""Telling one deploy's code from another's, so that a worker knows when to try a bug again."""

import os
import sys
import sysconfig
from functools import cache
from hashlib import blake2b
from pathlib import Path

from melra.effects.python.functions import STEPS, WORKFLOWS

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")),
    str(Path(__file__).parents[1]) + os.sep,
)


@cache
def code_digest() -> bytes:
    """Of the user's modules. It is empty if a file is no longer what this process has loaded."""
    declared = (*WORKFLOWS.all(), *STEPS.all())
    packages = {each.module.partition(".")[0] for each in declared} - {"__main__", "melra"}
    digests, loaded_at_ns = set(), min(WORKFLOWS.first_added_ns, STEPS.first_added_ns)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or not file.endswith(".py"):
            continue
        if name.partition(".")[0] in packages or not file.startswith(_LIBRARIES):
            try:
                if os.stat(file).st_ctime_ns > loaded_at_ns:
                    return b""
                digests.add(blake2b(Path(file).read_bytes()).digest())
            except OSError:
                return b""
    return blake2b(b"".join(sorted(digests)), digest_size=16).digest()
