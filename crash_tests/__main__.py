import json
import os
import sys

import click

from crash_tests import campaigns, report


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(campaigns.CAMPAIGNS)))
@click.option("--long", is_flag=True, help="The full sizes: under an hour on 2 cores.")
@click.option("--seed", default=1, show_default=True)
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Worker processes.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON too; the table goes to stderr.")
def main(names, long, seed, jobs, as_json):
    """Runs the campaigns named, or all of them. Exits 2 if a promise was broken."""
    tallies = {}
    for name, tally in campaigns.run(names or campaigns.CAMPAIGNS, seed, long=long, jobs=jobs):
        click.echo(f"{name}: {tally.trials:,} trials, {len(tally.violations)} violations", err=True)
        tallies[name] = tally
    report.show_table(tallies, sys.stderr if as_json else sys.stdout)
    if as_json:
        click.echo(json.dumps(report.as_json(tallies, seed), indent=2))
    sys.exit(2 if any(tally.violations for tally in tallies.values()) else 0)


if __name__ == "__main__":
    main()
