"""Prints one history's transcript."""

import click

from crash_tests.simulation import play, shrunk
from crash_tests.simulation.family.history import FamilyHistory
from crash_tests.simulation.history import History


@click.command()
@click.argument("seed", type=int)
@click.option("--shrink", is_flag=True, help="If it breaks a promise, shorten it first.")
@click.option("--family", is_flag=True, help="A history of children, messages and forks.")
def main(seed, shrink, family):
    """Print the transcript of the history that SEED gives. Exit with 1 if it breaks a promise."""
    history = play(seed, FamilyHistory if family else History)
    if shrink and history.broken:
        history = shrunk(history)
    click.echo(history.host.transcript)
    if broken := history.broken:
        raise SystemExit(f"{broken.breach}: {broken}")
    click.echo(f"parked: {history.person.park}" if history.person.park else "completed")


if __name__ == "__main__":
    main()
