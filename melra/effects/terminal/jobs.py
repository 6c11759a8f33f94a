"""Background jobs. A job lives as long as its engine, however the engine ends."""

import subprocess
import sys
import threading
import time

from melra.effects.sandbox.bounds import Bounds
from melra.effects.terminal.process import POLL_SECONDS, Process
from melra.effects.terminal.scratch import Scratch
from melra.evidence.lookup import Result

# Its stdin closes when the engine dies, even by SIGKILL. A parent-death signal would not do: it
# fires when the spawning thread ends, and reaches only the job's first process.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"


class Job:
    def __init__(self, process: Process, bounds: Bounds | None, scratch: Scratch) -> None:
        self._process, self._bounds, self._scratch = process, bounds, scratch
        self._status: Result = {}
        self._lock = threading.Lock()
        self._running = True
        self._stopping = False
        self._lost_input = False
        try:
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            process.finish()
            raise
        self._thread = threading.Thread(target=self._tend, name="melra-job", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._running

    @property
    def has_unsent_input(self) -> bool:
        return self._process.has_unsent_input

    @property
    def lost_input(self) -> bool:
        return self._lost_input or self._process.lost_input or self._process.has_unsent_input

    def report(self) -> Result:
        with self._lock:
            return {"running": self._running, **self._status, **self._process.ending.output}

    @property
    def takes_input(self) -> bool:
        return self._running and self._process.takes_input

    def send(self, data: bytes, secrets: tuple[str, ...]) -> None:
        with self._lock:
            self._process.stdout.hide(secrets)
            self._process.stderr.hide(secrets)
            if self.takes_input:
                self._process.feed(data, last=False)
            else:
                self._lost_input = True

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    def _tend(self) -> None:
        while not self._stopping:
            with self._lock:
                # Waiting happens outside the lock, so that a report never queues behind it.
                if not self._process.pump(0):
                    break
                busy = self._process.is_busy
            if not busy:
                time.sleep(POLL_SECONDS)
        with self._lock:
            if self._stopping:
                self._process.stop()
            self._process.finish()
            ending = self._process.ending
            self._status = ending.status | ending.explained(self._bounds) | self._scratch.settle()
            self._running = False
        self._watchdog.kill()
        self._watchdog.communicate()
