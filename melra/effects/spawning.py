"""Starting a child process with pipes, in a session of its own."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class NotStarted(Exception):
    """The program was never executed."""


def spawn(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], inherited: Sequence[int]
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            pass_fds=inherited,
            # Its own session keeps our Ctrl-C, and our terminal, away from it.
            start_new_session=True,
        )
    except OSError as error:
        raise NotStarted(error.strerror) from error
