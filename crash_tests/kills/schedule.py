"""Choosing where to kill."""

from random import Random

from crash_tests.kills.trial import run_trial
from crash_tests.kills.victim import live
from crash_tests.tally import Tally
from crash_tests.world.trials import nursery_for
from crash_tests.world.workflows import WORKFLOWS
from melra.engine.boundaries import Boundary

# Of a campaign too small for every point. The rest of its kills come in pairs.
_SHARE_OF_SINGLE_KILLS = 2 / 3


def campaign(size, seed, workflows=WORKFLOWS, fault=None):
    """Makes `size` real kills, or one more to finish a pair, or fewer if the pairs run out.

    Each point is first tried alone, which shows the points that its recovery passes.
    """
    random = Random(seed)
    with nursery_for(live) as nursery:
        tally, firsts = _survey(nursery, workflows, fault)
        random.shuffle(firsts)
        singles = size if size >= len(firsts) else size * _SHARE_OF_SINGLE_KILLS

        pairs = []
        for workflow, first in firsts:
            if tally.crash_points >= singles:
                break
            trial = run_trial(nursery, workflow, [first], fault)
            tally += trial.tally
            if trial.tally.crash_points:
                pairs += ((workflow, [first, second]) for second in _recovery(trial.passed))

        random.shuffle(pairs)
        for workflow, points in pairs:
            if tally.crash_points >= size:
                break
            tally += run_trial(nursery, workflow, points, fault).tally
    return tally


def _survey(nursery, workflows, fault):
    """Runs each workflow unharmed, to list its points. That counts as a trial only if it fails."""
    failures, points = Tally(), []
    for workflow in workflows:
        trial = run_trial(nursery, workflow, [], fault)
        if not trial.tally.completed:
            failures += trial.tally
        points += ((workflow, point) for point in sorted(trial.passed, key=str))
    return failures, points


def _recovery(passed):
    """It lasts until an effect has been dispatched. From there on it is a run like any other."""
    ends = (n for n, point in enumerate(passed, 1) if point.boundary == Boundary.AFTER_DISPATCH)
    return sorted(passed[: next(ends, None)], key=str)
