"""Power cuts: just before and after every sync, and after every effect and acknowledgement.

Each workload runs once, and notes the disk and the outside record at each such moment. A trial
lays out what a cut at one of them could leave, and recovers from there. The seed fixes every
choice made here, but not the order in which the engine's threads run.
"""

from random import Random

from crash_tests.power.machine import just_after_effects, scratch_site
from crash_tests.power.medium import Chance
from crash_tests.power.operator import Operator
from crash_tests.power.trial import first_trials
from crash_tests.power.workloads import WORKLOADS
from crash_tests.tally import Tally

# The most hangs on what survives when an effect has landed and its outcome is not yet logged.
_EXTRA_CUTS_AT_EFFECTS = 4
_ODDS_OF_ANOTHER_CUT = 0.3
_ODDS_OF_GIVING_UP = 0.1
# Doubt is settled first, so that is where another cut has the most to disturb.
_EARLY_MOMENTS = 12
# After three deaths a node gets no further task, and its run rightly fails.
_MAX_CUTS_IN_A_ROW = 3


def campaign(size, seed, workloads=WORKLOADS):
    """Makes `size` cuts. They go round all the moments of all the workloads, shuffled."""
    random, tally = Random(seed), Tally()
    with scratch_site() as site:
        while tally.crash_points < size:
            places = []
            for rehearsal in first_trials(site, workloads, random, f"campaign({size}, {seed})"):
                moments = rehearsal.rehearse().moments
                tender = just_after_effects(moments, rehearsal.workload.effects.values())
                places += [(rehearsal, each) for each in moments + tender * _EXTRA_CUTS_AT_EFFECTS]
                if rehearsal.violation:
                    return tally + rehearsal.tally(crash_points=0)
            random.shuffle(places)
            while places and tally.crash_points < size:
                most = min(_MAX_CUTS_IN_A_ROW, size - tally.crash_points)
                tally += _cut(*places.pop(), random, most)
    return tally


def _cut(earlier, moment, random, most):
    trial, record = earlier.then(f"cut {moment.label}"), moment.record
    if record.acknowledged and random.random() < _ODDS_OF_GIVING_UP:
        trial = trial.then("cancelled")
        record = record._replace(moves=(Operator.give_up, Operator.finish), may_end_early=True)
    chance = Chance(random)
    moments = trial.recover(moment.medium.after_cut(chance.writes, chance.changes), record)
    tally = trial.tally(crash_points=1)
    if most > 1 and not trial.violation and random.random() < _ODDS_OF_ANOTHER_CUT:
        during = random.choice(random.choice((moments, moments[:_EARLY_MOMENTS])))
        tally += _cut(trial, during, random, most - 1)
    return tally
