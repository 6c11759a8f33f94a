"""One run, killed at each of some crash points in turn, and judged after every process."""

import json
import signal
from typing import NamedTuple

from crash_tests.kills.victim import POINTS_FILE
from crash_tests.tally import Tally
from crash_tests.world.effects import effect_of
from crash_tests.world.judge import judge
from crash_tests.world.ledger import Entry
from crash_tests.world.site import Site
from crash_tests.world.testimony import take_testimony
from crash_tests.world.trials import count_trial, judge_exit, order_for
from melra.testing.points import CrashPoint


class Trial(NamedTuple):
    tally: Tally
    passed: list[CrashPoint]  # by the process that survived


def run_trial(nursery, workflow, points, fault=None):
    """Concurrent work may go round a point. The process then survives, and no kill is counted."""
    kills, interrupted = 0, {}
    with Site.prepared(workflow) as site:
        for point in (*points, None):
            code = nursery.call(order_for(site, workflow, fault, fatal=point), site.output)
            killed = point is not None and code == -signal.SIGKILL
            kills += killed
            workflow.stage.let_effects_land(site)
            testimony = take_testimony(site)
            violations = [] if killed else judge_exit(site, code)
            violations += judge(site, workflow, testimony, finished=code == 0)
            if violations or not killed:
                break
            interrupted = _interruptions(testimony.state, point) | interrupted

        story = f"{workflow.name!r}, killed {', then '.join(map(str, points)) or 'nowhere'}"
        tally = count_trial(story, kills, violations, _first_park(site, interrupted))
        listed = json.loads((site.root / POINTS_FILE).read_text()) if code == 0 else []
        return Trial(tally, [CrashPoint(*each) for each in listed])


def _interruptions(state, point):
    """For each task that the kill left running, the kind of place at which that was."""
    place = point.boundary + (f" of {point.event}" if point.event else "")
    return {
        task.id: place if _belongs_to(point, state, task) else "amid concurrent work"
        for task in map(state.task, state.running)
    }


def _belongs_to(point, state, task):
    """A boundary names only its node, which the branches of a parallel node share."""
    node = state.node_of(task)
    is_its_node = len(node.lanes) == 1 and point.node in (None, node.id)
    return is_its_node or point.node == effect_of(state, task)


def _first_park(site, interrupted):
    for task_id, reason in site.ledger.rows(Entry.PARKED):
        return f"{reason}; killed {interrupted.get(task_id, 'while it was not running')}"
    return None
