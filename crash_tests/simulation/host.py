"""The simulated computer: its clocks, its log, and all that is under way on it.

A *site* is what the product calls a host. Most histories have one.
"""

from functools import partial
from itertools import count

from greenlet import getcurrent

from crash_tests.simulation.clocks import Clock
from crash_tests.simulation.judge import Judge
from crash_tests.simulation.places import Places
from crash_tests.simulation.process import Process
from crash_tests.simulation.store import Log
from crash_tests.simulation.transcript import Transcript
from crash_tests.simulation.world import World


class Host:
    def __init__(self, choices, judge=Judge):
        self.choices = choices
        self.clock = Clock()
        self.transcript = Transcript()
        self.note = self.transcript.note
        self.log = Log(self.note, self.clock)
        self.world = World(choices)
        self.judge = judge(self.log, self.world)
        self.places = Places(self.clock, self.log)
        self.sites = [""]
        self.program = None
        self.main_thread = getcurrent()
        self.processes = []  # that are alive
        self.moving = None  # the one whose code is running
        self.orphans = []  # attempts that have outlived their process
        self.traces, self.holds = {}, {}  # by task
        self.task_ids = (f"t{number:03}" for number in count(1))
        self.broken = None
        self._ever_started = []

    def report(self, broken):
        """For code that runs under the product's, which would catch an exception."""
        self.broken = self.broken or broken

    def new_shell(self):
        """A process that moves only when it is told to."""
        self._ever_started.append(process := Process(self, "person", self.sites[0]))
        return process

    def new_process(self, site=None):
        name = f"p{len(self._ever_started)}"
        site = self.choices.pick(self.sites) if site is None else site
        self._ever_started.append(process := Process(self, name, site))
        if len(self.sites) > 1:
            self.note(name, f"is on {site or 'the first host'}")
        self.processes.append(process)
        return process

    def add_site(self):
        self.sites.append(f"host-{len(self.sites) + len(self.world.retired_sites)}")

    def destroy_site(self, site):
        """Another takes its place, as with containers."""
        for process in [each for each in self.processes if each.site == site]:
            process.suffer("goes with its host")
            self.remove(process)
        self.sites.remove(site)
        self.world.retired_sites.add(site)
        self.add_site()

    @property
    def has_a_worker(self):
        return any(each.is_worker and not each.interruption.requested for each in self.processes)

    def moves(self):
        moves = [move for process in self.processes for move in process.moves()]
        return moves + [partial(self._end_orphan, each) for each in self.orphans]

    @property
    def is_busy(self):
        """Whether the run may go further with no help from a person."""
        return bool(self.orphans) or any(map(self.has_work, self.processes))

    def reap(self):
        for process in [each for each in self.processes if each.is_done]:
            self.remove(process)

    def remove(self, process):
        self.processes.remove(process)
        process.is_dead = True
        for attempt in self.world.attempts:
            if attempt.process is process and not attempt.over:
                # A step dies with its process. What an adapter has begun may not.
                outlives = attempt.sent and attempt.is_mutation and not attempt.request.is_step
                if outlives and self.choices.chance(0.5):
                    self.orphans.append(attempt)
                else:
                    attempt.over = True

    def send(self, process, key):
        attempt = self.judge.witness(process, key)
        self.note("world", f"{attempt.task_id} is sent, for {attempt.identity}")
        attempt.sent = True
        # Or else its run has left it behind.
        if attempt.task_id in self.judge.of(attempt.run_id).state.running:
            self.places.note_call_of(attempt.run_id)
        return attempt

    def land(self, attempt):
        attempt.landed = True
        attempt.flawed = not attempt.request.is_step and self.choices.fault(0.15)
        self.note("world", f"{attempt.task_id} lands{', flawed' * attempt.flawed}")

    def end(self, attempt):
        attempt.over = True
        if not attempt.landed:
            self.note("world", f"{attempt.task_id} is over, and did not land")

    def close(self):
        self.transcript.close()
        for process in self._ever_started:
            self.moving = process
            process.unwind()
        self.log.close()

    def has_work(self, process):
        if not process.is_worker or process.interruption.requested:
            return True
        calls = any(each.process is process and each.is_running for each in self.world.attempts)
        owns = any(map(process.runtime.journal.leases.has, self.judge.run_ids))
        return calls or owns or self.log.has_work

    def _end_orphan(self, attempt):
        self.orphans.remove(attempt)
        if not attempt.landed and self.choices.chance(0.6):
            self.land(attempt)
        self.end(attempt)
