"""When a definition's nodes may start, be skipped, time out and end, in the contract's terms.

Nothing here uses the counters that the core schedules by.
"""

from crash_tests.simulation.expressions import BROKEN, UNWANTED, WANTED, outcome_of
from crash_tests.simulation.invariants import demand
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core import plan
from melra.core.decide.nodes import TIMED_OUT
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.run import COMPLETE, RunStatus
from melra.core.machines.task import UNSUCCESSFUL, TaskStatus

_RULE = Breach.BROKEN_RULE
_DONE = NodeStatus.VERIFIED_COMPLETE


def check_event(state, record, records):
    """The state is still that before the event."""
    match event := record.event:
        case ev.TaskStarted():
            node = state.node_of(state.tasks[event.task_id])
            _check_turn(state, node)
            _check_wanted(node)
            _check_width(state, node)
        case ev.NodeChanged():
            _check_change(state, state.nodes[event.node_id], record, records)
        case ev.NodeFaulted() if event.error == TIMED_OUT:
            waited_ms = record.at - _last_change(records, record).at
            in_full = waited_ms >= state.nodes[event.node_id].plan.timeout_ms
            demand(in_full, _RULE, f"{event.node_id} timed out early")
        case ev.NodePrepared() | ev.NodeFaulted() | ev.NodeBlocked():
            _check_turn(state, state.nodes[event.node_id])
        case ev.RunFailing() if event.node_id:
            tolerated = state.nodes[event.node_id].terms.continues
            demand(not tolerated, _RULE, f"{event.node_id} failed the run, though it may fail")
            if _finishes(state.nodes[event.node_id]):
                _check_every_item_ran(state, state.nodes[event.node_id])
        case ev.RunStatusChanged(status=RunStatus.FAILED) if not state.run.abandoned:
            _check_nothing_is_left_half_done(state)
        case ev.RunStatusChanged() if event.status in COMPLETE and not state.run.is_program:
            _check_completion(state, event.status)


def check_state(state):
    if state.run.ending or state.run.is_program:
        return
    for node in _work(state):
        if node.status is NodeStatus.PENDING:
            demand(not _has_its_turn(state, node), _RULE, f"{node.id} waits for nothing")
        elif node.status is NodeStatus.FAILED:
            demand(node.terms.continues, _RULE, f"{node.id} has failed, and the run goes on")


def _check_change(state, node, record, records):
    status = record.event.status
    if status is NodeStatus.SKIPPED and not node.is_compensation:
        unwanted = outcome_of(node.terms.expressions) == UNWANTED or not _has_its_needs(state, node)
        demand(unwanted and _has_its_turn(state, node), _RULE, f"{node.id} was wrongly skipped")
    elif status in ACTIVE or status is _DONE:
        _check_turn(state, node)
    if status in (_DONE, NodeStatus.COMPENSATED, NodeStatus.AWAITING_INPUT):
        _check_wanted(node)
    if status is _DONE and isinstance(node.plan, plan.Sleep) and not node.inherited_from:
        until = node.plan.until or _last_change(records, record).at + node.plan.duration_ms
        demand(record.at >= until, _RULE, f"{node.id} woke early")
    if status is NodeStatus.FAILED and node.terms.continues and not state.run.ending:
        _check_every_item_ran(state, node)


def _check_turn(state, node):
    # A retry verifies a partial change again at once, even as it takes up items ahead of that.
    had_it = any(
        each.event.status is TaskStatus.PARTIAL
        for task in map(state.task, node.task_ids)
        for each in task.settlements
    )
    has_it = _has_its_turn(state, node) and _has_its_needs(state, node)
    may = node.is_compensation or has_it or had_it
    demand(may, _RULE, f"{node.id} started before what it waits for had ended well")


def _check_wanted(node):
    outcome = outcome_of(node.terms.expressions)
    # An undo whose expressions fail is left to a person, who may have it made after all.
    wanted = outcome in (None, WANTED) or (outcome == BROKEN and node.is_compensation)
    demand(wanted, _RULE, f"{node.id} ran, though its `when` does not hold")


def _was_parked(task):
    return any(each.event.status is TaskStatus.RECOVERY_REQUIRED for each in task.settlements)


def _is_only_reverified(task):
    """A retry has looked at it again, which sends nothing and so needs no place."""
    endings = [each.event.status for each in task.settlements]
    return bool(endings) and endings != [task.status]


def _finishes(node):
    return isinstance(node.plan, plan.ForEach) and node.plan.finishes


def _check_width(state, node):
    if isinstance(node.plan, plan.ForEach):
        lasts = _last_task_of_each_item(state, node)
        # In one that finishes, an item that has been parked has given up its place.
        lasts = [task for task in lasts if not (_finishes(node) and _was_parked(task))]
        width = sum(not (_ends_its_item(node, task) or _is_only_reverified(task)) for task in lasts)
        demand(width <= node.plan.concurrency, _RULE, f"{node.id} has too many items in progress")


def _check_every_item_ran(state, node):
    if isinstance(node.plan, plan.ForEach) and outcome_of(node.terms.expressions) == WANTED:
        ended = sum(_ends_its_item(node, task) for task in _last_task_of_each_item(state, node))
        demand(ended == node.plan.max_items, _RULE, f"{node.id} gave up with items left")


def _check_nothing_is_left_half_done(state):
    for undo in (node for node in state.nodes.values() if node.is_compensation):
        target = state.nodes[undo.plan.target]
        # A fork undoes only what it did itself.
        tasks = map(state.task, () if target.inherited_from else target.task_ids)
        tasks = (task for task in tasks if undo.plan.step in (None, task.place.step))
        if any(task.status is TaskStatus.VERIFIED_SUCCESS and not task.is_read for task in tasks):
            skipped = (
                undo.status is NodeStatus.SKIPPED and outcome_of(undo.terms.expressions) != UNWANTED
            )
            demand(not skipped, _RULE, f"{undo.plan.target} made a change that was not undone")


def _check_completion(state, status):
    ended = all(map(_has_ended, _work(state)))
    demand(ended, Breach.FALSE_SUCCESS, "the run is complete, but not all of its nodes are")
    failed = any(node.status is NodeStatus.FAILED for node in _work(state))
    fits = failed == (status is RunStatus.PARTIALLY_COMPLETE)
    demand(fits, Breach.FALSE_SUCCESS, f"the run is {status}, which its failures belie")


def _work(state):
    return (node for node in state.nodes.values() if not node.is_compensation)


def _has_ended(node):
    tolerated = node.status is NodeStatus.FAILED and node.terms.continues
    return tolerated or node.status in (_DONE, NodeStatus.SKIPPED)


def _has_its_turn(state, node):
    return all(_has_ended(state.nodes[name]) for name in (*node.plan.depends_on, *node.terms.after))


def _has_its_needs(state, node):
    return all(state.nodes[name].status is _DONE for name in node.plan.depends_on)


def _last_task_of_each_item(state, node):
    return {task.place.lane: task for task in map(state.task, node.task_ids)}.values()


def _ends_its_item(node, task):
    is_last = task.place.step == len(node.plan.body) - 1
    return task.status in UNSUCCESSFUL or (is_last and task.status is TaskStatus.VERIFIED_SUCCESS)


def _last_change(records, record):
    """The one before `record`, of the same node."""
    return next(
        each
        for each in reversed(records[: record.sequence - 1])
        if isinstance(each.event, ev.NodeChanged) and each.event.node_id == record.event.node_id
    )
