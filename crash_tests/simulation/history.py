"""One history: plan a run, let anything happen to it, then stop the faults and see it end."""

from contextlib import closing
from math import inf

from crash_tests.simulation import commands, custody, planning, seams
from crash_tests.simulation.faults import Faults
from crash_tests.simulation.host import Host
from crash_tests.simulation.invariants import Broken, demand, unmeant
from crash_tests.simulation.judge import Judge
from crash_tests.simulation.person import Person
from crash_tests.tally import Breach
from melra.core.machines.run import RunStatus

MAX_STEPS = 300
MAX_HEALING_STEPS = 5_000
MAX_EXITS = 60
_MAY_BE_RETRIED = (RunStatus.FAILED, RunStatus.PARTIALLY_COMPLETE)
_TICK_MS = 1
# Longer than any timer of a history's, and for a worker than its longest back-off too.
_PATIENCE_MS, _WORKERS_PATIENCE_MS = 30_000, 600_000


class History:
    FLAG = ""  # that asks the command for this kind

    def __init__(self, choices, judge=Judge, person=Person):
        self.choices = choices
        self.host = Host(choices, judge)
        self.person = person(self.host)
        self.faults = Faults(self.host, self.person)
        self.broken = None
        self._told, self._told_at = 0, 0  # how long the transcript is, and since when

    def play(self):
        with seams.simulated(self.host), closing(self.host):
            try:
                self._step(self._plan)
                self._wander()
                self._heal()
            except Broken as broken:
                self.broken = broken
            except Exception as error:
                self.broken = unmeant(error)
        return self

    def _plan(self):
        planning.plan(self.host, self.person)

    def _wander(self):
        host, choices, person = self.host, self.choices, self.person
        meddling = {
            person.follow_an_exit: 3,
            person.resume: 2,
            person.start_a_worker: 1.5,
            person.retire_a_host: 0.5,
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
        upsets = choices.skewed(self.faults.weights() | meddling)
        # Most moments are busy ones, but a run that waits must meet its share of upsets too.
        busy, idle = ({self._go_on: weight, None: 1.5, **upsets} for weight in (450, 20))
        in_flight = busy | {person.cancel: 12 * upsets[person.cancel]} | self.faults.of_hosts()
        just_ended = busy | {person.retry: 60}  # before its owner has let go
        busy[person.halt] *= 4  # to come between a task's admission and its intent
        idle |= {act: 3 * upsets[act] for act in (person.decide, person.resolve)}
        busy, idle, in_flight, just_ended = map(
            choices.chooser, (busy, idle, in_flight, just_ended)
        )
        for _ in range(MAX_STEPS):
            choices.next_frame("step")
            state, is_busy = host.judge.state, host.is_busy
            if state.run.has_ended and state.run.status not in _MAY_BE_RETRIED and not is_busy:
                return
            working = in_flight if state.running else just_ended if state.run.has_ended else busy
            act = working() if is_busy else idle()
            if act is None or self._quiet_ms > _PATIENCE_MS:
                return
            self._step(act)

    def _heal(self):
        host = self.host
        self._step(self.faults.stop)
        if self.choices.chance(0.3):
            self._step(self.person.start_a_worker)
        # The engine gets one more look before anybody is asked to settle doubt.
        looked, exits = False, 0
        for _ in range(MAX_HEALING_STEPS):
            self.choices.next_frame("step")
            if self._needs_a_worker:
                self._step(lambda: commands.start_worker(host))
            elif self._awaits_a_host and self.choices.chance(0.2):
                self._step(self.person.retire_a_host)
            elif host.is_busy:
                self._step(self._go_on)
            elif host.judge.state.run.has_ended:
                host.judge.review_end()
                return
            elif host.judge.state.run.status is RunStatus.RECOVERY_REQUIRED and not looked:
                looked = True
                self._step(self.person.resume)
            elif (exits := exits + 1) <= MAX_EXITS:
                self._step(self.person.follow_an_exit)
            else:
                break
        raise Broken(Breach.NO_EXIT, f"its exits never end the run: {host.judge.state.run.status}")

    @property
    def _needs_a_worker(self):
        """Nobody else drives a rival, or takes back the places that an ended run's dead had."""
        host = self.host
        if host.program is None or host.has_a_worker:
            return False
        return bool(host.program.rivals or host.judge.state.run.has_ended) and host.log.has_work

    @property
    def _awaits_a_host(self):
        state = self.host.judge.state
        return any(state.tasks[each].host in self.host.sites for each in state.awaiting_host)

    def _step(self, act):
        host = self.host
        host.clock.elapsed_ms += _TICK_MS
        act()
        if host.broken:
            raise host.broken
        host.judge.review(host.clock.now())
        host.places.review()
        custody.check_leases(host.world.attempts)
        host.reap()
        if len(host.transcript) != self._told:
            self._told, self._told_at = len(host.transcript), host.clock.elapsed_ms

    def _go_on(self):
        host = self.host
        if not host.is_busy and not self.choices.calm:
            self.person.follow_an_exit()
        elif moves := host.moves():
            self.choices.pick(moves)()
        elif awake := [each for each in host.processes if not each.is_frozen]:
            self._wait(awake)
        else:
            self.faults.thaw_all()

    @property
    def _quiet_ms(self):
        return self.host.clock.elapsed_ms - self._told_at

    def _wait(self, awake):
        """Lets time pass. The longer nothing happens, the later timers fire, to spare polls."""
        clock, moment = self.host.clock, min(each.next_moment() for each in awake)
        for process in filter(self.host.has_work, awake) if self.choices.calm else ():
            patience_ms = _WORKERS_PATIENCE_MS if process.is_worker else _PATIENCE_MS
            wakes = moment < inf and self._quiet_ms < patience_ms + clock.lost_ms
            demand(wakes, Breach.NO_EXIT, f"{process.name} has work, and nothing will wake it")
        late = clock.monotonic() + self._quiet_ms / 2000
        clock.advance_to(late if moment == inf else max(moment, late))
