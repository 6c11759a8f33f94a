"""A shell on a terminal at which nobody answers, so commands print for people and ask nothing."""

import os
import pty
import re
import subprocess
from contextlib import ExitStack, suppress

UNTIL_STOPPED = re.compile(r"melra (serve|console|worker)\b[^#&]*")


class Shell(ExitStack):
    """Keeps its variables and its directory between commands, and stops its servers at the end."""

    def __init__(self, machine):
        super().__init__()
        self._machine = machine
        self._state = machine.root / "shell-state"
        self._state.write_text("")

    def run(self, command):
        """Its exit code and its output. A server is left running once it has printed a line."""
        if server := UNTIL_STOPPED.match(command):
            process, screen = self._start(f"exec {server[0]}")
            self.callback(_stop, process, screen)
            return 0, screen.readline().decode()
        keep = f"""{{ export -p; echo "cd '$PWD'"; }} > '{self._state}'"""
        process, screen = self._start(f"{command}\nstatus=$?; {keep}; exit $status")
        output = _read_all(screen)
        # Each shell has its own words around this one.
        return process.wait(), re.sub(r".*\bKilled\b.*", "Killed", output)

    def _start(self, script):
        ours, theirs = pty.openpty()
        process = subprocess.Popen(
            ["sh", "-c", f". '{self._state}'\n{script}"],
            env=self._machine.env,
            cwd=self._machine.work,
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self.callback(process.kill)
        return process, self.enter_context(open(ours, "rb", buffering=0))


def _read_all(screen):
    output = b""
    # Linux reports the end of a terminal as an error.
    with suppress(OSError):
        while chunk := screen.read(4096):
            output += chunk
    return output.decode()


def _stop(process, screen):
    process.terminate()
    output = _read_all(screen)
    assert process.wait() == 0, f"{process.args[-1]}\n{output}"
