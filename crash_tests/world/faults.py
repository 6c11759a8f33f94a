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


def permits_are_not_counted():
    from melra.log.lines import Lines

    Lines.permits_taken = lambda *args: (0, None)


def the_dead_keep_their_places():
    from melra.engine.granter import Granter

    Granter._reclaim = lambda self: None


def transaction_is_not_found():
    from melra.effects.python.transactions import protocol

    async def find_nothing(*args):
        return protocol._Found(None, is_fenced=True, is_unfinished=False)

    protocol._find = find_nothing


def occurrences_are_skipped():
    from melra.api.schedules import keeping

    fire = keeping.fire

    def fire_some(runtime, scheduled, terms, times):
        fire(runtime, scheduled, terms, [each for each in times if each % 3000])

    keeping.fire = fire_some


def occurrences_have_two_ids():
    from melra.api.schedules import keeping

    fire = keeping.fire

    def fire_twice(runtime, scheduled, *rest):
        def enqueue(runtime, some, launch):
            twins = [each._replace(run_id=f"{each.run_id}-again") for each in some]
            scheduled.enqueue(runtime, [*some, *twins], launch)

        fire(runtime, scheduled._replace(enqueue=enqueue), *rest)

    keeping.fire = fire_twice


def drifting_projection():
    """A task's row misses its last move."""
    project = stream.project

    def skip_successes(keys, state, tasks, holders):
        others = (task for task in tasks if task.status != TaskStatus.VERIFIED_SUCCESS)
        return project(keys, state, others, holders)

    stream.project = skip_successes


def forgotten_answers():
    """An answer is acknowledged, and never written."""
    runs.Replies.commands = lambda *args: []
