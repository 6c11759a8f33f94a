"""What a stream's events add up to. Only `evolve` changes it, and it does so in place.

The queues and tallies are there so that no step has to scan the run.
"""

from msgspec import Raw, Struct, field, json

from melra.core.events import (
    Precedent,
    RunCreated,
    RunFailing,
    StoreEvent,
    StreamPruned,
)
from melra.core.inbox import Inbox, Letter
from melra.core.inheritance import Inheritance, call_at
from melra.core.limits import Launch, Permit, Ticket
from melra.core.machines.node import PROCEEDING, NodeStatus
from melra.core.machines.run import ENDED, RunStatus
from melra.core.machines.task import OPEN, TaskStatus
from melra.core.ordered import OrderedSet
from melra.core.plan import Compensation, Condition, Gate, Loop, NodePlan, Operation, Terms
from melra.core.task import Task
from melra.core.ties import Child, Standing
from melra.core.values import (
    FIRST_HOST,
    Approval,
    Evidence,
    Fault,
    Origin,
    Place,
    Program,
    Reply,
    Source,
    StepKeys,
    Value,
    derive_id,
)
from melra.errors import Conflict, NotFound

# In the agenda, stands where a lane's number would for work that belongs to the node itself.
OWN_STEP = -1


class End(Value, order=True):
    """Where in the log a call, a map or a timer of a body's has ended."""

    sequence: int
    at: int


class Lane(Struct, array_like=True, gc=False):
    """Progress through one list of requests.

    `status` follows the current task, with three differences: it is `planned` between tasks,
    `verified_success` only after the last one, and `failed` for every kind of failure.
    """

    status: TaskStatus = TaskStatus.PLANNED
    step: int = 0
    task_id: str | None = None
    last_success: str | None = None
    kept_approval: Approval | None = None
    fresh_tasks: int = 0
    repeats: int = 0  # by `workflow retry`
    retries: int = 0  # of a change that was shown to have had no effect


class Node(Struct, array_like=True, gc=False):
    id: str
    plan: NodePlan
    terms: Terms
    added_sequence: int
    unmet: int = 0
    doomed: bool = False  # a node that it depends on has ended without completing
    unprepared: bool = False
    lacks: str | None = None  # the task whose lost result it needs
    need: str = ""  # and what it reads of that
    fault: Fault | None = None
    tolerated: bool = False  # it failed, and the run went on
    status: NodeStatus = NodeStatus.PENDING
    lanes: dict[int, Lane] = field(default_factory=dict)
    tally: dict[TaskStatus, int] = field(default_factory=dict)  # of its lanes
    backlog: OrderedSet[int] | None = None  # items that a retry took up, and that await a place
    failed_lane: int = 0  # while any has failed, one of those
    task_ids: list[str] = field(default_factory=list)
    iteration: int = 1
    checked: tuple[Evidence, ...] | None = None
    answer: Reply | None = None
    wake_at: int | None = None
    error: Fault | None = None
    finished_sequence: int = 0
    started_at: int | None = None
    ended_at: int | None = None
    letter: Letter | None = None  # that it has received
    standing: Standing | None = None  # of the child whose end it has seen
    inherited_from: str | None = None
    sample: bytes = b""  # see `packing.py`

    @property
    def is_compensation(self) -> bool:
        return type(self.plan) is Compensation

    @property
    def lanes_done(self) -> bool:
        return self.tally.get(TaskStatus.VERIFIED_SUCCESS, 0) == len(self.lanes)

    @property
    def lanes_ready(self) -> int:
        return self.tally.get(TaskStatus.PLANNED, 0) - len(self.backlog or ())

    @property
    def cannot_tell(self) -> bool:
        """To choose a branch, go round again or fail would then be to act on a guess."""
        if self.lacks or self.checked is None or not isinstance(self.plan, Condition | Loop):
            return self.lacks is not None
        return any(item.inconclusive for item in self.checked)

    @property
    def needs_preparing(self) -> bool:
        return self.unprepared and self.fault is None and self.lacks is None

    @property
    def lets_others_follow(self) -> bool:
        ended = self.status in (NodeStatus.VERIFIED_COMPLETE, NodeStatus.SKIPPED) or self.tolerated
        return ended and not self.is_compensation

    @property
    def check_passed(self) -> bool:
        return self.checked is not None and all(item.passed for item in self.checked)


class Run(Struct, array_like=True):
    created: RunCreated
    is_program: bool = False
    status: RunStatus = RunStatus.PLANNED
    graph_closed: bool = False
    halt: RunStatus | None = None
    operator_halted: bool = False  # since it was last resumed, whatever a client has done after
    ending: RunStatus | None = None  # failed or cancelled, from the moment that new work stops
    compensate: bool = False
    compensating: bool = False
    abandoned: bool = False
    error: Fault | None = None
    incomplete: int = 0  # nodes still to end, compensations aside
    tally: dict[NodeStatus, int] = field(default_factory=dict)
    active: int = 0  # of its nodes
    dependents: dict[str, list[str]] = field(default_factory=dict)
    to_undo: OrderedSet[str] = field(default_factory=OrderedSet)
    spent_ms: int = 0  # time during which an attempt was running, up to `clocked_at`
    clocked_at: int = 0
    started_at: int | None = None
    ended_at: int | None = None
    status_at: int = 0  # since when it has had its status
    retried_at: int = 0
    unattended: bool = False  # somebody has set it going for good, not a wave at a time
    timers: OrderedSet[str] = field(default_factory=OrderedSet)
    sleepers: int = 0
    failure: RunFailing | None = None
    warning: Fault | None = None  # that came with its pause
    bug: Fault | None = None
    # For a program
    body_due: bool = False
    wake_at: int | None = None
    unusable: str | None = None  # while there is a bug, the node whose answer or result it is
    ends: dict[str, End] = field(default_factory=dict)  # of calls, maps and timers, in their order
    deadlines: dict[str, int] = field(default_factory=dict)  # of timers that have been waited for
    kept_answers: dict[str, Reply] = field(default_factory=dict)
    result: bytes | None = None
    stale: Fault | None = None  # why a retry cannot make it whole
    # For one that has a launch
    launch: Launch | None = None
    not_before: int | None = None  # until its delay has ended
    deadline: int | None = None
    named_arguments: bytes | None = None  # as they were given, if it was enqueued by name
    is_unbound: bool = False
    has_permits: bool = False
    # For a program's current history
    program: Program | None = None
    history: int = 0  # how many have ended before it
    began_at: int = 0
    successor: Program | None = None  # once its body has asked to begin again
    patches: dict[str, dict[str, bool]] = field(default_factory=dict)  # by item, and by name
    # For each point in its body, how many updates it has emitted there, and as of which sequence.
    emitted: dict[str, tuple[int, int]] = field(default_factory=dict)
    buggy_code: tuple[bytes, ...] = ()  # the digests that have suspended it where it now stands
    bug_met_at: int = 0  # where that is, as a count of completed nodes
    inbox: Inbox = field(default_factory=Inbox)
    message_keys: OrderedSet[str] = field(default_factory=OrderedSet)
    receivers: OrderedSet[str] = field(default_factory=OrderedSet)  # the nodes that wait
    # For one that has to do with other runs
    is_tied: bool = False
    children: dict[str, Child] = field(default_factory=dict)
    own_children: OrderedSet[str] = field(default_factory=OrderedSet)  # and not inherited
    live_children: OrderedSet[str] = field(default_factory=OrderedSet)  # of those
    told_parent: RunStatus = RunStatus.RUNNING
    told_parent_at: int = 0
    forks: tuple[str, ...] = ()
    inheritance: Inheritance = field(default_factory=Inheritance)

    @property
    def follows_body(self) -> bool:
        """Whether a program's body, and not `due`, is what starts its nodes."""
        return self.is_program and self.ending is None and not self.graph_closed

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def depth(self) -> int:
        return self.created.parent.depth if self.created.parent else 0

    @property
    def is_to_continue(self) -> bool:
        return self.successor is not None and not (self.active or self.ending or self.halt)

    @property
    def can_proceed(self) -> bool:
        if self.successor and self.is_to_continue:
            return True
        return self.body_due if self.follows_body else self.count(PROCEEDING) > self.sleepers

    def count(self, statuses: tuple[NodeStatus, ...]) -> int:
        return sum(filter(None, map(self.tally.get, statuses)))

    def lets_proceed(self, node: Node) -> bool:
        """A failure or a cancel stops new work, but never the compensation."""
        stopped = self.ending is not None or (self.is_program and self.graph_closed)
        return not self.abandoned and (not stopped or node.is_compensation)


class State(Struct, array_like=True):
    id: str
    sequence: int = 0
    epoch: int = 0
    created_at: int = 0
    updated_at: int = 0
    origin: Origin | None = None
    run: Run | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    agenda: OrderedSet[tuple[str, int]] = field(default_factory=OrderedSet)  # (node, lane)
    running: OrderedSet[str] = field(default_factory=OrderedSet)
    to_examine: OrderedSet[str] = field(default_factory=OrderedSet)  # to verify or reconcile
    to_judge: OrderedSet[str] = field(default_factory=OrderedSet)
    to_ask_again: dict[str, int] = field(default_factory=dict)  # parked tasks, each with when
    tombstone: StreamPruned | None = None
    cancelled_by: str | None = None  # for a task that stands alone
    workspace: str = ""  # these two are its origin's, until it is moved
    sources: tuple[Source, ...] = ()
    host: str = FIRST_HOST  # where its workspace is
    is_local: bool = False  # so only `host` may drive it
    owner: str | None = None  # until it lets go
    owner_host: str = FIRST_HOST
    releases: int = 0
    # Owners that another host took over from, each with its own. They may only have been cut off.
    ousted: dict[str, str] = field(default_factory=dict)
    # Parked by another host than the one that dispatched them, which has yet to be asked.
    awaiting_host: OrderedSet[str] = field(default_factory=OrderedSet)
    tickets: dict[str, Ticket] = field(default_factory=dict)  # these two are by holder
    permits: dict[str, tuple[Permit, ...]] = field(default_factory=dict)
    in_line: dict[str, None] = field(default_factory=dict)  # the tasks that wait for a permit
    unheeded_at: int | None = None  # when the first grant lapses that no owner has acted on
    last_item: str = ""  # of the tasks of for_each nodes, the one that ended last
    last_entry: StoreEvent | None = None  # of one of the store's own streams
    ended_history: "State | None" = None  # until its derived rows have been written

    @property
    def is_cancelled(self) -> bool:
        return self.run.ending is RunStatus.CANCELLED if self.run else self.cancelled_by is not None

    @property
    def progress(self) -> int:
        """How many of its events are not about who owns it."""
        return self.sequence - self.epoch - self.releases

    @property
    def unusable_node(self) -> Node | None:
        """A program is suspended until a person gives this node another answer or result."""
        run = self.run
        return self.nodes[run.unusable] if run and run.bug and run.unusable else None

    def refuse_if_pruned(self) -> None:
        if self.tombstone:
            raise Conflict(
                "workflow_pruned",
                f"{self.id} ended as {self.tombstone.status}, and its history has been pruned. It "
                "will not run again; for new work, choose another id or requestKey",
            )

    def the_run(self) -> Run:
        if self.run is None:
            self.refuse_if_pruned()
            raise NotFound("workflow_not_found", f"{self.id} is not a run")
        return self.run

    def the_origin(self) -> Origin:
        if self.origin is None:
            self.refuse_if_pruned()
            raise NotFound("workflow_not_found", f"{self.id} has not been planned")
        return self.origin

    def task(self, task_id: str) -> Task:
        if task_id not in self.tasks:
            raise NotFound("task_not_found", f"{self.id} has no task {task_id}")
        return self.tasks[task_id]

    def node_of(self, task: Task) -> Node | None:
        return self.nodes[task.place.node] if task.place else None

    def lane_of(self, task: Task) -> Lane | None:
        """The lane whose current task this is."""
        if task.place is None:
            return None
        lane = self.nodes[task.place.node].lanes[task.place.lane]
        return lane if lane.task_id == task.id else None

    def holder_of(self, node: Node) -> Node:
        """The node that has its tasks: itself, or for an approval node the one that it asks for."""
        return self.nodes.get(node.plan.target, node) if isinstance(node.plan, Gate) else node

    def current_tasks(self, node: Node) -> list[Task]:
        return [self.tasks[lane.task_id] for lane in node.lanes.values() if lane.task_id]

    def is_in_line(self, call: Node) -> bool:
        return bool(call.task_ids) and call.task_ids[-1] in self.in_line

    def request_at(self, place: Place) -> bytes:
        return self.nodes[place.node].plan.lane(place.lane)[place.step]

    def request_of(self, task: Task) -> bytes:
        if task.request is not None:
            return task.request
        assert task.place is not None
        return self.request_at(task.place)

    def step_keys(self, place: Place | None) -> StepKeys:
        """The node need not have been added yet."""
        node = self.nodes.get(place.node) if place else None
        call = "task" if place is None else f"{place.node} {place.lane} {place.step}"
        if place and node and (node.iteration > 1 or node.lanes[place.lane].repeats):
            call += f" {node.iteration} {node.lanes[place.lane].repeats}"
        if self.run and self.run.history:
            call += f" in {self.run.history}"
        own = derive_id(self.the_origin().trace_id, call)
        if place and node and self.run and self.run.created.fork:
            had = self.run.inheritance.had_by(call_at(place, node.iteration))
            own = (
                had.step_key if had and had.step_key and not node.lanes[place.lane].repeats else own
            )
        if place and node and isinstance(node.plan, Compensation):
            undone = Place(node.plan.target, place.lane, node.plan.step or 0)
            if undone.lane in self.nodes[undone.node].lanes:
                return StepKeys(own, self.step_keys(undone).own)
        return StepKeys(own)

    def precedent_for(
        self, place: Place, request: bytes | None, alike: frozenset[str] = frozenset()
    ) -> tuple[Precedent, bool] | None:
        """As `Inheritance.match`. None if the call is to be made."""
        run, node = self.the_run(), self.nodes.get(place.node)
        if run.created.fork is None:
            return None
        found = run.inheritance.match(call_at(place, node.iteration if node else 1), request, alike)
        if place.node not in run.created.fork.repeat:
            return found
        # Of a node with many changes, only those that differ are made again.
        has_many = node is not None and not (run.is_program or isinstance(node.plan, Operation))
        return found if has_many and found and found[1] else None

    def step_key_of(self, task: Task) -> str | None:
        """What a step that is under way, or in doubt, was given to tell its provider."""
        is_open = task.is_step and task.attempts and task.status in OPEN
        return self.step_keys(task.place).own if is_open else None

    def undone_result(self, node: Node) -> bytes | None:
        """What a program's undo is given: the result of the call that it undoes."""
        if isinstance(node.plan, Compensation) and self.the_run().is_program:
            return self.result_of(self.nodes[node.plan.target])
        return None

    def result_of(self, node: Node) -> bytes | None:
        """The answer, or the last result of a node with a single lane."""
        if node.answer is not None:
            text = node.answer.text
            return json.encode({"value": Raw(text) if node.answer.is_json else text})
        if len(node.lanes) != 1:
            return None
        (lane,) = node.lanes.values()
        return self.tasks[lane.last_success].result if lane.last_success else None
