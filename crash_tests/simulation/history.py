"""One history: plan a run, let anything happen to it, then stop the faults and see it end."""

import traceback
from functools import partial
from unittest.mock import patch

from crash_tests.simulation import graphs, invariants
from crash_tests.simulation.host import Host
from crash_tests.simulation.invariants import Broken
from crash_tests.simulation.person import Person
from crash_tests.simulation.worker import Worker
from crash_tests.simulation.world import STANCES
from crash_tests.tally import Breach
from melra import clock
from melra.core import commands as cmd
from melra.core.events import RunCreated
from melra.core.machines.run import RunStatus
from melra.core.values import Program
from tests.core.rig import ORIGIN, TTL_MS

MAX_STEPS = 150
MAX_HEALING_STEPS = 2_000
_MAY_BE_RETRIED = (RunStatus.FAILED, RunStatus.PARTIALLY_COMPLETE)
_TICK_MS = 10
_JUMPS_MS = (500, TTL_MS, 10 * TTL_MS, -50, -TTL_MS)


class History:
    def __init__(self, choices):
        self.choices = choices
        self.host = Host(choices)
        self.person = Person(self.host)
        self.worker = Worker(self.host)
        self.crashes = 0
        self.broken = None

    def play(self):
        with patch.object(clock, "now", lambda: self.host.now):
            try:
                self._plan()
                self._wander()
                self._heal()
            except Broken as broken:
                self.broken = broken
            except Exception as error:
                self.broken = _unmeant(error)
        return self

    def _plan(self):
        host, choices = self.host, self.choices
        if choices.chance(0.25):
            created = RunCreated(ORIGIN, "simulated", "", 1, None, Program(b"{}", "app.py"))
            host.stages, nodes = graphs.body(choices), []
        else:
            created = RunCreated(ORIGIN, "simulated", "", 1, choices.pick((None, None, None, 300)))
            nodes = [graphs.definition(choices), cmd.CloseGraph()]
        host.committer.append(self.person.stream, cmd.CreateRun(created), *nodes)
        host.judge.review(host.now)

    def _wander(self):
        choices, person = self.choices, self.person
        faults = {
            self._crash: 3,
            self._cut_power: 1.5,
            self._lose_lock: 1,
            self._freeze_or_thaw: 1,
            self._jump_clock: 2,
            self._change_policy: 1,
        }
        meddling = {
            person.follow_an_exit: 3,
            person.resume: 2,
            self.worker.look: 2,
            person.halt: 2,
            person.back_up: 0.2,
            person.cancel: 0.3,
            person.abandon: 0.1,
            person.retry: 0.5,
            person.answer: 1,
            person.decide: 2,
            person.resolve: 2,
            person.judge: 1,
        }
        upsets = choices.skewed(faults | meddling)
        # Most moments are busy ones, but a run that waits must meet its share of upsets too.
        busy, idle = ({None: 1.5, self._go_on: weight, **upsets} for weight in (120, 15))
        in_flight = busy | {person.cancel: 12 * upsets[person.cancel]}
        idle |= {act: 3 * upsets[act] for act in (person.decide, person.resolve)}
        for _ in range(MAX_STEPS):
            choices.next_frame()
            weights = in_flight if self.host.judge.state.running else busy
            act = choices.weighted(weights if self.host.processes else idle)
            if act is None:
                return
            self._step(act)
            run = self.host.judge.state.run
            if run.has_ended and run.status not in _MAY_BE_RETRIED and not self.host.processes:
                return

    def _heal(self):
        host = self.host
        host.note("", "the faults stop")
        self.choices.calm = True
        for process in host.processes:
            process.frozen = False
        # The engine gets one more look before anybody is asked to settle doubt.
        looked, has_worker = False, self.choices.chance(0.5)
        for _ in range(MAX_HEALING_STEPS):
            self.choices.next_frame()
            if host.processes or host.orphans:
                self._step(self._go_on)
                continue
            self.worker.review_visit()
            if host.judge.state.run.has_ended:
                host.judge.review_projections()
                invariants.check_log(host.judge.state, host.log.records)
                return
            if has_worker and self._is_left_to_the_worker():
                self._step(self.worker.visit_alone)
            elif host.judge.state.run.status is RunStatus.RECOVERY_REQUIRED and not looked:
                looked = True
                self._step(self.person.resume)
            else:
                self._step(self.person.follow_an_exit)
        raise Broken(Breach.NO_EXIT, f"its exits never end the run: {host.judge.state.run.status}")

    def _is_left_to_the_worker(self):
        if self.worker.due_at is None:
            return False
        return self.host.judge.state.run.status is RunStatus.RUNNING or self.choices.chance(0.3)

    def _step(self, act):
        self.host.now += _TICK_MS
        act()
        self.host.judge.review(self.host.now)

    def _go_on(self):
        host = self.host
        moves = [partial(each.advance, key) for each in host.processes for key in each.runnable()]
        moves += (partial(host.end_orphan, each) for each in host.orphans)
        if not host.processes and not self.choices.calm:
            moves.append(self.person.follow_an_exit)
        (self.choices.pick(moves) if moves else self._freeze_or_thaw)()

    def _crash(self):
        if self.host.processes:
            process = self.choices.pick(self.host.processes)
            self.host.note(process.name, "is killed")
            self.crashes += 1
            process.die()
            self.host.judge.review_projections()

    def _cut_power(self):
        host, before = self.host, len(self.host.log.records)
        self.crashes += 1
        for process in list(host.processes):
            process.die()
        host.log.lose_tail(self.choices)
        host.note("", f"the power is cut; events lost: {before - len(host.log.records)}")
        self.person.stream.forget()
        host.judge.review_power_cut()
        host.judge.review_projections()

    def _lose_lock(self):
        """Its holder lives on, so that only the epoch stands between it and the next owner."""
        if holder := self.host.lock_holder:
            self.host.note(holder.name, "loses the lock")
            self.host.lock_holder = None
            self.person.resume()

    def _freeze_or_thaw(self):
        if self.host.processes:
            process = self.choices.pick(self.host.processes)
            process.frozen = not process.frozen
            self.host.note(process.name, "freezes" if process.frozen else "thaws")

    def _jump_clock(self):
        self.host.now += (jump := self.choices.pick(_JUMPS_MS))
        self.host.note("", f"the clock jumps by {jump} ms")

    def _change_policy(self):
        self.host.world.stance = self.choices.pick(STANCES)
        self.host.note("", f"the policy is now: {self.host.world.stance}")


def _unmeant(error):
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Broken(Breach.BROKEN_RULE, f"{error!r} in {place.name}, line {place.lineno}")
