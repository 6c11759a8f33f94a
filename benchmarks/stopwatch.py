"""Processor time by stage, summed over all threads. It wraps the engine from outside."""

import threading
import time
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from unittest.mock import patch

from benchmarks.inside import STAGES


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
