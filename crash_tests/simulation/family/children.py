"""A child is made once, its parent always knows how it stands, and a cancel reaches it."""

from msgspec import json

from crash_tests.simulation.family.books import events_in, told_by
from crash_tests.simulation.invariants import demand
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.run import COMPLETE, RunStatus
from melra.core.plan import Join, Spawn

_RULE = Breach.BROKEN_RULE
_SHOWN_AS = {
    RunStatus.RUNNING: NodeStatus.RUNNING,
    RunStatus.AWAITING_APPROVAL: NodeStatus.AWAITING_APPROVAL,
    RunStatus.RECOVERY_REQUIRED: NodeStatus.RECOVERY_REQUIRED,
    RunStatus.AWAITING_INPUT: NodeStatus.AWAITING_INPUT,
    RunStatus.PAUSED: NodeStatus.AWAITING_INPUT,
    RunStatus.SUSPENDED: NodeStatus.AWAITING_INPUT,
}


def check_record(books, account, record):
    match event := record.event:
        case ev.NodeChanged(status=NodeStatus.VERIFIED_COMPLETE):
            _check_done(books, account, account.plans[event.node_id])
        case ev.GraphClosed():
            for child_id, result in told_by(event)["results"].items():
                is_true = json.decode(books[child_id].result or b"null") == result
                demand(is_true, Breach.FALSE_SUCCESS, f"{account.id} got another child's result")


def check_transaction(books, transaction):
    spawned = [(e.child_id, run_id) for run_id, e in events_in(transaction, ev.ChildSpawned)]
    created = events_in(transaction, ev.RunCreated)
    made = [(run_id, event.parent.run_id) for run_id, event in created if event.parent]
    together = sorted(spawned) == sorted(made)
    demand(together, _RULE, "a child is not created in the commit that says that it is")
    for parent in books.values():
        for child_id, told in parent.children.items():
            _check_knowledge(parent, books[child_id], told)
        _check_joins(books, parent)
    _check_cancels(books, transaction)
    _check_retries(books, transaction)


def _check_done(books, account, its_plan):
    if isinstance(its_plan, Spawn):
        exists = its_plan.child_id in books
        demand(exists, Breach.FALSE_SUCCESS, f"{its_plan.id} is done, and there is no child")
    elif isinstance(its_plan, Join) and (told := account.children.get(its_plan.child_id)):
        has_ended = told.status in COMPLETE or its_plan.id in account.inherited
        demand(has_ended, Breach.FALSE_SUCCESS, f"{its_plan.id} is done before its child")


def _status_for_parent(child):
    """A parent is not told of a wait for a message, nor of one for a worker."""
    is_for_mail = len(child.waiting_for_input()) == len(child.open_receives())
    if child.status is RunStatus.PLANNED or (
        child.status is RunStatus.AWAITING_INPUT and is_for_mail
    ):
        return RunStatus.RUNNING
    return child.status


def _check_knowledge(parent, child, told):
    status = _status_for_parent(child)
    said = f"{parent.id} takes {child.id} for {told.status}, and it is {status}"
    demand(told.status is status, _RULE, said)
    has_result = told.result == child.result or status not in COMPLETE
    demand(has_result, _RULE, f"{parent.id} has another result than its child {child.id}")


def _check_joins(books, parent):
    if parent.is_cancelled or parent.is_failing or parent.is_closed:
        return
    for node_id, change in parent.nodes.items():
        its_plan, status = parent.plans[node_id], change.event.status
        if isinstance(its_plan, Join) and status in ACTIVE and status is not NodeStatus.READY:
            its = _status_for_parent(books[its_plan.child_id])
            demand(status is _SHOWN_AS.get(its), _RULE, f"{node_id} is {status} for a child {its}")


def _check_cancels(books, transaction):
    cancels = events_in(transaction, ev.RunCancelled | ev.RunAbandoned)
    cancelled = {run_id for run_id, _ in cancels}
    for run_id in cancelled:
        for child in map(books.get, books[run_id].children):
            if child.is_detached:
                demand(child.id not in cancelled, _RULE, f"a cancel reached detached {child.id}")
            else:
                # A failed run that is undoing its work is ending anyway, and is never interrupted.
                stops = child.is_cancelled or child.has_ended or child.is_undoing
                demand(stops, _RULE, f"the cancel of {run_id} did not reach {child.id}")


def _check_retries(books, transaction):
    retried = {run_id for run_id, _ in events_in(transaction, ev.RunRetried)}
    for parent in map(books.get, retried):
        culprits = (parent.plans[each] for each in parent.failure.culprits)
        for child_id in (each.child_id for each in culprits if isinstance(each, Join)):
            is_left = child_id in parent.children and child_id not in retried
            is_owed = is_left and books[child_id].can_be_retried
            demand(not is_owed, _RULE, f"the retry of {parent.id} did not reach {child_id}")
