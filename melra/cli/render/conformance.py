"""An endpoint's grade."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from melra.cli.render.screen import Piece, Screen, count

if TYPE_CHECKING:
    from melra.client.conformance.report import Mark, Report

_TITLES = {1: "the interface", 2: "approvals", 3: "proof"}


def show_conformance(screen: Screen, report: "Report") -> None:
    from melra.client.conformance.report import DOES_NOT_PROVE

    screen.say("Endpoint ", (report.endpoint, "bold"))
    for level, marks in groupby(report.marks, lambda each: each.level):
        screen.say()
        screen.say((f"Level {level}: {_TITLES[level]}", "bold"))
        screen.table(("", "", ""), [row for each in marks for row in _rows(each)])
    screen.say()
    screen.say(("This does not prove", "bold"))
    screen.table(("", "", ""), [("", ("-", "dim"), each) for each in DOES_NOT_PROVE])
    screen.say()
    if report.left_behind:
        screen.prose((f"It could not tidy away: {', '.join(report.left_behind)}", "yellow"))
    failures = sum(each.failure is not None for each in report.marks)
    reached = f"Level {report.level} reached" if report.level else "No level reached"
    checks = count(len(report.marks), "check")
    if report.passed:
        screen.prose((reached, "bold green"), f": {checks} passed.")
    else:
        short = f", and {report.requested_level} was asked for: {failures} of {checks} failed."
        screen.prose((reached, "bold red"), short)


def _rows(mark: "Mark") -> Iterator[tuple[Piece, Piece, Piece]]:
    if mark.failure is None:
        yield "", ("pass", "green"), mark.claim
    else:
        yield "", ("FAIL", "bold red"), mark.claim
        yield "", "", (mark.failure, "red")
