"""Random histories from a seed: any graph, any outcome, and people and crashes at any moment."""

import random
from collections import Counter

from melra.api.exits import exits_of_run
from melra.core import commands as cmd
from melra.core import events as ev
from melra.core import plan
from melra.core.due import Begin, Check, Reconcile, Start, Verify, Wake
from melra.core.machines.node import ACTIVE
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED, TaskStatus
from melra.core.values import Cause, Fault, Reply
from melra.errors import Refused
from tests.core.rig import (
    ASK,
    CHANGE,
    DENIED,
    FAILS,
    HOLDS,
    READ,
    TTL_MS,
    UNCLEAR,
    Rig,
    assess,
    undo,
)

_MAX_HEALING_STEPS = 500


def random_graph(rng):
    def requests(most):
        return tuple(rng.choice([READ, CHANGE, CHANGE, ASK]) for _ in range(rng.randint(1, most)))

    plans = []
    for number in range(rng.choice([1, 1, 2, 2, 3, 5])):
        name = f"n{number}"
        earlier = [each.id for each in plans if not isinstance(each, plan.Compensation)]
        after = tuple(each for each in earlier if rng.random() < 0.3)
        tests = rng.choice([None, b"[]"])
        match rng.choice(
            ["op", "op", "op", "gate", "par", "par", "loop", "if", "ask", "hand", "cp"]
        ):
            case "op":
                plans.append(plan.Operation(name, after, *requests(1)))
            case "gate":
                plans.append(plan.Gate(gate := f"gate-{name}", after, name))
                plans.append(plan.Operation(name, (gate, *earlier[-1:]), *requests(1), gate))
            case "par":
                plans.append(plan.Parallel(name, after, (requests(2), requests(2))))
            case "loop":
                plans.append(plan.Loop(name, after, requests(2), 2, tests))
            case "if":
                plans.append(plan.Question(source := f"ask-{name}", after, "?", 10))
                plans.append(plan.Condition(name, (source,), source, b"[]", requests(2), ()))
            case "ask":
                plans.append(plan.Question(name, after, "?", 10))
            case "hand":
                plans.append(plan.Delegation(name, after, "someone", "do it", 10, tests))
            case "cp":
                plans.append(plan.Checkpoint(name, after))
        if rng.random() < 0.4:
            plans.append(undo(name, *requests(1), partial=rng.random() < 0.5))
    return plans


class Walk:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.rig = self._plan(rng)
        self.policy_version = "1"

    def _plan(self, rng):
        return Rig(
            *random_graph(rng), claimed=False, max_duration_ms=rng.choice([None, None, 3000])
        )

    def wander(self, steps):
        for _ in range(steps):
            self.rig.now += self.rng.choice([0, 1, 200, 200, TTL_MS, -50])
            act = self._work if self.rng.random() < 0.7 and self.rig.state.epoch else self._meddle
            before = self.rig.state.sequence
            try:
                act()
            except Refused:
                assert self.rig.state.sequence == before, "a refusal changed the state"
            self.check()

    def heal(self):
        """With no more faults, following the printed exits must end the run."""
        rig = self.rig
        for _ in range(_MAX_HEALING_STEPS):
            if rig.state.run.has_ended:
                return
            rig.now += 100
            if not rig.state.epoch:
                rig.do(cmd.Claim())
            elif self._has_work():
                self._work(healthy=True)
            else:
                self._take_exit()
            self.check()
        raise AssertionError(f"it never ended: {rig.status} {rig.nodes}")

    def check(self):
        state, run = self.rig.state, self.rig.state.run
        changes = [task for task in state.tasks.values() if not task.is_read]
        assert all(task.attempts <= 1 for task in changes), "at most once"
        assert +Counter(run.tally) == Counter(node.status for node in state.nodes.values())
        open_changes = [task for task in changes if task.status in UNSETTLED]
        if run.has_ended and not run.abandoned:
            assert not open_changes, "it ended with a change unsettled"
            assert not any(node.status in ACTIVE for node in state.nodes.values())
        if run.compensating:
            assert all(state.node_of(task).is_compensation for task in open_changes)
            assert len(open_changes) <= 1, "compensations run one at a time"
        if not run.has_ended:
            assert exits_of_run(state), "always an exit"
        if run.status is RunStatus.RUNNING:
            assert self._has_work(), "running, with nothing to do"

    def check_history(self):
        """A request runs again only after a fact that permits it."""
        may_have_landed, approved, state = {}, set(), self.rig.state
        for record in self.rig.log:
            match event := record.event:
                case ev.TaskApproved() | ev.TaskPlanned(approval=object()) if event.approval:
                    approved.add(event.task_id)
                case ev.TaskStarted() if not (task := state.tasks[event.task_id]).is_read:
                    assert may_have_landed.setdefault(task.place, task.id) == task.id
                    assert task.id in approved or not task.needs_approval
                case ev.TaskSuperseded():
                    may_have_landed.pop(state.tasks[event.task_id].place, None)
                case ev.LoopRepeated():
                    places = [place for place in may_have_landed if place.node == event.node_id]
                    for place in places:
                        del may_have_landed[place]
                case ev.TaskSettled(status=TaskStatus.VERIFIED_SUCCESS):
                    assert {item.passed for item in event.evidence} == {True}, "no false success"
        assert self.rig.replayed() == state, "the log is the truth"

    def _has_work(self):
        return self.rig.state.running or self.rig.due()

    def _options(self):
        return [*self.rig.due(), *self.rig.state.running]

    def _work(self, healthy=False):
        rig, rng = self.rig, self.rng
        options = self._options()
        evidence = (HOLDS if healthy else rng.choice([HOLDS, HOLDS, HOLDS, FAILS, UNCLEAR]),)
        match work := rng.choice(options) if options else None:
            case str():
                self._report(work, evidence, healthy)
            case Start():
                unlucky = not healthy and rng.random() < 0.08
                request = DENIED if unlucky and work.request != READ else work.request
                obstacle = (
                    Fault("circuit_open", "") if not healthy and rng.random() < 0.04 else None
                )
                rig.admit(work, assess(request, self.policy_version), obstacle, rng.random() < 0.3)
            case Verify():
                rig.do(cmd.ReportEvidence(work.task_id, evidence))
            case Reconcile():
                findings = [cmd.Applied((HOLDS,)), cmd.NotApplied(""), *[cmd.Unknown("")] * 3]
                rig.do(cmd.ReportFinding(work.task_id, rng.choice(findings)))
            case Begin():
                rig.do(cmd.BeginNode(work.node_id))
            case Check():
                rig.do(cmd.ReportCheck(work.node_id, evidence))
            case Wake():
                rig.now = work.at
            case cmd.Command():
                rig.do(work)

    def _report(self, task_id, evidence, healthy):
        rig, rng = self.rig, self.rng
        if healthy or rng.random() < 0.5:
            at_once = [cmd.ReportEvidence(task_id, evidence)] * (rng.random() < 0.5)
            rig.do(cmd.ReportResult(task_id, b"{}"), *at_once)
        else:
            cancelled = rig.state.run.ending is RunStatus.CANCELLED
            causes = [Cause.ERROR, Cause.BUDGET, Cause.INTERRUPTED]
            undoes = rig.state.node_of(rig.state.tasks[task_id]).is_compensation
            cause = Cause.CANCELLED if cancelled and not undoes else rng.choice(causes)
            rig.do(cmd.ReportFailure(task_id, Fault("broken", "", cause), rng.random() < 0.4))

    def _meddle(self):
        rig, rng = self.rig, self.rng
        halts = [cmd.Halt(RunStatus.PAUSED, "x"), cmd.Halt(RunStatus.SUSPENDED, "x")]
        options = [*halts, *[cmd.Resume("x")] * 5, *[cmd.Retry("x")] * 2]
        options += [cmd.Claim()] * (0 if rig.state.run.has_ended else 3)
        if rng.random() < (0.8 if rig.state.running else 0.2):
            options += [cmd.Cancel("x", rng.random() < 0.5)] * 3 + [cmd.Abandon("x", "enough")]
        for node in rig.state.nodes.values():
            if isinstance(node.plan, plan.Question | plan.Delegation):
                options.append(cmd.Answer(node.id, Reply("yes"), "x"))
        for task in list(rig.state.tasks.values())[-3:]:
            options += self._for_task(task)
        rig.do(rng.choice(options))

    def _for_task(self, task):
        rng = self.rng
        options = [cmd.Resolve(task.id, rng.choice(list(cmd.Resolution)), "x")] * 2
        if task.needs_approval and not task.attempts and not task.settlements:
            self.policy_version = rng.choice("1112")
            request = DENIED if rng.random() < 0.2 else self.rig.state.request_of(task)
            options += [cmd.Approve(task.id, task.assessment.digest, "x")] * 3
            options += [cmd.Reject(task.id, "x"), cmd.Consent(task.id, "x")]
            options.append(cmd.Review(task.id, assess(request, self.policy_version), TTL_MS))
        if task.status is TaskStatus.PARTIAL:
            options.append(cmd.Retry("x", frozenset([task.id])))
        if task.doubt:
            options.append(cmd.ReportResult(task.id, b"{}"))
        return options

    def _take_exit(self):
        rig, way_out = self.rig, exits_of_run(self.rig.state)[0]
        task = rig.state.tasks.get(way_out.task_id)
        if task and task.status is TaskStatus.AWAITING_APPROVAL:
            rig.do(cmd.Approve(task.id, task.assessment.digest, "x"))
        elif "--as applied" in way_out.command:
            rig.do(cmd.Resolve(way_out.task_id, cmd.Resolution.APPLIED, "x", result=b"{}"))
            rig.do(cmd.Claim())
        elif "--input" in way_out.command:
            rig.do(cmd.Answer(way_out.node_id, Reply("yes"), "x"))
        else:
            assert "resume" in way_out.command
            rig.do(cmd.Resume("x"), cmd.Claim())
