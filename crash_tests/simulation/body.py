"""A program's body in a simulated process, after the pipeline's runner and its visits."""

from crash_tests.simulation import tasks
from melra.core import commands as cmd
from melra.core import plan
from melra.core.budget import wake_time
from melra.core.decide.programs import has_failed_by_a_bug
from melra.core.due import Start, Wake, start_in_lane
from melra.core.machines.node import FINISHED, NodeStatus
from melra.core.values import Fault, Place
from melra.errors import Refused

_RAISED = Fault("step_raised", "a failure left the body")
_BUG = Fault("workflow_bug", "the body has a bug")


def follow(process):
    """Passes through the body until it ends or waits."""
    while ending := (yield from _pass_through(process)):
        yield
        process.commit(ending)
        run = process.stream.state.run
        if not (run.follows_body and run.body_due) or run.halt:
            return


def _pass_through(process):
    """Gives the command that records how the pass ended, unless it was stopped."""
    host, choices = process.host, process.host.choices
    for number, stage in enumerate(host.stages):
        if choices.fault(0.02):
            return cmd.ReportBug(_BUG)
        if choices.fault(0.02):
            host.note(process.name, f"has a body that was edited to end before stage {number}")
            del host.stages[number:]
            break
        waits = []
        for call in stage:
            process.spawn(call.id, _visit(process, call.plans, waits))
        yield from process.join()

        if process.fenced:
            return None
        statuses = {call.id: _status(process.stream.state, call.id) for call in stage}
        uncaught = (call.id for call in stage if not call.caught)
        if culprits := tuple(name for name in uncaught if statuses[name] is NodeStatus.FAILED):
            if bugs := [n for n in culprits if has_failed_by_a_bug(process.stream.state.nodes[n])]:
                return cmd.ReportBug(_BUG, to_repeat=tuple(bugs))
            return cmd.FailRun(_RAISED, culprits, b"{}", acted_on=choices.chance(0.1))
        if not all(status in FINISHED or name in waits for name, status in statuses.items()):
            return None
        if waits:
            return cmd.ReportWaiting(tuple(waits))
    return cmd.CloseGraph(b"1")


def _status(state, node_id):
    return state.nodes[node_id].status if node_id in state.nodes else None


def _visit(process, plans, waits):
    own, reviewed = plans[0], False
    work = _call if isinstance(own, plan.Call) else _wait
    while _status(state := process.stream.state, own.id) not in FINISHED:
        node = state.nodes.get(own.id)
        if node and node.task_ids and node.task_ids[-1] in state.to_examine:
            yield from tasks.examine(process, node.task_ids[-1])
            continue
        if state.run.halt or not state.run.follows_body:
            return
        try:
            moved = yield from work(process, plans, node, reviewed)
        except Refused as refusal:
            if refusal.code != "workflow_closed":
                raise
            return
        if not moved:
            waits.append(own.id)
            return
        reviewed = True


def _call(process, plans, node, reviewed):
    state, own = process.stream.state, plans[0]
    if node is None:
        place = Place(own.id)
        start = Start(own.id, None, place, own.request, False, None, state.step_keys(place))
    elif node.status is NodeStatus.AWAITING_INPUT and wake_time(state, node) <= process.host.now:
        yield
        process.commit(cmd.Lapse(node.task_ids[-1]))
        return True
    elif node.status in (NodeStatus.RECOVERY_REQUIRED, NodeStatus.AWAITING_INPUT) or (
        node.status is NodeStatus.AWAITING_APPROVAL and reviewed
    ):
        return False
    else:
        start = start_in_lane(state, node, 0, process.host.now)
    if isinstance(start, Wake):
        return (yield from _nap(process, start.at))

    admission = tasks.admit(process, start, *[cmd.AddNodes(plans)] * (node is None))
    yield
    for attempt in list(tasks.commit_intents(process, [admission], [admission.proposal])):
        yield
        yield from tasks.carry_out(process, attempt)
    return True


def _wait(process, plans, node, reviewed):
    node_id = plans[0].id
    if node is None:
        commands = cmd.AddNodes(plans), cmd.BeginNode(node_id)
    elif node.status is NodeStatus.READY:
        commands = (cmd.BeginNode(node_id),)
    elif node.wake_at is not None and node.wake_at <= process.host.now:
        commands = (cmd.Elapse(node_id),)
    elif node.status is NodeStatus.RUNNING:
        return (yield from _nap(process, node.wake_at))
    else:
        return False
    yield
    process.commit(*commands)
    return True


def _nap(process, until):
    """A wait that is too long for this process unwinds the body."""
    host = process.host
    if not process.patient or host.choices.fault(0.2):
        return False
    host.now = until
    process.stream.catch_up(host.log)
    yield
    return True
