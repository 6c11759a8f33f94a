"""A full disk and an I/O error, once and lastingly, at each write, sync and truncation.

A write that fails has written half of its bytes. A sync that fails leaves what it should have
synced to the next one.
"""

from itertools import count, product
from random import Random

from crash_tests.power.device import Defect
from crash_tests.power.judge import Breached, judge_end, judge_store
from crash_tests.power.machine import first_moment, just_after_effects, scratch_site
from crash_tests.power.medium import Chance, everything, nothing
from crash_tests.power.trial import first_trials
from crash_tests.power.workloads import WORKLOADS
from crash_tests.tally import Breach, Tally
from melra.errors import StoreError

_KINDS = list(product((True, False), repeat=2))  # is it full, and is it lasting
_SAME_ENGINE, _NEW_ENGINE, _KILL, _CUT = _SEQUELS = "same engine", "new engine", "kill", "cut"


def disk_error_campaign(size, seed, workloads=WORKLOADS):
    """Injects `size` errors. It takes every place once before it takes any with another kind."""
    random, tally = Random(seed), Tally()
    with scratch_site() as site:
        places, call = [], f"disk_error_campaign({size}, {seed})"
        for rehearsal in first_trials(site, workloads, random, call):
            numbers = range(1, rehearsal.rehearse().accesses + 1)
            if rehearsal.violation:
                return rehearsal.tally(crash_points=0)
            places += [(rehearsal, each, random.sample(_KINDS, len(_KINDS))) for each in numbers]
        random.shuffle(places)
        laps = ((lap % len(_KINDS), place) for lap in count() for place in places)
        while tally.trials < size:
            lap, (rehearsal, number, kinds) = next(laps)
            tally += _inject(rehearsal, Defect(number, *kinds[lap]), random)
    return tally


def _inject(rehearsal, defect, random):
    sequel = random.choice(_SEQUELS)
    trial = rehearsal.then(f"{defect}, then {sequel}")
    _, medium, record = first_moment(trial.workload)
    crash = None
    with trial.powered(medium, record, defect) as machine, trial.judged():
        _operate_until_refused(trial, machine, defect)
        if sequel == _NEW_ENGINE:
            machine.close_engines()
        defect.is_mended = True
        # A change whose own sync fails may rightly fail, and its run with it.
        mended = machine.mark("once mended", may_end_early=defect.struck_an_effect)
        if sequel in (_KILL, _CUT):
            crash = mended
        else:
            trial.operate(machine)
            judge_end(machine, trial.workload)

    if crash:
        chance = Chance(random)
        fates = (everything, everything) if sequel == _KILL else (chance.writes, chance.changes)
        trial.recover(crash.medium.after_cut(*fates), crash.record)
    if not (defect.struck or trial.violation):
        # Threads that share a commit make fewer accesses than they did in the rehearsal.
        return Tally()
    # An effect with no intent is the cause of whatever else went wrong, so it is told first.
    trial.violation = _flaw_in_what_was_synced(trial, machine.moments) or trial.violation
    return trial.tally(crash_points=int(defect.struck is not None))


def _operate_until_refused(trial, machine, defect):
    try:
        trial.operate(machine)
        machine.close_engines()
    except StoreError as error:
        expected = "store_full" if defect.is_full else "store_unavailable"
        if not defect.struck or error.code != expected:
            raise Breached(Breach.BROKEN_RULE, f"{defect.struck} gave {error}") from error


def _flaw_in_what_was_synced(trial, moments):
    """With every unsynced write lost, each effect has its intent and each answer still holds."""
    effects = just_after_effects(moments, trial.workload.effects.values())
    # A file effect is a change of name, so at an effect the names are kept.
    for moment, names in [*((each, everything) for each in effects), (moments[-1], nothing)]:
        audit = trial.then(f"what was unsynced {moment.label} is lost")
        medium = moment.medium.after_cut(nothing, names)
        with audit.powered(medium, moment.record) as machine, audit.judged():
            judge_store(machine, audit.workload)
        if audit.violation:
            return audit.violation
    return None
