"""The traces that changes leave, in memory: whether each began, and whether it may be running."""

from dataclasses import dataclass

from melra.effects.attempt import Attempt
from melra.effects.terminal.outcome import NOT_BEGUN
from melra.errors import StoreError

_BEGUN = b"begun\n"


@dataclass(eq=False)
class Trace:
    words: bytes = b""
    is_synced: bool = False
    holder: object = None  # the process that has it locked


class TracedAttempt(Attempt):
    def __init__(self, task_id, trace, traces):
        super().__init__(task_id, trace)
        self._traces, self._is_open = traces, True

    def begin(self, leader=None):
        self._trace.words, self._trace.is_synced = _BEGUN, True

    def mark_unbegun(self):
        self._trace.words, self._trace.is_synced = NOT_BEGUN, False

    def mark_refused(self):
        self._trace.words, self._trace.is_synced = b"refused\n", True

    def keep_outcome(self):
        """No call here leaves its outcome in a file."""

    def close(self):
        if self._is_open:
            self._trace.holder, self._is_open = None, False

    def discard(self):
        if self._is_open:
            self._traces.pop(self.task_id, None)
        self.close()

    def _traced(self):
        return self._trace.words


class Hold:
    def __init__(self, process):
        self.holder = process

    def remove(self):
        self.holder = None


class Traces:
    """As one process sees them."""

    def __init__(self, process):
        self._process, self._host = process, process.host

    def open(self, task_id, *, repeats=False):
        if (attempt := self._lock(task_id)) is None:
            raise StoreError("store_unavailable", "another process has its trace")
        if repeats or attempt.has_lost_its_trace:
            attempt.mark_unbegun()
        return attempt

    def hold(self, task_id):
        self._process.need_descriptor_in_home()
        hold = self._host.holds[task_id] = Hold(self._process)
        return hold

    def reopen(self, task_id):
        return None if self._is_held(self._host.holds.get(task_id)) else self._lock(task_id)

    def describe_holder(self, task_id):
        return "it may still be running"

    def still_running(self, suspects):
        for task_id in dict.fromkeys((*suspects, *self._host.traces)):
            if (attempt := self.reopen(task_id)) is None:
                return task_id
            attempt.close()
        return None

    def sweep(self, keep):
        if not self._process.lacks("descriptors"):
            for task_id in self._host.traces.keys() - set(keep):
                if attempt := self.reopen(task_id):
                    attempt.discard()

    def _lock(self, task_id):
        self._process.need_descriptor_in_home()
        trace = self._host.traces.setdefault(task_id, Trace())
        if self._is_held(trace) or any(each.task_id == task_id for each in self._host.orphans):
            return None
        trace.holder = self._process
        return TracedAttempt(task_id, trace, self._host.traces)

    def _is_held(self, lock):
        holder = lock and lock.holder
        return bool(holder) and not holder.is_dead and holder.site == self._process.site
