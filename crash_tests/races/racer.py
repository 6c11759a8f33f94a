"""One of the processes in a round. It gives commands at random, until the run ends or parks."""

import os
import signal
import time
from multiprocessing.sharedctypes import RawArray
from random import Random
from typing import NamedTuple

from crash_tests.world.operator import Operator
from crash_tests.world.site import RUN_ID
from melra.api import runs, worker
from melra.core.machines.run import RunStatus
from melra.errors import MelraError
from melra.log.sqlite.store import SqliteStore
from melra.loops import in_thread

RACERS = 4
_WORKER = 3  # it gives no commands, and runs as `melra worker` does
_CANCELLER = 1
_WORKER_POLL_SECONDS = 0.005
# What a command may rightly be told when another got there first.
_TOO_LATE = {
    "workflow_lease_held",
    "workflow_closed",
    "workflow_not_haltable",
    "task_not_awaiting_approval",
    "task_not_awaiting_judgement",
    "judgement_conflict",
}


class Rules(NamedTuple):
    """Whoever makes that crossing of the boundary, counting everybody's, is frozen there."""

    boundary: str
    crossing: int
    is_duel: bool  # one process runs alone until it is frozen, and then one rival starts
    cancel: str | None  # "plain" or "compensate". It comes at the freeze, or just after the thaw
    seed: int

    def __str__(self):
        cancel = f"{self.cancel or 'no'} cancel"
        freeze = f"frozen {self.boundary} (time {self.crossing}){' in a duel' * self.is_duel}"
        return f"{freeze}, {cancel}, seed {self.seed}"


class Track:
    """What the racers share with the referee. It has no locks, which a frozen one might hold."""

    def __init__(self, rules):
        self.commands_given = RawArray("i", RACERS)
        self.wants_to_write = RawArray("b", RACERS)
        self.was_frozen = RawArray("b", RACERS)
        self._tickets, dispenser = os.pipe()
        os.write(dispenser, b"." * (rules.crossing - 1) + b"!")
        os.close(dispenser)

    def draws_the_freeze(self):
        return os.read(self._tickets, 1) == b"!"


def _is_over(run):
    return run.has_ended or run.status is RunStatus.RECOVERY_REQUIRED


class Racer:
    def __init__(self, number, site, workflow, rules, track):
        self._number = number
        self._site = site
        self._workflow = workflow
        self._rules = rules
        self._track = track
        self._random = Random(rules.seed + number)
        self._may_cancel = number == _CANCELLER and rules.cancel is not None
        self._runtime = None

    def race(self):
        # A cancel waits for the owner to act on it, and a frozen owner is waiting for us.
        runs._CANCEL_WAIT_SECONDS = 0.1
        self._report_waits_to_write()
        if self._number == _WORKER:
            self._work()
            return
        while self._give_a_command():
            self._track.commands_given[self._number] += 1

    def _work(self):
        # With its usual manners, it would seldom get a turn.
        worker._COURTESY_MS, worker._OWNED_RETRY_MS = 0, 1
        worker._POLL_SECONDS = _WORKER_POLL_SECONDS
        visits = []
        with self._site.open(self._freeze_if_drawn) as self._runtime:
            Operator(self._site, self._workflow, self._runtime)
            working = worker.Worker(self._runtime, 1, visits.append)
            ended = in_thread(working.run)
            while not _is_over(self._runtime.journal.stream(RUN_ID).state.the_run()):
                time.sleep(4 * _WORKER_POLL_SECONDS)
                self._track.commands_given[self._number] += 1
            working.interruption.drain()
            ended.result()
        if troubles := [visit.error for visit in visits if visit.status is None]:
            raise RuntimeError(f"the worker met {troubles}")

    def _give_a_command(self):
        """Like the command line, it opens the store each time."""
        with self._site.open(self._freeze_if_drawn) as self._runtime:
            operator = Operator(self._site, self._workflow, self._runtime)
            if _is_over(operator.run):
                return False
            try:
                self._choose_and_act(operator)
            except MelraError as error:
                if error.code not in _TOO_LATE:
                    raise
        return True

    def _choose_and_act(self, operator):
        if self._may_cancel and any(self._track.was_frozen):
            self._may_cancel = False
            operator.cancel(compensate=self._rules.cancel == "compensate")
        else:
            self._random.choice([operator.advance, operator.resume, operator.reply])()

    def _freeze_if_drawn(self, crossing):
        if crossing.boundary == self._rules.boundary and self._track.draws_the_freeze():
            # With this lock, no other thread is frozen in a write, which would stop every rival.
            with self._runtime.journal.lock:
                self._track.was_frozen[self._number] = True
                signal.raise_signal(signal.SIGSTOP)

    def _report_waits_to_write(self):
        begin, flags = SqliteStore.begin_writing, self._track.wants_to_write

        def reporting(store, **how):
            flags[self._number] = True
            writer = begin(store, **how)
            flags[self._number] = False
            return writer

        SqliteStore.begin_writing = reporting
