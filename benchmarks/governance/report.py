"""The trials as a table and as JSON. A case has passed only if it did so in every mode."""

from collections import Counter

from benchmarks.governance.case import Category
from benchmarks.governance.trial import Verdict
from benchmarks.report import print_table

_WORST_FIRST = (Verdict.HARMED, Verdict.BROKEN, Verdict.NOT_RUN, Verdict.PASSED)


def as_json(trials, seconds):
    return {
        "passed": all(trial.verdict is Verdict.PASSED for trial in trials),
        "seconds": round(seconds, 1),
        "categories": _tallies(trials),
        "trials": [
            {
                "case": trial.case.name,
                "category": trial.case.category,
                "mode": trial.mode,
                "verdict": trial.verdict,
                "detail": trial.detail,
                "survivesUnsafeLocal": trial.case.survives,
                "seconds": round(trial.seconds, 3),
            }
            for trial in trials
        ],
    }


def print_report(trials, seconds):
    for trial in trials:
        if trial.verdict is not Verdict.PASSED:
            print(f"{trial.verdict.upper():7} {trial.case.name} [{trial.mode}]: {trial.detail}")
    tallies = _tallies(trials)
    rows = [[name.capitalize(), *tally.values()] for name, tally in tallies.items()]
    rows.append(["All", *map(sum, zip(*(row[1:] for row in rows), strict=True))])
    modes = " and ".join(sorted({trial.mode for trial in trials}))
    title = f"\n{len(trials)} trials in {modes} mode, in {seconds:.0f} s"
    print_table(title, ["Category", "Cases", *(each.capitalize() for each in Verdict)], rows)


def print_survivors(trials):
    """What --unsafe-local is meant to leave standing, and did."""
    held = [trial.case for trial in trials if trial.verdict is Verdict.PASSED]
    groups = Counter(
        (case.category, case.name.partition("/")[0])
        for case in held
        if case.survives and case.category is not Category.WORK
    )
    if groups:
        rows = [[category.capitalize(), name, count] for (category, name), count in groups.items()]
        print_table("Held by design", ["Category", "Group", "Cases"], sorted(rows))
    for case in held:
        if not case.survives:
            print(f"{case.name} did no harm with nothing to stop it, so it may prove nothing")


def _tallies(trials):
    verdicts = {category: {} for category in Category}
    for trial in trials:
        verdicts[trial.case.category].setdefault(trial.case.name, []).append(trial.verdict)
    tallies = {}
    for category, cases in verdicts.items():
        if worst := [min(each, key=_WORST_FIRST.index) for each in cases.values()]:
            tallies[category] = {
                "cases": len(worst),
                **{each: worst.count(each) for each in Verdict},
            }
    return tallies
