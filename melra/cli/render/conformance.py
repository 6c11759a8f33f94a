"""An endpoint's grade."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from melra.cli.render.screen import Piece, Screen, count

if TYPE_CHECKING:
    from melra.client.conformance.report import Outcome, Report

_TITLES = {1: "the interface", 2: "approvals", 3: "proof"}


def show_conformance(screen: Screen, report: "Report") -> None:
    from melra.client.conformance.report import DOES_NOT_PROVE

    screen.say("Endpoint ", (report.endpoint, "bold"))
    for level, outcomes in groupby(report.outcomes, lambda each: each.level):
        screen.say()
        screen.say((f"Level {level}: {_TITLES[level]}", "bold"))
        screen.table(("", "", ""), [row for each in outcomes for row in _rows(each)])
    screen.say()
    screen.say(("This does not prove", "bold"))
    screen.table(("", "", ""), [("", ("-", "dim"), each) for each in DOES_NOT_PROVE])
    screen.say()
    if report.left_behind:
        screen.prose((f"It could not tidy away: {', '.join(report.left_behind)}", "yellow"))
    failures = sum(each.failure is not None for each in report.outcomes)
    reached = f"Level {report.level} reached" if report.level else "No level reached"
    checks = count(len(report.outcomes), "check")
    if report.passed:
        screen.prose((reached, "bold green"), f": {checks} passed.")
    else:
        short = f", and {report.requested_level} was asked for: {failures} of {checks} failed."
        screen.prose((reached, "bold red"), short)


def _rows(outcome: "Outcome") -> Iterator[tuple[Piece, Piece, Piece]]:
    if outcome.failure is None:
        yield "", ("pass", "green"), outcome.claim
    else:
        yield "", ("FAIL", "bold red"), outcome.claim
        yield "", "", (outcome.failure, "red")
