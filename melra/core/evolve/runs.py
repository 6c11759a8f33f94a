"""Events that concern a run as a whole."""

from msgspec.structs import replace

from melra.core import events as ev
from melra.core.evolve import lanes, lasting, talking
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RUN, RunStatus
from melra.core.ordered import OrderedSet
from melra.core.plan import Compensation
from melra.core.state import End, Run, State
from melra.core.values import Cause, Fault, Origin, Source


def begin_at(state: State, origin: Origin) -> None:
    state.origin, state.host = origin, origin.host
    state.workspace, state.sources = origin.workspace, origin.sources


def create_run(state: State, event: ev.RunCreated, at: int) -> None:
    run = state.run = Run(event, event.program is not None, unattended=event.unattended)
    run.program, run.began_at, run.is_tied = event.program, at, bool(event.parent or event.fork)
    if launch := event.launch:
        run.launch, run.not_before = launch, at + launch.delay_ms if launch.delay_ms else None
        if launch.reference and event.program:
            run.is_unbound, run.named_arguments = True, event.program.arguments
    state.is_local = event.is_local
    begin_at(state, event.origin)
    if event.program and (path := event.program.source):
        # Code with no file, as in a notebook, has only its module's name.
        path = path if path.startswith("/") else f"{state.workspace}/{path}"
        state.sources = (Source("workflow", event.name, path),)


def evolve_run(state: State, event: ev.Event) -> None:
    run = state.the_run()
    match event:
        case ev.RunStatusChanged():
            run.status = RUN.move(run.status, event.type, event.status)
            run.status_at = state.updated_at
            run.ended_at = state.updated_at if run.has_ended else None
            state.owner = None if run.ended_at is not None else state.owner
            if run.created.parent:
                talking.note_status_for_parent(state, run)
        case ev.GraphClosed():
            run.graph_closed, run.result, run.successor = True, event.result, event.successor
        case ev.BodyWaiting() | ev.MapEnded() | ev.TimerFired() | ev.AnswerKept():
            _evolve_program(run, event, End(state.sequence, state.updated_at))
        case ev.RunBound() | ev.DelayEnded() | ev.RunLeftToWorkers():
            _evolve_launch(state, run, event)
        case ev.RunPaused():
            run.halt, run.bug = RunStatus.PAUSED, None
            run.warning = event.warning or run.warning
            run.operator_halted |= not event.by_client
        case ev.RunSuspended():
            run.halt, run.bug, run.unusable = RunStatus.SUSPENDED, event.error, event.unusable
            run.ends.pop(event.timer or "", None)
            run.operator_halted |= not event.by_client
            _note_buggy_code(run, event.code)
        case ev.RunResumed():
            _note_buggy_code(run, event.code)
            run.halt, run.bug, run.warning = None, None, None
            run.operator_halted = False
        case ev.RunFailing():
            run.ending, run.compensate, run.failure = RunStatus.FAILED, True, event
            run.error = _naming_its_node(event)
        case ev.RunCancelled():
            run.ending, run.halt, run.bug = RunStatus.CANCELLED, None, None
            run.compensate |= event.compensate
            run.operator_halted = False
            run.error = Fault("workflow_cancelled", f"cancelled by {event.by}", Cause.CANCELLED)
        case ev.RunAbandoned():
            run.ending, run.halt, run.abandoned = RunStatus.CANCELLED, None, True
            run.error = Fault("workflow_abandoned", event.reason, Cause.CANCELLED)
        case ev.RunRetried():
            run.ending, run.error, run.spent_ms, run.deadline = None, None, 0, None
            run.compensate, run.compensating, run.body_due = False, False, True
            run.stale, run.retried_at = event.stale or run.stale, state.updated_at
            _reopen_maps(run)
            _forget_what_the_failure_emitted(state, run)
        case ev.CompensationBegan():
            _begin_compensating(state, run)
        case _:
            _evolve_ties(state, run, event)


def _evolve_ties(state: State, run: Run, event: ev.Event) -> None:
    match event:
        case ev.MessageDelivered():
            talking.deliver(state, run, event)
        case ev.ChildChanged():
            talking.change_child(run, event)
        case ev.BodyEmitted():
            run.emitted |= {point: (count, state.sequence) for point, count in event.counts}
        case ev.RunContinued():
            lasting.begin_again(state, run)
        case ev.PatchDecided():
            run.patches.setdefault(event.item, {})[event.name] = event.is_patched
        case ev.RunForked():
            run.forks += (event.fork_id,)
        case ev.PrecedentNoted():
            run.inheritance.add(event.precedent)


def _note_buggy_code(run: Run, code: bytes) -> None:
    """A worker's is noted as it tries, so that it tries once whatever comes of that."""
    if (completed := run.tally.get(NodeStatus.VERIFIED_COMPLETE, 0)) != run.bug_met_at:
        run.buggy_code, run.bug_met_at = (), completed
    if code and code not in run.buggy_code:
        run.buggy_code += (code,)


def _forget_what_the_failure_emitted(state: State, run: Run) -> None:
    """If the call now goes well, what the body emits after it is new."""
    culprits = run.failure.culprits if run.failure else ()
    if ends := [state.nodes[each].finished_sequence for each in culprits]:
        run.emitted = {at: mark for at, mark in run.emitted.items() if mark[1] < min(ends)}


def _evolve_launch(state: State, run: Run, event: ev.Event) -> None:
    match event:
        case ev.RunBound():
            assert run.launch
            run.created = replace(run.created, name=event.name, program=event.program)
            run.program = event.program
            run.launch, run.is_unbound = replace(run.launch, demands=event.demands), False
            state.sources = (event.source,)
        case ev.DelayEnded():
            run.not_before = None
        case ev.RunLeftToWorkers():
            run.unattended = True


def _evolve_program(run: Run, event: ev.Event, end: End) -> None:
    match event:
        case ev.BodyWaiting():
            run.body_due, run.wake_at = False, event.wake_at
            run.deadlines.update(event.deadlines)
        case ev.MapEnded() | ev.TimerFired():
            run.ends.pop(event.call_id, None)
            run.ends[event.call_id], run.body_due = end, True
            run.deadlines.pop(event.call_id, None)
        case ev.AnswerKept():
            run.kept_answers[event.name] = event.value


def _reopen_maps(run: Run) -> None:
    """Those that hold a call which is to be tried again will end anew."""
    for culprit in run.failure.culprits if run.failure else ():
        for place, character in enumerate(culprit):
            if character in "/[":
                run.ends.pop(culprit[:place], None)


def _naming_its_node(failure: ev.RunFailing) -> Fault:
    # What a program's body is given for a failed call begins with that call's name already.
    where, error = f"{failure.node_id}: ", failure.error
    error = replace(error, cause=Cause.ERROR)
    if failure.node_id is None:
        return error
    return error.reworded(lambda said: f"node {where}{said.removeprefix(where)}")


def _begin_compensating(state: State, run: Run) -> None:
    run.compensating, run.to_undo = True, _last_finished_first(state)
    for node in map(state.nodes.__getitem__, run.to_undo):
        if isinstance(node.plan, Compensation) and node.plan.step is not None:
            lanes.open_items_to_undo(state, node, node.plan)


def _last_finished_first(state: State) -> OrderedSet[str]:
    finished = {
        node.id: state.nodes[node.plan.target].finished_sequence
        for node in state.nodes.values()
        if isinstance(node.plan, Compensation) and node.status is NodeStatus.PENDING
    }
    return OrderedSet((name, None) for name in sorted(finished, key=lambda name: -finished[name]))
