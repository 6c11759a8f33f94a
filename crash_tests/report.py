"""Tallies as JSON, and as a table."""

import re

from rich import box
from rich.console import Console
from rich.table import Table

from crash_tests.tally import Breach, Tally

_VIOLATIONS_SHOWN = 5


def as_json(tallies, seed):
    return {
        "seed": seed,
        **_counts(sum(tallies.values(), Tally())),
        "campaigns": {
            name: {
                **_counts(tally),
                "parks": dict(tally.parks.most_common()),
                "violations": [each._asdict() for each in tally.violations],
            }
            for name, tally in tallies.items()
        },
    }


def show_table(tallies, file):
    console = Console(file=file, markup=False, highlight=False, width=135)
    table = Table("", box=box.SIMPLE_HEAD)
    for name in tallies:
        table.add_column(name, justify="right")
    columns = [_counts(tally) for tally in tallies.values()]
    for key in columns[0]:
        label = re.sub("[A-Z]", lambda capital: f" {capital[0].lower()}", key)
        is_broken = key in set(Breach) and any(column[key] for column in columns)
        table.add_row(label, *(f"{c[key]:,}" for c in columns), style="red" if is_broken else "")
    console.print(table)
    for name, tally in tallies.items():
        for violation in tally.violations[:_VIOLATIONS_SHOWN]:
            console.print(f"{name}: {violation.breach}: {violation.detail}\n", soft_wrap=True)


def _counts(tally):
    return {
        "trials": tally.trials,
        "crashPoints": tally.crash_points,
        **{breach.value: tally.count(breach) for breach in Breach},
        "completed": tally.completed,
        "parked": tally.parked,
    }
