"""What a run is doing at this moment. The cost of a glance does not depend on the run's size."""

from itertools import islice
from typing import NamedTuple

from melra.api.views.holdups import holdup_of_holder, holdup_of_run
from melra.api.views.places import lane_name, place_name
from melra.api.views.ties import awaited_by_node
from melra.core.machines.node import ACTIVE, PROCEEDING, NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach, Parallel, Sleep
from melra.core.state import Node, Run, State
from melra.core.task import Task
from melra.shown import Json

# Of each queue, only this many are looked at.
_MAX_SEEN = 20


class Fan(NamedTuple):
    """A node with many lanes."""

    node_id: str
    done: int
    failed: int
    total: int


class Activity(NamedTuple):
    node_id: str
    lane: str | None  # its item or its branch
    goal: str
    status: TaskStatus  # `planned` while it waits to be tried again
    since: int
    failures: int

    @property
    def place(self) -> str:
        return place_name(self.node_id, self.lane)


class Progress(NamedTuple):
    name: str
    status: str
    counts: dict[NodeStatus, int]
    fans: list[Fan]
    activities: list[Activity]
    wakes: list[tuple[str, int]]  # each sleeping node, and when it wakes
    unlisted: int  # tasks that run or are in line, and sleeping nodes, beyond those above
    busy_since: int | None  # when the oldest running task began
    holdup: Json | None = None  # what keeps the run from beginning
    in_line: tuple[tuple[str, Json | None], ...] = ()  # where a task waits for a limit, and which
    awaited: tuple[tuple[str, Json | None], ...] = ()  # where it waits for a message
    children: tuple[tuple[str, str, str], ...] = ()  # the name, id and status of live ones


class ProgressWatcher:
    """It remembers the fans that it has seen, or one would vanish between two of its tasks."""

    def __init__(self) -> None:
        self._fans: list[str] = []

    def glance(self, state: State) -> Progress | None:
        """The caller holds the journal's lock. None while the state is being loaded again."""
        if (run := state.run) is None:
            return None
        running = [state.tasks[each] for each in islice(state.running, _MAX_SEEN)]
        examined = (state.tasks[each] for each in islice(state.to_examine, _MAX_SEEN))
        queued = list(islice(state.agenda, _MAX_SEEN))
        tasks = [
            *running,
            *(task for task in examined if task.status is TaskStatus.VERIFYING),
            *filter(None, (_to_be_retried(state, *place) for place in queued)),
        ]
        activities = [_activity(state, task) for task in tasks]
        in_line = [_activity(state, state.tasks[t]) for t in islice(state.in_line, _MAX_SEEN)]
        holdups = (holdup_of_holder(state, each) for each in state.in_line)
        seen = [
            *self._fans,
            *(each.node_id for each in in_line),
            *(each.node_id for each in activities),
            *(name for name, _ in queued),
        ]
        nodes = (state.nodes[name] for name in dict.fromkeys(seen) if name in state.nodes)
        fans = [_fan(node) for node in nodes if _is_fan(node) and node.status in PROCEEDING]
        self._fans = [fan.node_id for fan in fans[:_MAX_SEEN]]
        timed = (state.nodes[each] for each in islice(run.timers, _MAX_SEEN))
        wakes = [(n.id, n.wake_at) for n in timed if isinstance(n.plan, Sleep) and n.wake_at]
        receivers = [state.nodes[each] for each in islice(run.receivers, _MAX_SEEN)]
        children = [(each, run.children[each]) for each in islice(run.live_children, _MAX_SEEN)]
        return Progress(
            run.created.name,
            run.status.value,
            _counts(run),
            fans,
            activities,
            wakes,
            len(state.running)
            + len(state.in_line)
            - len(running)
            - len(in_line)
            + max(0, run.sleepers - len(wakes))
            + len(run.receivers)
            - len(receivers)
            + len(run.live_children)
            - len(children),
            _busy_since(state, run, running),
            None if state.in_line else holdup_of_run(state),
            tuple((each.place, next(holdups)) for each in in_line),
            tuple((node.id, awaited_by_node(run, node, {})) for node in receivers),
            tuple((child.name, name, child.standing.status.value) for name, child in children),
        )


def _busy_since(state: State, run: Run, running: list[Task]) -> int | None:
    """A child's step may be of any age."""
    if run.live_children:
        return state.created_at
    return running[0].started_at if running else None


def _counts(run: Run) -> dict[NodeStatus, int]:
    # A compensation is pending all along, and will most likely never run.
    pending = 0 if run.is_program or run.ending else max(0, run.incomplete - run.count(ACTIVE))
    counts = run.tally | {NodeStatus.PENDING: pending}
    order = (NodeStatus.VERIFIED_COMPLETE, *reversed(NodeStatus))
    return {status: counts[status] for status in order if counts.get(status)}


def _to_be_retried(state: State, node_id: str, lane_number: int) -> Task | None:
    lane = state.nodes[node_id].lanes.get(lane_number)
    task = state.tasks[lane.task_id] if lane and lane.task_id else None
    return (
        task
        if task
        and task.id not in state.in_line
        and task.failures
        and task.status is TaskStatus.PLANNED
        else None
    )


def _activity(state: State, task: Task) -> Activity:
    assert task.place is not None
    lane = lane_name(state, task.place, exact=True)
    since = task.started_at or task.updated_at
    return Activity(task.place.node, lane, task.brief.goal, task.status, since, task.failures)


def _is_fan(node: Node) -> bool:
    return isinstance(node.plan, ForEach | Parallel) and not node.unprepared


def _fan(node: Node) -> Fan:
    total = len(node.plan.items if isinstance(node.plan, ForEach) else node.plan.lanes)
    done = node.tally.get(TaskStatus.VERIFIED_SUCCESS, 0)
    return Fan(node.id, done, node.tally.get(TaskStatus.FAILED, 0), total)
