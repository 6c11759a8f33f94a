"""Real processes that start quickly: most of a new interpreter's time goes on importing MELRA.

`python -m MODULE` and `python SCRIPT.py` are forked from a server that has done that already.
Anything else starts afresh, as `python -c` does, or `python -B -m melra`. With MELRA_TESTS_FRESH
set everything does, and so has lazy imports to make and a hash seed of its own.
"""

import functools
import json
import os
import select
import socket
import subprocess
import sys
import threading
from pathlib import Path

ROOT = Path(__file__).parents[2]
# What an interpreter reads as it starts. A process that is given anything else is not forked.
START_UP = {"LANG": "C.UTF-8", "PYTHONPATH": str(ROOT)}
_PATH = os.environ["PATH"]
_READ_AT_START_UP = ("LANG", "LC_", "LD_", "PYTHON", "TZ")
_FORKABLE_OPTIONS = {"cwd", "env", "start_new_session", "stderr", "stdin", "stdout", "text"}


def start(argv, **options):
    """As `subprocess.Popen`."""
    argv = list(map(str, argv))
    return (_Forked if _can_fork(argv, options) else subprocess.Popen)(argv, **options)


def run(argv, *, input, timeout=None, check=False, **options):
    """As `subprocess.run`, with the output captured as text."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with start(argv, text=True, **pipes | options) as process:
        try:
            output = process.communicate(input, timeout)
        finally:
            process.kill()
    done = subprocess.CompletedProcess(process.args, process.returncode, *output)
    if check:
        done.check_returncode()
    return done


def _can_fork(argv, options):
    env = options.get("env") or {}
    return (
        not os.environ.get("MELRA_TESTS_FRESH")
        and argv[0] == sys.executable
        and (argv[1] == "-m" or argv[1].endswith(".py"))
        and options.keys() <= _FORKABLE_OPTIONS
        and {name: env[name] for name in env if name.startswith(_READ_AT_START_UP)} == START_UP
    )


@functools.cache
def _server():
    """Our end of its stdin, and its process. It ends when we do."""
    ours, theirs = socket.socketpair()
    with theirs:
        argv = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
        env = {"PATH": _PATH, **START_UP}
        return ours, subprocess.Popen(argv, stdin=theirs, env=env, start_new_session=True)


def _umask():
    os.umask(mask := os.umask(0o022))
    return mask


class _Forked(subprocess.Popen):
    """Not a child of ours, so its id and then its exit code come over a channel."""

    def __init__(self, argv, *, env, cwd=".", start_new_session=False, **streams):
        self._order = [argv[1:], os.path.abspath(cwd), env, _umask(), start_new_session]
        self._reading = threading.Lock()
        super().__init__(argv, **streams)

    def _execute_child(self, *arguments):
        pipes = arguments[10:16]
        streams = [own if fd == -1 else fd for own, fd in enumerate((pipes[0], pipes[3], pipes[5]))]
        self._channel, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server()[0], [b"."], [theirs.fileno(), *streams])
        self._close_pipe_fds(*pipes)
        self._channel.sendall(json.dumps(self._order, default=os.fspath).encode() + b"\n")
        self.pid = self._number()

    def poll(self):
        return self._ended_within(0)

    def wait(self, timeout=None):
        # In slices, so that another thread can poll and kill it meanwhile.
        while self._ended_within(0.01 if timeout is None else timeout) is None:
            if timeout is not None:
                raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _ended_within(self, seconds):
        with self._reading:
            if self.returncode is None:
                watching = select.poll()
                watching.register(self._channel, select.POLLIN)
                if watching.poll(max(seconds, 0) * 1000):
                    with self._channel:
                        self.returncode = self._number()
        return self.returncode

    def _number(self):
        with self._channel.makefile("rb", buffering=0) as channel:
            line = channel.readline()
        assert line, "the fork server has ended"
        return int(line)
