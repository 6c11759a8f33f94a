"""Running the real command as an ordinary user, from tests that run as root."""

import os
import stat
import sys
from pathlib import Path

from tests.support.machine import MELRA, ROOT, require

NOBODY = 65534
# Only root can be both.
USERS = ["root", "ordinary"] if os.geteuid() == 0 else ["ordinary"]


def program_for(user, machine):
    """Call it once the machine's files are in place, since it hands them over."""
    if user == "root" or os.geteuid() != 0:
        return MELRA
    require("setpriv", "util-linux")
    for path in (machine.root, *machine.root.rglob("*")):
        os.lchown(path, NOBODY, NOBODY)
    # Python and the tests may lie in folders that are closed to others. Its view leaves those open.
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT, machine.root)}
    closed = {p for path in needed for p in path.parents if not p.stat().st_mode & stat.S_IXOTH}
    view = ["bwrap", "--dev-bind", "/", "/"]
    for folder in sorted(closed):
        view += ["--perms", "0755", "--tmpfs", folder]
    for path in sorted(needed):
        view += [word for parent in reversed(path.parents) for word in ("--dir", parent)]
        view += ["--bind", path, path]
    ids = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
    return [*map(str, view), "setpriv", *ids, *MELRA]
