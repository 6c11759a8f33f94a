"""What every trial has in common: starting its processes, and counting how it went."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

from crash_tests import adapters
from crash_tests.tally import Breach, Tally, Violation
from crash_tests.world import faults
from crash_tests.world.site import Site
from crash_tests.world.workflows import BY_NAME
from melra.testing.nursery import Nursery

# Far beyond what any process needs, so that one which hangs is reported, and not waited for.
PATIENCE_SECONDS = 90
_OUTPUT_SHOWN_CHARS = 2000


def nursery_for(function):
    """Its processes find this interpreter as `python3`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return Nursery(f"{function.__module__}:{function.__name__}", os.environ | {"PATH": path})


def order_for(site, workflow, fault, **more):
    """`fault` is a function of `faults`, or None."""
    planted = fault and fault.__name__
    return {"site": str(site.root), "workflow": workflow.name, "fault": planted, **more}


def take_up(order):
    """The first thing that a trial's process does."""
    signal.alarm(PATIENCE_SECONDS)
    site = Site(order["site"])
    os.chdir(site.work)
    if order["fault"]:
        getattr(faults, order["fault"])()
    return site, (BY_NAME | adapters.BY_NAME)[order["workflow"]]


def judge_exit(site, code):
    if code == 0:
        return []
    if code == -signal.SIGALRM:
        return [Violation(Breach.NO_EXIT, f"a process hung for {PATIENCE_SECONDS} s")]
    output = site.output.read_text()[-_OUTPUT_SHOWN_CHARS:]
    return [Violation(Breach.BROKEN_RULE, f"a process ended with {code}:\n{output}")]


def count_trial(story, crash_points, violations, park):
    """`story` says how to make it happen again."""
    tally = Tally(trials=1, crash_points=crash_points)
    if violations:
        tally.violations = [Violation(breach, f"{story}: {why}") for breach, why in violations]
    elif park:
        tally.parks = Counter([park])
    else:
        tally.completed = 1
    return tally
