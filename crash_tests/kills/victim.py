"""The process that sees a run through, unless it is killed on the way."""

import json
import os
import signal
from collections import Counter
from functools import partial

from crash_tests.world import command
from crash_tests.world.operator import Operator
from crash_tests.world.probes import Moment, Probes
from crash_tests.world.trials import take_up
from melra.engine.boundaries import Crossing
from melra.loops import in_thread
from melra.testing.points import CrashPoint, Tripwire

POINTS_FILE = "points.json"


class _Trap(Probes):
    """Makes a crash point of each moment inside an effect, counted by the effect's name."""

    def __init__(self, site, fatal):
        super().__init__(site)
        self.wire = Tripwire(fatal, last_words=self._last_words)
        self._fatal = fatal
        self._spawned = Counter()
        self._supervisors = {}

    def reach(self, moment, effect=None):
        self.wire(Crossing(moment, "", effect))

    def note_supervisor(self, effect, group):
        self._supervisors[effect] = group

    def orders_for_command(self, effect):
        self._spawned[effect] += 1
        points = [CrashPoint(each, None, effect, self._spawned[effect]) for each in command.MOMENTS]
        self.wire.passed += points
        if self._fatal not in points:
            return []
        self.landing.acquire()
        os.mkfifo(command.TRIGGER + ".new")
        os.replace(command.TRIGGER + ".new", command.TRIGGER)
        in_thread(partial(self._die_when_told, effect, os.open(command.TRIGGER, os.O_RDWR)))
        return [self._fatal.boundary]

    def _last_words(self, crossing):
        self.landing.acquire()
        if crossing.boundary == Moment.BEFORE_SPAWNING_WITH_SUPERVISOR:
            os.killpg(self._supervisors[self._fatal.node], signal.SIGKILL)

    def _die_when_told(self, effect, trigger):
        os.read(trigger, 1)
        if self._fatal.boundary in command.WITH_ITS_SUPERVISOR:
            os.killpg(self._supervisors[effect], signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


def live(order):
    """If it survives, it leaves a list of the crash points that it passed."""
    site, workflow = take_up(order)
    trap = _Trap(site, order["fatal"] and CrashPoint(*order["fatal"]))
    trap.install()
    workflow.stage.enter(site, trap)
    with site.open(trap.wire) as runtime:
        Operator(site, workflow, runtime).see_it_through()
    (site.root / POINTS_FILE).write_text(json.dumps(trap.wire.passed))
