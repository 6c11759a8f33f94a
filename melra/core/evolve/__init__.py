"""`evolve`: what each event does to the state. It follows facts and takes no decisions."""

from melra.core import events as ev
from melra.core.budget import ask_again_at
from melra.core.compounds import CallCompleted, CallStarted
from melra.core.evolve import calls, lanes, limits, nodes, runs, tasks
from melra.core.machines.task import UNDER_REVIEW, UNSETTLED, TaskStatus
from melra.core.packing import packed, unpacked
from melra.core.plan import ForEach
from melra.core.state import State
from melra.core.task import Task

_LOOKED_INTO = frozenset({*UNDER_REVIEW, TaskStatus.WAITING_USER})


def evolve(state: State, event: ev.Event, at: int) -> None:
    state.sequence += event.size
    state.updated_at = at
    if state.sequence == 1:
        state.created_at = at
    if not isinstance(event, ev.TaskEvent):
        return _evolve_stream(state, event, at)
    if run := state.run:
        if state.running and at > run.clocked_at:
            run.spent_ms += at - run.clocked_at
        run.clocked_at = at
        if type(event) is CallStarted:
            return calls.start_call(state, run, event, at)
        if type(event) is CallCompleted:
            return calls.complete_call(state, run, event, at)
    return _evolve_task(state, event, at)


def _evolve_stream(state: State, event: ev.Event, at: int) -> None:
    match event:
        case ev.NodeEvent():
            nodes.evolve_node(state, state.nodes[event.node_id], event, at)
        case ev.NodeAdded():
            nodes.add_node(state, event.plan, event.terms)
        case ev.OwnerChanged():
            _change_owner(state, event, at)
        case ev.OwnerReleased():
            state.owner, state.releases = None, state.releases + 1
        case ev.RunCreated():
            runs.create_run(state, event, at)
        case ev.PermitEvent():
            limits.evolve_holder(state, event, at)
        case ev.SoloTaskCreated():
            runs.begin_at(state, event.origin)
        case ev.SoloTaskCancelled():
            state.cancelled_by = event.by
        case ev.StreamPruned():
            state.tombstone = event
        case ev.RunPinned():
            state.host, state.is_local = event.host, True
        case ev.HostRetired():
            _retire_host(state, event.host, at)
        case ev.RunMoved():
            state.workspace, state.sources = event.workspace, event.sources
        case ev.StoreEvent():
            state.last_entry = event
        case _:
            runs.evolve_run(state, event)


def _evolve_task(state: State, event: ev.TaskEvent, at: int) -> None:
    if run := state.run:
        # Only a program's body reports deadlines. A late outcome may bring a new one, and an
        # approval moves that of a backoff.
        run.body_due |= type(event) in (ev.TaskQuestioned, ev.TaskApproved)

    known = state.tasks.get(event.task_id)
    source = known.status if known else None
    if type(known) is not Task and known:
        known = unpacked(known)
    task = state.tasks[event.task_id] = tasks.evolve_task(
        known, ev.Record(state.sequence, at, event)
    )
    if known is None:
        state.is_local |= task.brief.is_local
    else:
        _requeue(state, task, source)
    if state.to_ask_again or task.status is TaskStatus.RECOVERY_REQUIRED:
        _note_when_to_ask_again(state, task, event, at)
    if is_intent := type(event) is ev.TaskStarted:
        task.host, task.is_host_retired = state.owner_host, False
    if task.place:
        lanes.follow_task(state, task, event)
        node = state.nodes[task.place.node]
        if is_intent:
            nodes.mark_running(state, node)
        elif type(node.plan) is ForEach:
            state.tasks[task.id] = packed(node, task)
            state.last_item = task.id if type(event) is ev.TaskSettled else state.last_item
    if type(event) is ev.TaskSettled and event.resolved_by:
        nodes.test_again(state)


def _requeue(state: State, task: Task, source: TaskStatus | None) -> None:
    status = task.status
    state.running.include(task.id, status is TaskStatus.RUNNING)
    if status in _LOOKED_INTO or source in _LOOKED_INTO:
        state.to_examine.include(task.id, status is TaskStatus.VERIFYING)
        state.to_judge.include(task.id, status is TaskStatus.WAITING_USER)
        if TaskStatus.RECOVERY_REQUIRED in (source, status):
            _note_who_was_asked(state, task, source)


def _note_when_to_ask_again(state: State, task: Task, event: ev.TaskEvent, at: int) -> None:
    if isinstance(event, ev.TaskSettled | ev.TaskStillInDoubt) and event.asks_again:
        state.to_ask_again[task.id] = ask_again_at(task, at)
    elif not isinstance(event, ev.TaskConflicted):
        state.to_ask_again.pop(task.id, None)


def _retire_host(state: State, host: str, at: int) -> None:
    for task in state.tasks.values():
        if task.status in UNSETTLED and task.host == host:
            task.is_host_retired = True
            state.awaiting_host.include(task.id, False)
            if task.status is TaskStatus.RECOVERY_REQUIRED and task.doubt:
                state.to_ask_again[task.id] = at


def _note_who_was_asked(state: State, task: Task, source: TaskStatus | None) -> None:
    """Each task calls for its own host once, or two hosts would pass a run to and fro."""
    is_unasked = source is not TaskStatus.RECOVERY_REQUIRED or task.id in state.awaiting_host
    # It does so each time that it is asked again, since another host may always be the quicker.
    is_unasked |= task.id in state.to_ask_again
    is_foreign = task.doubt is not None and task.host != state.owner_host
    state.awaiting_host.include(task.id, is_unasked and is_foreign and not task.is_host_retired)


def _change_owner(state: State, event: ev.OwnerChanged, at: int) -> None:
    if state.owner:
        state.ousted[state.owner] = state.owner_host
    # On its own host, the new owner has seen that each of them is gone.
    state.ousted = {owner: host for owner, host in state.ousted.items() if host != event.host}
    state.epoch, state.owner, state.owner_host = event.epoch, event.owner, event.host
    if state.run:
        # The time between two owners is not time spent executing.
        state.run.clocked_at, state.run.started_at = at, state.run.started_at or at
        state.run.body_due = True
        state.run.unattended |= not event.stepwise
        if (launch := state.run.launch) and launch.timeout_ms and state.run.deadline is None:
            state.run.deadline = at + launch.timeout_ms
    nodes.test_again(state)
    # Each owner asks. The wait grows even if this one never comes to that, so nobody spins.
    state.to_ask_again = {each: ask_again_at(state.tasks[each], at) for each in state.to_ask_again}
    for task in state.tasks.values():
        # A question that went unjudged is not put again and again until somebody says yes.
        if task.status is TaskStatus.RECOVERY_REQUIRED and task.questioned is None:
            state.to_examine.include(task.id)
