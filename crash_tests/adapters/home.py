"""Ordinary programs that cost SQLite its locks, while other processes come and go in the home."""

import os
import signal
from dataclasses import replace

from crash_tests.world.probes import Moment
from crash_tests.world.workflows import BY_NAME, Stage
from tests.log.neighbours import from_another_process, read_every_file


class Archiving(Stage):
    """Each step reads the whole home, as `tar` does. Then another process looks, and leaves."""

    def enter(self, site, probes):
        def reach(moment, effect=None, reach=probes.reach):
            if moment is Moment.BEFORE_LANDING:
                read_every_file(site.home)
                from_another_process(site.home / "melra.sqlite", "SELECT count(*) FROM events")
            reach(moment, effect)

        probes.reach = reach


class Forking(Stage):
    """The work is done by a forked child. Its parent closes its own engine as the work begins."""

    def enter(self, site, probes):
        patience = signal.alarm(0)  # A child does not inherit it.
        parent = site.open()
        parent.ensure_store()
        (begun, tell_begun), (closed, tell_closed) = os.pipe(), os.pipe()
        if child := os.fork():
            os.close(tell_begun)
            os.read(begun, 1)
            parent.close()
            os.close(tell_closed)
            _end_as(child)
        signal.alarm(patience)
        os.close(tell_closed)

        def reach(moment, effect=None, reach=probes.reach):
            os.write(tell_begun, b".")
            os.read(closed, 1)
            reach(moment, effect)

        probes.reach = reach


def _end_as(child):
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
        os.kill(os.getpid(), -code)
    os._exit(code)


WORKFLOWS = [
    replace(BY_NAME["python"], name="python, archiving its home", stage=Archiving()),
    replace(BY_NAME["python"], name="python, in a forked child", stage=Forking()),
]
