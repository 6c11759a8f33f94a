"""The promises, checked against the world and against what people were told."""

from crash_tests.simulation import invariants, ordering
from crash_tests.simulation.invariants import Broken, demand
from crash_tests.simulation.log import KEYS, RUN_ID, Stream
from crash_tests.simulation.wishes import Wishes
from crash_tests.simulation.world import READ, Identity
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.evolve import evolve
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import ENDED, RunStatus
from melra.core.machines.task import TOOK_EFFECT, UNSUCCESSFUL, TaskStatus
from melra.core.plan import ForEach
from melra.core.state import State
from melra.core.values import Ruling
from melra.log import projections

_RULE = Breach.BROKEN_RULE


class Judge:
    def __init__(self, log, world):
        self.wishes = Wishes()
        self.state = State(RUN_ID)  # a replay, which no command has touched
        self._log = log
        self._world = world
        self._reviewed = 0
        self._acknowledged = 0

    def acknowledge(self, sequence):
        self._acknowledged = max(self._acknowledged, sequence)

    def witness(self, attempt):
        """Log first, and at most once. The attempt is about to be sent."""
        task_id, log = attempt.task_id, self._log
        safe = log.records if attempt.request == READ else log.records[: log.synced]
        events = (record.event for record in reversed(safe))
        logged = any(isinstance(e, ev.TaskStarted) and e.task_id == task_id for e in events)
        demand(logged, Breach.UNLOGGED_EFFECT, f"{task_id} was sent with no intent on disk")
        for other in self._world.attempts if attempt.is_mutation else ():
            if other is not attempt and other.identity == attempt.identity:
                again = other.sent and other.task_id == task_id
                once = not again and (other.is_void or other.written_off)
                demand(once, Breach.DUPLICATE, f"{attempt.identity} was sent twice")

    def review(self, now):
        """Judges whatever has been logged since the last time."""
        appends = self._log.appends[self._reviewed :]
        if not appends:
            return
        self._reviewed += len(appends)
        for append in appends:
            for record in append.records:
                self._judge_event(record, append.author)
                ordering.check_event(self.state, record, self._log.records)
                evolve(self.state, record.event, record.at)
        live = appends[-1].author.state
        demand(live == self.state, Breach.FAILED_REBUILD, "a live state differs from its replay")
        invariants.check_state(self.state, now)
        ordering.check_state(self.state)
        warned = self.state.run.warning == self.wishes.warning
        demand(warned, _RULE, "a pause's warning does not last until the run is resumed")

    def review_power_cut(self):
        survived = len(self._log.records) >= self._acknowledged
        demand(survived, Breach.LOST_ACKNOWLEDGEMENT, "a power cut took what was reported as done")
        self.state = Stream("judge").catch_up(self._log)
        self._reviewed = len(self._log.appends)

    def review_projections(self):
        stored = [append.projection for append in self._log.appends]
        rebuilt = projections.project(KEYS, self.state, self.state.tasks.values())
        tasks = list({row.id: row for each in stored for row in each.tasks}.values())
        touches = {row for each in stored for row in each.touches}
        same = (stored[-1].stream, tasks, touches) == (*rebuilt[:2], set(rebuilt.touches))
        demand(same, Breach.FAILED_REBUILD, "the derived rows differ from those of a replay")

    def _judge_event(self, record, author):
        """The state is still that before the event."""
        match event := record.event:
            case ev.TaskStarted():
                self._judge_start(self.state.tasks[event.task_id], author)
                self._judge_permission(self.state.tasks[event.task_id], record.at)
            case ev.TaskSettled():
                self._judge_settlement(event)
                self._judge_verdicts(self.state.tasks[event.task_id], record)
            case ev.NodeChanged(status=NodeStatus.VERIFIED_COMPLETE | NodeStatus.COMPENSATED):
                self._judge_completion(self.state.nodes[event.node_id])
            case ev.RunStatusChanged() if event.status in ENDED:
                self._judge_ending(event.status)

    def _judge_start(self, task, author):
        state, wishes, node = self.state, self.wishes, self.state.node_of(task)
        demand(author.epoch == state.epoch, _RULE, f"a former owner started {task.id}")
        halted = wishes.halted or wishes.abandoned or state.run.halt
        stopped = (wishes.cancelled or state.run.ending) and not node.is_compensation
        demand(not halted and not stopped, _RULE, f"{task.id} started after its run was stopped")
        if node.is_compensation:
            self._demand_quiet(f"{node.id} began", but=task.id)

    def _judge_permission(self, task, now):
        today = self._world.assess(self.state.request_of(task))
        demand(today.decision.ruling is not Ruling.DENY, _RULE, f"{task.id} started though denied")
        if today.decision.ruling is Ruling.CONFIRM or self.state.node_of(task).plan.gated:
            approved = self.wishes.approves(Identity.at(self.state, task.place), today.digest, now)
            demand(approved, _RULE, f"{task.id} started with no live approval")

    def _judge_settlement(self, event):
        attempts = self._world.attempts_of(event.task_id)
        said = f"{event.task_id} is {event.status}"
        if event.status in TOOK_EFFECT:
            landed = any(each.landed for each in attempts)
            demand(landed, Breach.FALSE_SUCCESS, f"{said}, but it did not land")
        elif event.status in UNSUCCESSFUL and event.resolved_by is None:
            void = all(each.is_void for each in attempts if each.is_mutation)
            demand(void, Breach.FALSE_FAILURE, f"{said}, but it landed or still may")
        if event.status is TaskStatus.VERIFIED_SUCCESS:
            whole = any(each.landed and not each.flawed for each in attempts)
            shown = {item.passed for item in event.evidence} == {True}
            demand(whole and shown, Breach.FALSE_SUCCESS, f"{said}, but its evidence does not hold")

    def _judge_verdicts(self, task, record):
        event = record.event
        if event.status is TaskStatus.VERIFIED_SUCCESS and event.resolved_by is None:
            agreed = self.wishes.yeses[task.id] >= len(self._world.questions(task.place.node))
            demand(agreed, Breach.FALSE_SUCCESS, f"{task.id} succeeded with a question unjudged")
        if any(item.type == "semantic" and item.source is None for item in event.evidence):
            demand(record.at >= task.questioned.expires_at, _RULE, f"{task.id} lapsed early")

    def _judge_completion(self, node):
        for lane in range(node.plan.max_items) if isinstance(node.plan, ForEach) else node.lanes:
            for step in range(len(node.plan.lane(lane))):
                for iteration in range(1, node.iteration + 1):
                    effect = Identity(node.id, lane, step, iteration)
                    landed = self._world.has_landed(effect)
                    demand(landed, Breach.FALSE_SUCCESS, f"{node.id} is done without {effect}")

    def _judge_ending(self, status):
        if not self.wishes.abandoned:
            self._demand_quiet("the run ended")
        if self.wishes.cancelled:
            demand(status is RunStatus.CANCELLED, _RULE, f"a cancelled run ended as {status}")

    def _demand_quiet(self, what, but=None):
        for each in self._world.attempts:
            if each.is_mutation and each.may_yet_land and each.task_id != but:
                raise Broken(_RULE, f"{what} while {each.task_id} could still land")
