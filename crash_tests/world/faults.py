"""Faults to plant in the engine, inside a trial's own processes, to show that they are caught."""

from unittest.mock import Mock

from msgspec.structs import replace

from melra.api import runs
from melra.core.commands import NotApplied
from melra.core.decide import hosts
from melra.core.machines.task import TaskStatus
from melra.engine import admission, committer, driver, examination, task
from melra.log import stream
from melra.log.owners import Leases
from melra.log.sqlite import database, forks


def dispatch_before_commit():
    outcomes = {}

    def admit_and_perform(*args):
        admitted = admission.admit(*args)
        if attempt := admitted.attempt:
            prepared = admitted.prepared
            operation = prepared.request.operation
            outcomes[attempt] = prepared.adapter.perform(operation, prepared.workspace, attempt)
        return admitted

    def report_only(owner, admitted, attempt):
        yield from ()
        return outcomes[attempt]

    task.admit, task._perform = admit_and_perform, report_only


def no_baseline():
    """Whatever evidence holds after a crash is put down to the interrupted attempt."""
    take = admission._take_baseline

    def assume_false(*args):
        baseline = take(*args)
        return replace(baseline, held=(False,) * len(baseline.held))

    admission._take_baseline = assume_false


def repeat_interrupted_mutation():
    examination.reconcile = lambda *args: NotApplied("nobody looked")


def no_ownership_check():
    Leases.is_alive = Leases.has = lambda *args, **more: False
    committer.refuse_unless_owner = driver.refuse_unless_owner = lambda *args: None


def lost_lock_is_death():
    hosts.distrust_remote_not_applied = lambda state, task, finding: finding


def only_sqlites_locks():
    database.RangeLocks = Mock()
    database.Database.refuse_if_replaced = lambda *args: None


def inherited_connections_stay_open():
    only_sqlites_locks()
    forks._disown = lambda: None


def cancelled_wait_is_success():
    from melra.log.postgres import link

    link._STANDBY_WAIT = "nowhere"


def commit_setting_not_pinned():
    from melra.log.postgres import durability

    durability.PIN = ""


def drifting_projection():
    """A task's row misses its last move."""
    project = stream.project

    def skip_successes(keys, state, tasks):
        return project(keys, state, (t for t in tasks if t.status != TaskStatus.VERIFIED_SUCCESS))

    stream.project = skip_successes


def forgotten_answers():
    """An answer is acknowledged, and never written."""
    runs.Replies.commands = lambda *args: []
