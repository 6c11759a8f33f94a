"""The promises, checked against the world and against what people were told."""

from math import inf

from msgspec.structs import replace

from crash_tests.simulation import again, custody, invariants, ordering, policies, requests
from crash_tests.simulation.invariants import Broken, demand
from crash_tests.simulation.store import KEYS, RUN_ID
from crash_tests.simulation.wishes import Wishes
from crash_tests.simulation.world import Identity
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.decide import launching
from melra.core.evolve import evolve
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import ENDED, RunStatus
from melra.core.machines.task import TOOK_EFFECT, UNSUCCESSFUL, TaskStatus
from melra.core.plan import ForEach
from melra.core.state import State
from melra.core.values import Fault, Ruling
from melra.log import histories

_RULE = Breach.BROKEN_RULE


class Judge:
    """Of one run."""

    def __init__(self, log, world, run_id=RUN_ID):
        self.run_ids = (run_id,)
        self.wishes = Wishes()
        self.state = State(run_id)  # a replay, which no command has touched
        self._loaded = State(run_id)  # and one of the records as they are stored
        self._log, self._records, self._appends = log, log.streams[run_id], log.appends[run_id]
        self._world = world
        self._reviewed = 0
        self._acknowledged = 0
        self._inherited = set()  # tasks that are never sent

    def of(self, run_id):
        return self

    def others_than(self, run_id):
        return [each for each in _run_ids(self._log) if each != run_id]

    @property
    def _attempts(self):
        """Those of this history of the run."""
        here = self.state.id, self.state.run.history if self.state.run else 0
        return [each for each in self._world.attempts if (each.run_id, each.history) == here]

    def acknowledge(self, sequence):
        self._acknowledged = max(self._acknowledged, sequence)

    def subject_of(self, task):
        """What an approval of it is for."""
        return Identity.at(self.state, task.place), task.assessment.classification.target

    def witness(self, process, key):
        """Log first, and at most once. Gives the attempt that the process is about to send."""
        its_own = (each for each in reversed(self._world.attempts) if each.process is process)
        attempt = next((each for each in its_own if each.key == key), None)
        demand(attempt, Breach.UNLOGGED_EFFECT, "a call was sent with no intent on disk")
        task_id, synced = attempt.task_id, self._log.synced.get(self.state.id, 0)
        safe = self._records if attempt.request.kind == requests.READ else self._records[:synced]
        events = (record.event for record in reversed(safe))
        logged = any(isinstance(e, ev.TaskStarted) and e.task_id == task_id for e in events)
        demand(logged, Breach.UNLOGGED_EFFECT, f"{task_id} was sent with no intent on disk")
        demand(not attempt.sent, Breach.DUPLICATE, f"{attempt.identity} was sent twice")
        demand(not attempt.over, _RULE, f"{task_id} was sent after it had been given up")
        for other in self._attempts if attempt.is_mutation and not attempt.is_fenced else ():
            if other is not attempt and other.identity == attempt.identity:
                again = other.sent and other.task_id == task_id
                once = not again and (other.is_void or other.written_off)
                demand(once, Breach.DUPLICATE, f"{attempt.identity} was sent twice")
        return attempt

    def review(self, now):
        """Judges whatever has been logged since the last time."""
        appends = self._appends[self._reviewed :]
        if not appends:
            return
        self._reviewed += len(appends)
        for append in appends:
            for record in append.records:
                lock = self._log.locks.get(self.state.owner)
                custody.check_event(record.event, append.author, self._attempts, lock)
                self._judge_event(record, append)
                again.check_event(record, self.state, self._world)
                ordering.check_event(self.state, record, self._records)
                evolve(self.state, record.event, record.at)
            _replay(self._loaded, append.stored)
        if live := appends[-1].author.last_streams.get(self.state.id):
            agrees = live.state.sequence != self.state.sequence or _same(live.state, self._loaded)
            demand(agrees, Breach.FAILED_REBUILD, "a live state differs from its replay")
        invariants.check_state(self.state, now)
        ordering.check_state(self.state)
        again.check_state(self.state, self._world)
        warned = self.state.run.warning == self.wishes.warning
        demand(warned, _RULE, "a pause's warning does not last until the run is resumed")

    def review_power_cut(self):
        survived = len(self._records) >= self._acknowledged
        demand(survived, Breach.LOST_ACKNOWLEDGEMENT, "a power cut took what was reported as done")
        self.state, self._loaded = State(self.state.id), State(self.state.id)
        for append in self._appends:
            _replay(self.state, append.records)
            _replay(self._loaded, append.stored)
        self._reviewed = len(self._appends)

    def review_projections(self):
        for state in self._replays():
            stored = self._log.queries.projection(state.id)
            rebuilt = histories.project_all_histories(KEYS, self._log.queries, state)
            single = {"stream", "name", "owner"}
            same = all(getattr(stored, each) == getattr(rebuilt, each) for each in single) and all(
                set(getattr(stored, rows) or ()) == set(getattr(rebuilt, rows) or ())
                for rows in set(stored._fields) - single
            )
            demand(same, Breach.FAILED_REBUILD, "the derived rows differ from those of a replay")

    def review_end(self):
        """Once the run has ended, and no worker has anything left to do."""
        self.review_projections()
        invariants.check_log(self.state, self._records)
        left = self._log.places_left()
        demand(not left, _RULE, f"a place is left in a limit: {left}")
        for state in self._replays():
            demand(state.run.has_ended, Breach.NO_EXIT, f"{state.id} never ends")
            demand(not state.tickets, _RULE, f"{state.id} has ended with a ticket")

    def _replays(self):
        yield self.state
        for run_id in self.others_than(self.state.id):
            _replay(state := State(run_id), self._log.streams[run_id])
            yield state

    def _judge_event(self, record, append):
        """The state is still that before the event."""
        match event := record.event:
            case ev.TaskStarted():
                attempt = self._open(task := self.state.tasks[event.task_id], append)
                self._judge_start(task, append.author)
                self._judge_permission(task, attempt, record.at)
                self._judge_launch(task, record.at)
            case ev.RunFailing(error=Fault(code=launching.TIMED_OUT)):
                began_at = min(r.at for r in self._records if type(r.event) is ev.OwnerChanged)
                in_full = record.at - began_at >= self.state.run.launch.timeout_ms
                demand(in_full, _RULE, "the run timed out early")
            case ev.TaskApproved() if append.author.consents:
                self.wishes.approve(*self.subject_of(self.state.tasks[event.task_id]))
            case ev.TaskInherited():
                self._inherited.add(event.task_id)
            case ev.TaskSettled() if event.task_id not in self._inherited:
                self._judge_settlement(event)
                self._judge_verdicts(self.state.tasks[event.task_id], record)
            case ev.NodeChanged(status=NodeStatus.VERIFIED_COMPLETE | NodeStatus.COMPENSATED):
                self._judge_completion(self.state.nodes[event.node_id])
            case ev.RunStatusChanged() if event.status in ENDED:
                self._judge_ending(event.status)
            case ev.RunContinued():
                self._demand_quiet("a new history began")
                self.wishes.withdraw_all()

    def _open(self, task, append):
        state = self.state
        identity, request = Identity.at(state, task.place), requests.summary(state.request_of(task))
        key = state.step_keys(task.place).own
        attempt = self._world.open(task.id, identity, request, append.author, key)
        attempt.run_id, attempt.history = state.id, state.run.history
        attempt.over, attempt.intended_at = (
            not append.is_confirmed,
            append.author.host.clock.fastest_ms,
        )
        if request.can_outlive_its_timeout:
            attempt.runs_on_after = append.author.host.clock.monotonic() + requests.TIMEOUT_SECONDS
        return attempt

    def _judge_start(self, task, author):
        state, wishes, node = self.state, self.wishes, self.state.node_of(task)
        lock = self._log.locks.get(state.owner)
        demand(lock and lock.process is author, _RULE, f"a former owner started {task.id}")
        halted = wishes.halted or wishes.abandoned or state.run.halt
        stopped = (wishes.cancelled or state.run.ending) and not node.is_compensation
        demand(not halted and not stopped, _RULE, f"{task.id} started after its run was stopped")
        if node.is_compensation:
            # The items of a for_each are undone side by side.
            others = [t for t in node.task_ids if state.tasks[t].place.lane != task.place.lane]
            self._demand_quiet(f"{node.id} began", but=(task.id, *others))

    def _judge_launch(self, task, now):
        run = self.state.run
        if run.launch and not self.state.node_of(task).is_compensation:
            is_late = now >= (run.deadline or inf)
            demand(not is_late, _RULE, f"{task.id} started after its run's timeout")
            has_its_place = run.has_permits or not run.launch.demands
            demand(has_its_place, _RULE, f"{task.id} started while its run had no place")

    def _judge_permission(self, task, attempt, now):
        stance, (identity, target) = self._world.stance, self.subject_of(task)
        ruling = policies.ruling_on(attempt.request, stance)
        demand(ruling is not Ruling.DENY, _RULE, f"{task.id} started though denied")
        if ruling is Ruling.CONFIRM or self.state.node_of(task).plan.gated:
            today = target if attempt.request.is_step else policies.target_under(stance)
            approved = self.wishes.approves(identity, today, now)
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
            whole = self._world.is_whole(event.task_id)
            shown = {item.passed for item in event.evidence} == {True}
            demand(whole and shown, Breach.FALSE_SUCCESS, f"{said}, but its evidence does not hold")

    def _judge_verdicts(self, task, record):
        event = record.event
        if event.status is TaskStatus.VERIFIED_SUCCESS and event.resolved_by is None:
            asked = requests.summary(self.state.request_of(task)).questions
            agreed = self.wishes.yeses[task.id] >= asked
            demand(agreed, Breach.FALSE_SUCCESS, f"{task.id} succeeded with a question unjudged")
        if any(item.type == "semantic" and item.source is None for item in event.evidence):
            demand(record.at >= task.questioned.expires_at, _RULE, f"{task.id} lapsed early")

    def _judge_completion(self, node):
        if node.inherited_from:
            return
        for lane in range(node.plan.max_items) if isinstance(node.plan, ForEach) else node.lanes:
            for step in range(len(node.plan.lane(lane))):
                for iteration in range(1, node.iteration + 1):
                    effect = Identity(node.id, lane, step, iteration)
                    landed = any(each.landed and each.identity == effect for each in self._attempts)
                    demand(landed, Breach.FALSE_SUCCESS, f"{node.id} is done without {effect}")

    def _judge_ending(self, status):
        if not self.wishes.abandoned:
            self._demand_quiet("the run ended")
        if self.wishes.cancelled:
            demand(status is RunStatus.CANCELLED, _RULE, f"a cancelled run ended as {status}")

    def _demand_quiet(self, what, but=()):
        for each in self._attempts:
            if each.is_mutation and each.may_yet_land and each.task_id not in but:
                raise Broken(_RULE, f"{what} while {each.task_id} could still land")


def _run_ids(log):
    firsts = ((name, records[0].event) for name, records in log.streams.items() if records)
    return [name for name, first in firsts if isinstance(first, ev.RunCreated)]


def _same(one, other):
    """An ended history is kept only until its derived rows have been written."""
    return replace(one, ended_history=None) == replace(other, ended_history=None)


def _replay(state, records):
    for record in records:
        evolve(state, record.event, record.at)
