"""What people have been told was recorded, kept apart from the log that must honour it."""

from collections import Counter
from math import inf

from melra.core import commands as cmd


class Wishes:
    def __init__(self):
        self.halted = False
        self.cancelled = False
        self.abandoned = False
        self.warning = None
        self.yeses = Counter()  # verdicts, by task
        self._approvals = {}  # identity -> target -> when it expires

    def record(self, command):
        match command:
            case cmd.Halt():
                self.halted, self.warning = True, command.warning or self.warning
            case cmd.Resume():
                self.halted, self.warning = False, None
            case cmd.Judge(verdict=cmd.Verdict.YES):
                self.yeses[command.task_id] += 1
            case cmd.Cancel():
                self.halted, self.cancelled = False, True
            case cmd.Abandon():
                self.abandoned = True

    def approve(self, identity, target, expires_at=inf):
        self._approvals.setdefault(identity, {})[target] = expires_at

    def withdraw(self, identity):
        self._approvals.pop(identity, None)

    def withdraw_all(self):
        self._approvals.clear()

    def approves(self, identity, target, now):
        return now < self._approvals.get(identity, {}).get(target, -inf)
