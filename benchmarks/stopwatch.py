"""Processor time by stage, summed over all threads. It wraps the engine from outside."""

import threading
import time
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from unittest.mock import patch

PLANNING = "Planning a definition"
# Each function is named where its callers look it up.
STAGES = {
    "SQLite: commits": ["melra.log.sqlite.store.SqliteStore.commit"],
    "SQLite: other statements": [
        "melra.log.sqlite.reads.Reads.run",
        "melra.log.sqlite.writes.Queries._run_many",
    ],
    "The core's rules": ["melra.engine.committer.step"],
    "Encoding, sealing and hashing": ["melra.log.codec.encode_event"],
    "Deriving rows": ["melra.log.stream.project"],
    "Policy and baseline": ["melra.engine.task.admit"],
    "Evidence and redaction": ["melra.engine.outcomes.verify_result"],
    PLANNING: ["melra.api.planning.plan_given"],
}


class Stopwatch(threading.local):
    """A stage that is entered from within another counts for the outer one."""

    def __init__(self, totals):
        self.is_running = False
        self.seconds = dict.fromkeys(STAGES, 0.0)
        totals.append(self.seconds)

    def timing(self, stage, function):
        def timed(*arguments, **named):
            if self.is_running:
                return function(*arguments, **named)
            self.is_running, began = True, time.thread_time()
            try:
                return function(*arguments, **named)
            finally:
                self.seconds[stage] += time.thread_time() - began
                self.is_running = False

        return timed


@contextmanager
def seconds_by_stage():
    """The dictionary is filled in at the end."""
    found, of_each_thread = {}, []
    stopwatch = Stopwatch(of_each_thread)
    with ExitStack() as patches:
        for stage, names in STAGES.items():
            for name in names:
                patches.enter_context(patch(name, stopwatch.timing(stage, resolve_name(name))))
        yield found
    found.update({stage: sum(each[stage] for each in of_each_thread) for stage in STAGES})
