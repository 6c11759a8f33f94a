"""The person who starts runs, answers them, and settles from the ledger what has parked."""

import time
from contextlib import suppress

import melra
from crash_tests.fleet.app import SHAPES, TICK
from crash_tests.world.ledger import Entry
from melra.api import hosts
from melra.api.schedules.asking import set_paused
from melra.api.schedules.occurrences import run_id_of
from melra.engine.schedules import recorded
from melra.log.store import UNREACHABLE
from tests.support.machine import until

_MOST_RUNS_DUE = 60
_PATIENCE_SECONDS = 60
_MOST_ROUNDS = 3
_PLACES_IN_USE = "SELECT stream FROM permits WHERE host IS NOT NULL"
# A run that is in line is not due, but a worker has to move it once its place is free.
_WORK = f"""
    SELECT id FROM streams WHERE (due_at IS NOT NULL OR recalled_by IS NOT NULL) AND status != ?
    UNION SELECT stream FROM queue UNION {_PLACES_IN_USE}
    UNION SELECT stream FROM permits waiter WHERE until IS NULL AND NOT EXISTS (
        SELECT FROM permits WHERE allowance = waiter.allowance AND holder = '' AND until > 0
    )
"""
_FIRED_SINCE = f"SELECT id FROM streams WHERE id >= ? AND starts_with(id, '{TICK}@')"
_PARKED, _BY = "recovery_required", "the operator"


def insisting(call, *args, **options):
    """A connection that was made before the server's restart fails once."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return call(*args, **options)
        except melra.MelraError as error:
            if error.code != UNREACHABLE or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def _identity_of(host):
    return host.engine._embedding.runtime.journal.host


class Operator:
    def __init__(self, fleet, chance, size):
        self._fleet, self._chance, self._size = fleet, chance, size
        self._engine = fleet.hosts[0].engine
        self.started = {}  # each run's shape and host, once its start has been acknowledged
        self.parked = {}  # and why
        self.leaks = []  # the runs whose places only a person could free
        self.stalled = set()  # those that were due, and that no worker saw to
        self._runtime = self._engine._embedding.runtime
        until(lambda: recorded(self._runtime.journal, TICK))
        self._first_second = int(time.time()) + 1
        self.owed_seconds = ()  # each of which must have its occurrence

    def start_runs(self, count):
        for _ in range(min(count, self._size - len(self.started))):
            run_id, host = f"run-{len(self.started)}", self._chance.choice(self._fleet.lasting)
            shape = SHAPES[len(self.started) % len(SHAPES)]
            insisting(host.engine.enqueue, shape.workflow, run_id, run_id=run_id)
            self.started[run_id] = shape, host

    def keep_up(self):
        """Answers what is asked, and lets the workers get through a backlog."""
        self._answer()
        self._wait_until_due(_MOST_RUNS_DUE)

    def finish(self):
        """Lost hosts are retired last, since their places must come back without that."""
        self._stop_the_schedule()
        if self._fleet.lost:
            if not self._wait_until_due(0, but=_PARKED):
                self.leaks = self._ask(_PLACES_IN_USE)
            self._retire_lost_hosts()
        for _ in range(_MOST_ROUNDS):
            while self._wait_until_due(0) and self._answer():
                pass
            if not self._with_status(_PARKED):
                return
            # While a worker lives, a step that has not landed yet still could.
            self._fleet.stop_workers()
            for run_id in self._with_status(_PARKED):
                self._resolve(insisting(self._engine.get, run_id))
            self._fleet.start_workers()

    def _wait_until_due(self, at_most, but=""):
        with suppress(AssertionError):
            return until(lambda: len(self._ask(_WORK, but)) <= at_most, _PATIENCE_SECONDS)
        if not at_most:  # Starting the workers anew would hide it.
            self.stalled.update(self._ask(_WORK, but))
        return False

    def _stop_the_schedule(self):
        """Once workers have caught up, since a pause also holds back what they still owe."""
        last = max(int(time.time()), self._first_second)
        self.owed_seconds = range(self._first_second, last + 1)
        with suppress(AssertionError):
            until(lambda: self._ask(_FIRED_SINCE, run_id_of(TICK, 1000 * last)), _PATIENCE_SECONDS)
        insisting(set_paused, self._runtime, {}, TICK, _BY, paused=True)

    def _retire_lost_hosts(self):
        lost = {insisting(_identity_of, host) for host in self._fleet.lost}
        for shown in insisting(hosts.survey, self._runtime.journal):
            if shown.id in lost:
                insisting(hosts.retire, self._runtime, shown, _BY)

    def _answer(self):
        # Any other is waiting for a message, which another run is to send.
        questions = {name for name, (shape, _) in self.started.items() if shape.asks}
        asking = questions.intersection(self._with_status("awaiting_input"))
        unanswered = set(asking) - set(self._fleet.ledger.count(Entry.ANSWERED))
        for run_id in unanswered:
            insisting(self._engine.answer, run_id, "which", "answered")
            self._fleet.ledger.add(Entry.ANSWERED, run_id)
        return unanswered

    def _resolve(self, run):
        landed = self._fleet.ledger.count(Entry.LANDED)
        for wait in run.waiting:
            match dict(wait.arguments):
                case {"result": undone}:
                    effect, result, reason = f"{undone}-undo", None, "an undo with no check"
                case {"effect": effect} if wait.node_id.startswith("without_check"):
                    result, reason = effect, "a step with no check"
                case {"kind": "file", "path": path}:
                    # A crash can lose the finding that it never began, once its trace has gone.
                    self.parked.setdefault(run.id, "a file change that never began")
                    if not any((host.work / path).exists() for host in self._fleet.hosts):
                        insisting(self._engine.resolve, wait.task_id, melra.NotApplied())
                    continue
                case _:  # A check or a transaction must need nobody.
                    continue
            self.parked.setdefault(run.id, reason)
            outcome = melra.Applied(result) if landed[effect] else melra.NotApplied()
            insisting(self._engine.resolve, wait.task_id, outcome)

    def _with_status(self, status):
        return self._ask("SELECT id FROM streams WHERE status = ?", status)

    def _ask(self, sql, *values):
        time.sleep(0.05)
        return [value for (value,) in self._fleet.database.sql(sql, *values)]
