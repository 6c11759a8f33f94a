"""A simulated `melra worker`. All that it knows of the run is when its row says that it is due."""

from crash_tests.simulation.invariants import demand
from crash_tests.simulation.process import Process
from crash_tests.tally import Breach
from melra.core.due import next_wake


class Worker:
    def __init__(self, host):
        self._host = host
        self._visit_began = None

    @property
    def due_at(self):
        return self._host.log.appends[-1].projection.stream.due_at

    def look(self):
        host = self._host
        if self.due_at is not None and self.due_at <= host.now and not host.lock_holder:
            host.note("worker", "finds the run due")
            Process(host, patient=False)

    def visit_alone(self):
        """Waits until the run is due. Nothing else may happen before `review_visit`."""
        self._visit_began = self._host.now = max(self._host.now, self.due_at)
        self.look()

    def review_visit(self):
        host, began, self._visit_began = self._host, self._visit_began, None
        if began is None or self.due_at is None or self.due_at > began:
            return
        # A run counts as due while a read backs off, so the worker rests until that is over.
        wake_at = next_wake(host.judge.state) or 0
        backs_off = any(task.backoff_ms for task in host.judge.state.tasks.values())
        demand(backs_off and wake_at > began, Breach.BROKEN_RULE, "the worker would spin")
        host.now = max(host.now, wake_at)
