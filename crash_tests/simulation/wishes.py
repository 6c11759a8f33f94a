"""What people have been told was recorded, kept apart from the log that must honour it."""

from math import inf

from melra.core import commands as cmd


class Wishes:
    def __init__(self):
        self.halted = False
        self.cancelled = False
        self.abandoned = False
        self._approvals = {}  # identity -> digest -> when it expires

    def record(self, command):
        match command:
            case cmd.Halt():
                self.halted = True
            case cmd.Resume():
                self.halted = False
            case cmd.Cancel():
                self.halted, self.cancelled = False, True
            case cmd.Abandon():
                self.abandoned = True

    def approve(self, identity, digest, expires_at=inf):
        self._approvals.setdefault(identity, {})[digest] = expires_at

    def withdraw(self, identity):
        self._approvals.pop(identity, None)

    def approves(self, identity, digest, now):
        return now < self._approvals.get(identity, {}).get(digest, -inf)
