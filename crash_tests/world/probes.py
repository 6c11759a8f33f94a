"""Patches for a trial's own processes, which see inside effects where no boundary is.

A file change cannot write to the ledger, so the system call that lands it does.
"""

import os
import threading
from enum import StrEnum
from functools import partial
from types import SimpleNamespace

from crash_tests.world import command, programs
from crash_tests.world.ledger import Entry
from melra.effects.attempt import Attempt
from melra.effects.file import changes
from melra.effects.http import sending
from melra.effects.terminal import supervised

_TEMPORARY = ".melra-"


class Moment(StrEnum):
    AFTER_STAGING = "after staging a file"
    BEFORE_BEGINNING = "before marking its trace as begun"
    BEFORE_SPAWNING = "before spawning its command"
    BEFORE_SPAWNING_WITH_SUPERVISOR = "with its supervisor, before spawning its command"
    AFTER_SPAWNING = "after spawning its command"
    BEFORE_SENDING = "before sending its request"
    AFTER_REFUSAL = "after its request was refused"
    BEFORE_LANDING = "before landing"
    AFTER_LANDING = "after landing"
    BEFORE_TIDYING = "before removing a temporary entry"


class Probes:
    """By itself it only keeps the ledger. A subclass acts at the moments."""

    def __init__(self, site):
        self._site = site
        # Whoever kills the process takes this first, so as not to part a landing from its entry.
        self.landing = threading.Lock()
        self._command = threading.local()

    def reach(self, moment, effect=None):
        """Called on the effect's own thread."""

    def note_supervisor(self, effect, group):
        """Called once the process group of the effect's command exists."""

    def orders_for_command(self, effect):
        """Further arguments for `command.py`."""
        return []

    def install(self):
        calls = ("rename", "mkdir", "unlink", "rmdir")
        spies = {name: partial(self._change_file, getattr(os, name)) for name in calls}
        changes.os = SimpleNamespace(**vars(os) | spies | {"open": self._stage_file})
        changes.rename_anew = partial(self._change_file, changes.rename_anew)
        changes._remove_tree = self._after(Moment.BEFORE_TIDYING, changes._remove_tree)
        Attempt.begin = self._after(Moment.BEFORE_BEGINNING, Attempt.begin)
        Attempt.begin_with_others = self._after(Moment.BEFORE_BEGINNING, Attempt.begin_with_others)
        supervised.run = partial(self._supervise, supervised.run)
        supervised.spawn = partial(self._spawn, supervised.spawn)
        supervised.send = partial(self._give_orders, supervised.send)
        supervised.collect = partial(self._collect, supervised.collect)
        programs.land = partial(self._land_step, programs.land)
        sending.send = partial(self._send, sending.send)

    def _after(self, moment, function):
        def probed(*args):
            self.reach(moment)
            return function(*args)

        return probed

    def _send(self, send, operation, broker, attempt):
        def begin():
            Attempt.begin(attempt)
            if not operation.is_read:
                self.reach(Moment.BEFORE_SENDING, operation.url.rpartition("/")[2])

        def mark_refused():
            Attempt.mark_refused(attempt)
            self.reach(Moment.AFTER_REFUSAL, operation.url.rpartition("/")[2])

        attempt.begin, attempt.mark_refused = begin, mark_refused
        return send(operation, broker, attempt)

    def _stage_file(self, *args, **options):
        descriptor = os.open(*args, **options)
        self.reach(Moment.AFTER_STAGING)
        return descriptor

    def _change_file(self, system_call, *names, **options):
        effect = next((name for name in names if not name.startswith(_TEMPORARY)), None)
        self.reach(Moment.BEFORE_LANDING if effect else Moment.BEFORE_TIDYING, effect)
        with self.landing:
            system_call(*names, **options)
            if effect is None:
                return
            self._site.ledger.add(Entry.LANDED, effect)
        self.reach(Moment.AFTER_LANDING, effect)

    def _supervise(self, run, launch, orders):
        self._command.effect = effect = launch.argv[launch.argv.index(command.__file__) + 1]
        launch = launch._replace(argv=[*launch.argv, *self.orders_for_command(effect)])
        with self._site.running_a_command() as lock:
            return run(launch, orders, [lock])

    def _spawn(self, spawn, *args):
        child = spawn(*args)
        self.note_supervisor(self._command.effect, child.pid)
        return child

    def _give_orders(self, send, *args):
        self.reach(Moment.BEFORE_SPAWNING, self._command.effect)
        self.reach(Moment.BEFORE_SPAWNING_WITH_SUPERVISOR, self._command.effect)
        send(*args)
        self.reach(Moment.AFTER_SPAWNING, self._command.effect)

    def _collect(self, collect, orders):
        """A command that is to outlive its engine goes on until another waits for it."""
        self._site.release.touch()
        return collect(orders)

    def _land_step(self, land, effect):
        self.reach(Moment.BEFORE_LANDING, effect)
        land(effect)
        self.reach(Moment.AFTER_LANDING, effect)
        return effect
