"""`due`: the work that a state calls for. Recovery is this same question, asked of a loaded state.

Each piece of work carries all that the shell needs to do it, so it can be done on any thread.
"""

from collections.abc import Iterator

from melra.core.budget import backs_off_until, task_wake_time
from melra.core.commands import Elapse, Lapse
from melra.core.launching import is_launching, next_launch
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Condition, Delegation, Gate, Loop, Sleep
from melra.core.state import OWN_STEP, Node, State
from melra.core.talking import letter_for
from melra.core.task import Task
from melra.core.values import Approval, Baseline, Fault, Place, StepKeys, Value

# Nobody knows when a line will move. At first that is taken to be soon, so that a run is not let go
# and replayed for a short wait.
_SOON_MS, _SOON_FOR_MS = 200, 1000
LONG_WAIT_MS = 3_600_000


class Start(Value):
    """Plan a task if there is none, apply the policy, and dispatch it if it is cleared."""

    node_id: str | None
    task_id: str | None
    place: Place | None
    request: bytes
    gated: bool
    approved_digest: str | None
    keys: StepKeys
    dispatch: bool = True


class Verify(Value):
    node_id: str | None
    task_id: str
    request: bytes
    result: bytes | None  # None when it was lost with its owner
    baseline: Baseline | None


class Reconcile(Value):
    node_id: str | None
    task_id: str
    request: bytes
    baseline: Baseline | None
    keys: StepKeys
    doubt: Fault
    partial_result: bytes | None


class Begin(Value):
    """Pass a checkpoint, or put a question."""

    node_id: str


class Check(Value):
    """Test a node's predicates against a result."""

    node_id: str
    predicates: bytes
    result: bytes | None


class Prepare(Value):
    """Evaluate a node's expressions."""

    node_id: str


class Fire(Value):
    """A time has come. The command needs nothing from the shell."""

    node_id: str | None
    command: Elapse | Lapse


class Wake(Value):
    node_id: str | None
    at: int
    is_sleep: bool = False  # or a wait for a limit. Otherwise a task is to be retried


Work = Start | Verify | Reconcile | Begin | Check | Prepare | Fire | Wake


def due(state: State, now: int) -> Iterator[Work]:
    """Lazy, oldest first, so that taking a few costs the same however many are due."""
    for task_id in state.to_examine:
        yield examination(state, state.tasks[task_id])
    for task in map(state.task, state.to_judge):
        if (task_wake_time(task) or 0) <= now:
            yield Fire(task.place.node if task.place else None, Lapse(task.id))
    run = state.run
    if run is None:
        planned = (task for task in state.tasks.values() if task.status is TaskStatus.PLANNED)
        yield from (_start_task(state, task, now) for task in planned)
    elif not run.halt and not run.has_ended and not run.follows_body:
        if state.in_line:
            yield wait_in_line(state, now)
        for node in map(state.nodes.__getitem__, run.timers):
            assert node.wake_at is not None
            if work := _timer(node, node.wake_at, now):
                yield work
        for node_id, lane in state.agenda:
            node = state.nodes[node_id]
            if run.lets_proceed(node):
                own = lane == OWN_STEP
                yield _own_step(state, node, now) if own else start_in_lane(state, node, lane, now)


def due_at_call(state: State, node: Node, now: int) -> Work | None:
    """As `due`, for one node of a program. Those go on only once the body has come to them."""
    run, task_id = state.the_run(), node.task_ids[-1] if node.task_ids else ""
    if task_id in state.to_examine:
        return examination(state, state.tasks[task_id])
    if task_id in state.to_judge and (task_wake_time(state.tasks[task_id]) or 0) <= now:
        return Fire(node.id, Lapse(task_id))
    if run.halt or not run.follows_body:
        return None
    if node.id in run.receivers and letter_for(run, node):
        return Begin(node.id)
    if node.wake_at is not None:
        return _timer(node, node.wake_at, now)
    if task_id in state.in_line:
        return wait_in_line(state, now, task_id)
    if (node.id, OWN_STEP) in state.agenda or node.status is NodeStatus.CANCELLED:
        return Begin(node.id)
    return start_in_lane(state, node, 0, now) if (node.id, 0) in state.agenda else None


def wait_in_line(state: State, now: int, task_id: str | None = None) -> Wake:
    """By default, for the task that has waited least. A grant is news, and ends the wait early."""
    task = state.tasks[task_id or next(reversed(state.in_line))]
    is_new = 0 <= now - state.tickets[task.id].at < _SOON_FOR_MS
    at = now + (_SOON_MS if is_new else LONG_WAIT_MS)
    return Wake(task.place.node if task.place else None, at, is_sleep=True)


def _timer(node: Node, wake_at: int, now: int) -> Fire | Wake | None:
    if wake_at <= now:
        return Fire(node.id, Elapse(node.id))
    # A question's timeout is not waited for: what it waits for is a person.
    return Wake(node.id, wake_at, is_sleep=True) if isinstance(node.plan, Sleep) else None


def next_wake(state: State) -> int | None:
    """When the earliest timer fires, judgement lapses, or read may be retried."""
    run = state.run
    if run and (run.halt or run.has_ended):
        return None
    if run and run.follows_body and not run.body_due:
        return run.wake_at
    tasks = [*state.to_judge]
    tasks += (state.nodes[name].lanes[at].task_id or "" for name, at in state.agenda if at >= 0)
    times = [task_wake_time(state.tasks[each]) for each in tasks if each]
    times += (state.nodes[name].wake_at for name in (run.timers if run else ()))
    return min(filter(None, times), default=None)


def next_drive(state: State) -> int | None:
    """When it next needs an owner; 0 is now. None if only a person can give it a reason."""
    run = state.run
    if run and (run.halt or run.has_ended):
        return None
    if run and run.launch and is_launching(state, run):
        return next_launch(state, run)
    if run and (state.running or state.to_examine or not state.epoch):
        return 0
    # A node whose tasks are all in line still counts as one that can proceed.
    if run and run.can_proceed and (run.follows_body or state.agenda or not state.in_line):
        return 0
    return next_timer(state)


def next_timer(state: State) -> int | None:
    """As `next_wake`, with the times that no caller waits for: a timeout, and asking again."""
    run = state.run
    # A body that has returned cannot time out, though a call that it left may still be in doubt.
    may_expire = run and not (run.ending or (run.is_program and run.graph_closed))
    deadline = run.deadline if run and may_expire else None
    if not (deadline or state.to_ask_again):
        return next_wake(state)
    return min(filter(None, (next_wake(state), deadline, *state.to_ask_again.values())))


def recalling_host(state: State) -> str | None:
    """A host that alone can settle a parked task, and so should drive the stream once more."""
    run = state.run
    if not state.awaiting_host or (run and (run.halt or run.has_ended)):
        return None
    host = state.tasks[state.awaiting_host.first()].host
    return None if state.is_local and state.host != host else host


def examination(state: State, task: Task) -> Verify | Reconcile:
    node_id = task.place.node if task.place else None
    if task.doubt:
        request, keys = state.request_of(task), state.step_keys(task.place)
        seen = (task.doubt, task.partial_result)
        return Reconcile(node_id, task.id, request, task.baseline, keys, *seen)
    return Verify(node_id, task.id, state.request_of(task), task.result, task.baseline)


def _start_task(state: State, task: Task, now: int) -> Start | Wake:
    node_id = task.place.node if task.place else None
    if task.id in state.in_line:
        return wait_in_line(state, now, task.id)
    if until := backs_off_until(task, now):
        return Wake(node_id, until)
    approved = _digest_if_live(task.approval, now)
    request, keys = state.request_of(task), state.step_keys(task.place)
    return Start(node_id, task.id, task.place, request, task.gated, approved, keys)


def start_in_lane(state: State, node: Node, index: int, now: int) -> Start | Wake:
    lane = node.lanes[index]
    if lane.task_id:
        return _start_task(state, state.tasks[lane.task_id], now)
    place = Place(node.id, index, lane.step)
    request, keys = state.request_at(place), state.step_keys(place)
    approved = _digest_if_live(lane.kept_approval, now)
    return Start(node.id, None, place, request, node.plan.gated, approved, keys)


def _own_step(state: State, node: Node, now: int) -> Work:
    if node.unprepared:
        return Prepare(node.id)
    match node.plan:
        case Gate(target=target):
            place = Place(target)
            request, keys = state.request_at(place), state.step_keys(place)
            return Start(node.id, None, place, request, True, None, keys, dispatch=False)
        case Condition(source=source, predicates=predicates):
            return Check(node.id, predicates, state.result_of(state.nodes[source]))
        case Loop(predicates=bytes(until)):
            return Check(node.id, until, state.result_of(node))
        case Delegation(predicates=bytes(evidence)) if node.status is NodeStatus.VERIFYING:
            return Check(node.id, evidence, state.result_of(node))
        case _:
            return Begin(node.id)


def _digest_if_live(approval: Approval | None, now: int) -> str | None:
    return approval.digest if approval and approval.is_live(now) else None
