"""The simulated computer: its clock, its log, the run's lock, and all that is under way on it."""

from itertools import count

from crash_tests.simulation.judge import Judge
from crash_tests.simulation.log import Log
from crash_tests.simulation.transcript import Transcript
from crash_tests.simulation.world import World
from melra.engine.committer import Committer

START = 1_000_000


class Host:
    def __init__(self, choices):
        self.choices = choices
        self.now = START
        self.transcript = Transcript()
        self.note = self.transcript.note
        self.log = Log(self.note)
        self.committer = Committer(self.log)
        self.world = World(choices)
        self.judge = Judge(self.log, self.world)
        self.stages = None  # a program's body
        self.lock_holder = None
        self.processes = []
        self.orphans = []  # attempts that have outlived their process
        self.task_ids = (f"t{number}" for number in count(1))
        self.process_names = (f"p{number}" for number in count(1))

    def send(self, attempt):
        self.note("world", f"{attempt.task_id} is sent, for {attempt.identity}")
        self.judge.witness(attempt)
        attempt.sent = True

    def land(self, attempt):
        attempt.landed, attempt.flawed = True, self.choices.fault(0.15)
        self.note("world", f"{attempt.task_id} lands{', flawed' * attempt.flawed}")

    def end_orphan(self, attempt):
        self.orphans.remove(attempt)
        if not attempt.landed and self.choices.chance(0.6):
            self.land(attempt)
        attempt.over = True
        self.note("world", f"{attempt.task_id} is over")
